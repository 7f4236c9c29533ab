/* Packets as they arrive on any rail. */
#ifndef WEFT_PROTO_ARRIVE_H
#define WEFT_PROTO_ARRIVE_H

#include "proto/conn.h"

/* For the rails. Takes runs of short messages itself, and passes others to weft_arrive_one. */
weft_deliver weft_arrive;
void weft_arrive_one(const struct weft_arrival *arrival);

/* Ends the message that a stopped connection was in the middle of. */
void weft_arrive_abandon(struct weft_conn *conn);

#endif
