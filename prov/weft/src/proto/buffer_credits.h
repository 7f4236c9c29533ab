/*
 * Credits for receive buffers, for a peer whose channel has only a few. Every packet spends one, so
 * none is sent unless its buffer is posted. They come back as the buffers are posted again,
 * whatever the peer's application does with the messages. Under the lock.
 */
#ifndef WEFT_PROTO_BUFFER_CREDITS_H
#define WEFT_PROTO_BUFFER_CREDITS_H

#include "proto/conn.h"

/* How many credits each kind of packet must leave for the kinds before it. */
enum weft_sender {
	WEFT_SENDER_REPOSTS, /* the packet that returns such credits */
	WEFT_SENDER_ANSWERS,
	WEFT_SENDER_APPLICATION,
};

/* After the handshakes. */
void weft_buffer_credits_start(struct weft_conn *conn);

/* For a channel's `reposted`. */
void weft_buffer_credits_repay(struct weft_work *on_repost);

const char *weft_buffer_credits_on_packet(struct weft_conn *conn, const struct weft_packet *packet);

WEFT_INLINE bool weft_buffer_credits_allow(const struct weft_conn *conn, enum weft_sender sender)
{
	return conn->channel->packets + sender < conn->packet_limit;
}

#endif
