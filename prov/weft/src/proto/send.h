/* Sending a message: eagerly, in one packet or several, or else by rendezvous. Under the lock. */
#ifndef WEFT_PROTO_SEND_H
#define WEFT_PROTO_SEND_H

#include "proto/op.h"

/* The first step of any message. */
weft_step weft_send_step;

#endif
