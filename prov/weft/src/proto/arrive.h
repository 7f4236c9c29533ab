/* Packets as they come off an inbox's SRQ. */
#ifndef WEFT_PROTO_ARRIVE_H
#define WEFT_PROTO_ARRIVE_H

#include "proto/conn.h"

/* The `done` of the inbox's buffers, and their `reap`, which is the short way. */
weft_done weft_arrive;
weft_reap weft_arrive_reap;

/* Ends the message that a stopped connection was in the middle of. */
void weft_arrive_abandon(struct weft_conn *conn);

#endif
