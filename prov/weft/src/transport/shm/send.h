/* Sees requests through: writes jobs and answers as room comes, and ends slots in order. */
#ifndef WEFT_TRANSPORT_SHM_SEND_H
#define WEFT_TRANSPORT_SHM_SEND_H

#include "transport/shm/channel.h"

/* Writes what is queued, up to a ring's worth. It calls no `done`. Returns how many records. */
int weft_shm_pump(struct weft_shm_channel *shm);

/* Ends the requests that need nothing more, and returns how many. */
int weft_shm_reap(struct weft_shm_channel *shm);

/* Does both for each busy channel, and chases the peers that they wait for. */
int weft_shm_tend_all(struct weft_shm_rail *rail);

/* These two take the peer's records of their names. */
void weft_shm_on_answer(struct weft_shm_channel *shm, const uint8_t *data, size_t len);
void weft_shm_on_refusal(struct weft_shm_channel *shm);

const char *weft_shm_status_text(int code);

/* Frees every job and answer, but leaves their slots. */
void weft_shm_drop_jobs(struct weft_shm_channel *shm);

/* A part of weft_shm_find_room. */
bool weft_shm_seek_room(struct weft_shm_channel *shm, size_t len);

/* Whether a body of `len` bytes can be written at the cursor. */
static inline bool weft_shm_find_room(struct weft_shm_channel *shm, size_t len)
{
	return likely(weft_writer_fits(&shm->out, len)) || weft_shm_seek_room(shm, len);
}

/* Once its last record is in the ring, if it has any. */
static inline void weft_shm_set_need(struct weft_shm_channel *shm, struct weft_slot *slot,
				     enum weft_shm_need need)
{
	slot->signal = need;
	slot->held = (void *)(uintptr_t)shm->out.at.position;
}

/* Has the next poll tend it. */
static inline void weft_shm_enlist(struct weft_shm_channel *shm)
{
	if (!weft_list_empty(&shm->busy_link))
		return;
	weft_list_append(&shm->rail->busy, &shm->busy_link);
	shm->wait.looked_at = 0;
	if (unlikely(shm->rail->armed))
		weft_shm_rail_wake(shm->rail);
}

#endif
