/*
 * The posts that proto/transmit.h is built from, for any channel. A transport with fast paths has
 * an inline.h that defines the same names for its own channels, and may refuse whatever is not
 * quick. `chains` is a constant: false if the caller's flags never have FI_MORE.
 */
#ifndef WEFT_TRANSPORT_DYNAMIC_H
#define WEFT_TRANSPORT_DYNAMIC_H

#include "transport/transport.h"

#define WEFT_TX_PATH WEFT_PATH_GENERAL /* the copy being compiled */
#define WEFT_TX_BOUND SIZE_MAX /* no packet or write on it reaches this length */
#define WEFT_TX_COPY weft_copy_short /* fills a packet */
#define WEFT_TX_SHORT SIZE_MAX /* longer sends are compiled apart */

/* Returns false, having done nothing, unless all `size` bytes can be written at tx->start now. */
WEFT_INLINE bool weft_tx_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t size,
				 bool chains)
{
	tx->size = size;
	tx->shared = false;
	return weft_channel_clear(channel) && !channel->transport->reserve(channel, tx, size);
}

WEFT_INLINE int weft_tx_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done,
			       void *context, uint64_t flags, bool chains)
{
	return channel->transport->commit(channel, tx, done, context, flags);
}

/* Whether weft_tx_access may be called now, with a write that it is to copy or with an atomic. */
WEFT_INLINE bool weft_tx_ready(struct weft_channel *channel, enum weft_opcode opcode, bool chains)
{
	return weft_channel_clear(channel);
}

/* Takes the whole request, of one buffer with no region, or returns an error. */
WEFT_INLINE int weft_tx_access(struct weft_channel *channel, const struct weft_request *request,
			       bool chains)
{
	ssize_t taken = channel->transport->access(channel, request);

	return taken < 0 ? (int)taken : 0;
}

#endif
