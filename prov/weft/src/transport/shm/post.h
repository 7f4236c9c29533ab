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

enum { WEFT_SHM_SHORT = 32 }; /* a send of this many bytes, with every header, fits one line */

/* Copies `len` bytes, from `size` to twice that, as two moves that may overlap. */
WEFT_INLINE void weft_shm_copy_ends(char *to, const char *from, size_t len, size_t size)
{
	memcpy(to, from, size);
	if (len != size)
		memcpy(to + len - size, from + len - size, size);
}

/* Copies into a ring, with no call for a short one. */
WEFT_INLINE void weft_shm_copy(void *to, const void *from, size_t len)
{
	if (len > WEFT_SHM_SHORT)
		weft_hand_over(to, from, len);
	else if (len >= 16)
		weft_shm_copy_ends(to, from, len, 16);
	else if (len >= 8)
		weft_shm_copy_ends(to, from, len, 8);
	else if (len >= 4)
		weft_shm_copy_ends(to, from, len, 4);
	else if (len >= 2)
		weft_shm_copy_ends(to, from, len, 2);
	else if (len)
		memcpy(to, from, 1);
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
