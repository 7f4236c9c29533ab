/* Gets a peer's attention: by its bell if it polls, and by a call to its service thread if not. */
#ifndef WEFT_TRANSPORT_SHM_NOTIFY_H
#define WEFT_TRANSPORT_SHM_NOTIFY_H

#include "transport/shm/channel.h"

/* Sets a bit in a bell. Returns false if it was set already. */
bool weft_bell_ring(struct weft_bell *bell, unsigned bit);

/* `what` is of enum weft_call. */
void weft_shm_call(struct weft_shm_channel *shm, unsigned what);

/* For a channel that can't go on until the peer reads or answers: calls it if that seems due. */
void weft_shm_chase(struct weft_shm_channel *shm);

/* A part of weft_shm_notify. */
void weft_shm_ring(struct weft_shm_channel *shm);

WEFT_INLINE bool weft_shm_is_watched(const struct weft_shm_channel *shm)
{
	atomic_signal_fence(memory_order_seq_cst);
	return atomic_load_explicit(&shm->out.at.ring->attention, memory_order_relaxed) ==
	       WEFT_ATTENTION_DIRECT;
}

/* Must follow each record, or each run of them. */
WEFT_INLINE void weft_shm_notify(struct weft_shm_channel *shm)
{
	if (!weft_shm_is_watched(shm))
		weft_shm_ring(shm);
}

#endif
