/* Sending a message: eagerly, in one packet or several, or else by rendezvous. Under the lock. */
#ifndef WEFT_PROTO_SEND_H
#define WEFT_PROTO_SEND_H

#include "proto/op.h"

/* The first step of any message. */
weft_step weft_send_step;

/* Lets a message's pieces go from its own buffer, if that is registered already and worth it. */
void weft_send_find_region(struct weft_op *op);

#endif
