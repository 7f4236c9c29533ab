/* Sending a message: eagerly, in one packet or several, or else by rendezvous. Under the lock. */
#ifndef WEFT_PROTO_SEND_H
#define WEFT_PROTO_SEND_H

#include "proto/op.h"

/* The first step of any message. */
weft_step weft_send_step;

/* Handles the reply to an eager message or an atomic. */
const char *weft_send_on_reply(struct weft_conn *conn, const struct weft_packet *packet);

#endif
