/* The posts of transport/dynamic.h for rings. Nothing is gained by chaining, so nothing waits. */
#ifndef WEFT_TRANSPORT_SHM_INLINE_H
#define WEFT_TRANSPORT_SHM_INLINE_H

#include "transport/shm/post.h"

#define WEFT_TX_PATH WEFT_PATH_LOCAL
#define WEFT_TX_COPY weft_shm_copy

WEFT_INLINE bool weft_tx_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t size,
				 unsigned way)
{
	struct weft_shm_channel *shm = weft_shm_channel_of(channel);

	tx->size = size;
	tx->start = weft_cursor_body(&shm->out.at);
	return weft_channel_clear(channel) && weft_writer_fits(&shm->out, size);
}

WEFT_INLINE int weft_tx_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done,
			       void *context, uint64_t flags, unsigned way)
{
	weft_shm_send(weft_shm_channel_of(channel), tx->size, done, context, flags);
	return 0;
}

WEFT_INLINE bool weft_tx_ready(struct weft_channel *channel, const struct weft_access *access,
			       unsigned way)
{
	return weft_channel_clear(channel);
}

WEFT_INLINE int weft_tx_access(struct weft_channel *channel, const struct weft_access *access,
			       unsigned way)
{
	ssize_t taken = weft_access_post(weft_shm_access, channel, access);

	return taken < 0 ? (int)taken : 0;
}

#endif
