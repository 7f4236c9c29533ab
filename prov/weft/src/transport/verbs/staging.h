/*
 * Registered memory of our own that requests borrow: bounce buffers for data, and cells for the
 * results of atomics. Under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_STAGING_H
#define WEFT_TRANSPORT_VERBS_STAGING_H

#include "mem/region.h"
#include <string.h>

/* A bounce buffer or a cell. A cell lies in registered memory itself. */
struct weft_stage {
	uint64_t value; /* a cell's */
	struct weft_stage *next;
	uint8_t *data; /* NULL for a cell */
	void *result; /* where the value goes, or the first `len` bytes of the data */
	uint32_t len, lkey;
};

struct weft_staging {
	struct weft_stage *free, *free_cells;
	size_t bounce_size;
	struct weft_region region;
	struct weft_stage *bounces;
	struct weft_staging_extra *extras;
};

/* How much memory weft_staging_open pins. */
size_t weft_staging_size(size_t count, size_t bounce_size);

/* Logs nothing. Closing a zeroed one is harmless. */
int weft_staging_open(struct weft_staging *staging, struct weft_pd *pd, size_t count,
		      size_t bounce_size);
void weft_staging_close(struct weft_staging *staging);

/* These add one bounce buffer, or some cells, if they can. */
bool weft_staging_grow(struct weft_staging *staging);
bool weft_staging_grow_cells(struct weft_staging *staging);

/* Takes the first of `free` or `free_cells`, which must have one. */
WEFT_INLINE struct weft_stage *weft_stage_take(struct weft_stage **list)
{
	struct weft_stage *stage = *list;

	*list = stage->next;
	return stage;
}

WEFT_INLINE void weft_stage_put(struct weft_stage **list, struct weft_stage *stage)
{
	stage->next = *list;
	*list = stage;
}

#endif
