/* Takes requests: straight into the ring if nothing is in their way, and else as jobs. */
#ifndef WEFT_TRANSPORT_SHM_POST_H
#define WEFT_TRANSPORT_SHM_POST_H

#include "base/handover.h"
#include "transport/shm/notify.h"

int weft_shm_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t least);
int weft_shm_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done,
		    void *context, uint64_t flags);
ssize_t weft_shm_access(struct weft_channel *channel, const struct weft_request *request);

/* Posts a request that has no record, and ends when those before it have. */
int weft_shm_post_nothing(struct weft_channel *channel, weft_done *done, void *context,
			  uint64_t flags);

/* Copies into a ring, with no call for a short one. */
WEFT_INLINE void weft_shm_copy(void *to, const void *from, size_t len)
{
	if (len > WEFT_BRIEF)
		weft_hand_over(to, from, len);
	else
		weft_copy_brief(to, from, len);
}

/* A part of weft_shm_send. */
void weft_shm_track(struct weft_shm_channel *shm, weft_done *done, void *context, uint64_t flags);

/* Sends the packet that has been written at the cursor. One that nobody awaits needs no slot. */
WEFT_INLINE void weft_shm_send(struct weft_shm_channel *shm, size_t len, weft_done *done,
			       void *context, uint64_t flags)
{
	weft_writer_publish(&shm->out, WEFT_RECORD_PACKET, len);
	weft_shm_tally(shm, len);
	if (unlikely((flags & (WEFT_SILENT | WEFT_URGENT)) != WEFT_SILENT ||
		     shm->channel.head != shm->channel.tail || !weft_shm_is_watched(shm)))
		weft_shm_track(shm, done, context, flags);
}

#endif
