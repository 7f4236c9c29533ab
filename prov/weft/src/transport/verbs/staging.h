/*
 * Bounce buffers: registered memory of our own that a request borrows in place of a buffer that is
 * not registered. They come in a few sizes. Slabs of them are added with demand, and given back
 * once they lie unused. Under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_STAGING_H
#define WEFT_TRANSPORT_VERBS_STAGING_H

#include "base/buffers.h"
#include "base/list.h"
#include "mem/region.h"

/* The sizes below the longest packet's: a result or a header; and 1 or 4 KiB with a header. */
enum { WEFT_STAGE_TINY = 32, WEFT_STAGE_SMALL = 1088, WEFT_STAGE_MEDIUM = 4160 };
enum { WEFT_STAGE_SIZES = 4 };

struct weft_stage {
	struct weft_stage *next;
	struct weft_stage **home; /* the list of free ones of its size */
	uint8_t *data;
	void *result; /* where its first `len` bytes go when the request has succeeded */
	uint32_t len, lkey;
	struct weft_slab *slab;
};

struct weft_staging {
	struct weft_stage *free[WEFT_STAGE_SIZES];
	size_t longest;
	struct weft_slab *first; /* has some of each size, and stays */
	struct weft_list added;
	size_t added_bytes;
	bool refused; /* no more could be pinned, since the last tick */
	int64_t swept_at;
};

/* How much memory weft_staging_open pins. */
size_t weft_staging_size(size_t count, size_t longest);

/* `count` scales the first slab. Logs nothing. Closing a zeroed one is harmless. */
int weft_staging_open(struct weft_staging *staging, struct weft_pd *pd, size_t count,
		      size_t longest);
void weft_staging_close(struct weft_staging *staging);

/*
 * Takes a stage of at least `size` bytes, from a new slab if need be; or returns NULL. The slabs
 * that are added only to go faster are bounded. One is `needed` if no other would come back.
 */
struct weft_stage *weft_staging_find(struct weft_staging *staging, size_t size, bool needed);

/* Call at each tick. Gives back the added slabs that have not been used for some seconds. */
void weft_staging_sweep(struct weft_staging *staging);

/* The list that best serves `size` bytes, which are at most `longest`. */
WEFT_INLINE struct weft_stage **weft_staging_list(struct weft_staging *staging, size_t size)
{
	if (size <= WEFT_STAGE_SMALL)
		return &staging->free[size > WEFT_STAGE_TINY];
	return &staging->free[2 + (size > WEFT_STAGE_MEDIUM)];
}

/* Takes the first of a list that has one. */
WEFT_INLINE struct weft_stage *weft_stage_take(struct weft_stage **list)
{
	struct weft_stage *stage = *list;

	*list = stage->next;
	stage->len = 0;
	return stage;
}

WEFT_INLINE void weft_stage_put(struct weft_stage *stage)
{
	stage->next = *stage->home;
	*stage->home = stage;
}

#endif
