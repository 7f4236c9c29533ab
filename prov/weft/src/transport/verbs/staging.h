/*
 * Registered memory of our own that outgoing transfers borrow: bounce buffers for data, and cells
 * for the results of device atomics. Under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_STAGING_H
#define WEFT_TRANSPORT_VERBS_STAGING_H

#include "transport/verbs/region.h"

struct weft_bounce {
	struct weft_bounce *next;
	uint8_t *data;
	uint32_t lkey;
	void *context; /* the rest is the borrower's */
	size_t offset, len;
};

struct weft_cell {
	uint64_t value;
	struct weft_cell *next;
	void *result; /* where the value goes, or NULL */
	void *context;
	uint32_t lkey;
};

struct weft_staging {
	struct weft_bounce *free;
	struct weft_cell *free_cells;
	size_t bounce_size;
	struct weft_region region;
	struct weft_device *device;
	struct weft_bounce *bounces;
	struct weft_staging_extra *extras;
};

/* How much memory weft_staging_open pins. */
size_t weft_staging_size(size_t count, size_t bounce_size);

/* Logs nothing. Closing a zeroed one is harmless. */
int weft_staging_open(struct weft_staging *staging, struct weft_device *device, size_t count,
		      size_t bounce_size);
void weft_staging_close(struct weft_staging *staging);

/* These add one bounce buffer, or some cells, if they can. */
bool weft_staging_grow(struct weft_staging *staging);
bool weft_staging_grow_cells(struct weft_staging *staging);

static inline void weft_staging_put(struct weft_staging *staging, struct weft_bounce *bounce)
{
	bounce->next = staging->free;
	staging->free = bounce;
}

static inline void weft_staging_put_cell(struct weft_staging *staging, struct weft_cell *cell)
{
	cell->next = staging->free_cells;
	staging->free_cells = cell;
}

#endif
