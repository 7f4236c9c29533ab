/* Packets as they come off an rx context's SRQ. */
#ifndef WEFT_PROTO_ARRIVE_H
#define WEFT_PROTO_ARRIVE_H

#include "proto/conn.h"

/* The `done` of the rx context's buffers, and their `reap`, which is the fast path. */
weft_done weft_arrive;
weft_reap weft_arrive_reap;

/* Ends the message that a stopped connection was in the middle of. */
void weft_arrive_abandon(struct weft_conn *conn);

#endif
