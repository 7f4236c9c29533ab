/*
 * The posts that proto/transmit.h is built from, for any channel. A transport with fast paths has
 * an inline.h that defines the same names for its own channels, and may refuse whatever is not
 * quick. For `way`, see transport/request.h.
 */
#ifndef WEFT_TRANSPORT_DYNAMIC_H
#define WEFT_TRANSPORT_DYNAMIC_H

#include "transport/transport.h"

#define WEFT_TX_PATH WEFT_PATH_GENERAL /* the copy being compiled */
#define WEFT_TX_COPY weft_copy_short /* fills a packet that may be long */

/* Returns false, having done nothing, unless all `size` bytes can be written at tx->start now. */
WEFT_INLINE bool weft_tx_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t size,
				 unsigned way)
{
	tx->size = size;
	tx->shared = false;
	return weft_channel_clear(channel) && !channel->transport->reserve(channel, tx, size);
}

WEFT_INLINE int weft_tx_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done,
			       void *context, uint64_t flags, unsigned way)
{
	return channel->transport->commit(channel, tx, done, context, flags);
}

/*
 * Whether weft_tx_access may be called now. The buffer has a region, or else is
 * no longer than caps.copy_size. Any channel takes an atomic or an inline write whole.
 */
WEFT_INLINE bool weft_tx_ready(struct weft_channel *channel, const struct weft_access *access,
			       unsigned way)
{
	return weft_channel_clear(channel) && access->request.opcode != WEFT_READ &&
	       (access->request.opcode != WEFT_WRITE ||
		access->buffer.len <= channel->caps.inline_size);
}

/* Takes the whole request, or returns an error. */
WEFT_INLINE int weft_tx_access(struct weft_channel *channel, const struct weft_access *access,
			       unsigned way)
{
	ssize_t taken = weft_access_post(channel->transport->access, channel, access);

	return taken < 0 ? (int)taken : 0;
}

#endif
