/* Lays out the bounce buffers and cells. */
#include "transport/verbs/staging.h"
#include "mem/cache.h"
#include <stdlib.h>

enum { CELLS_PER_BOUNCE = 16, EXTRA_CELL_BYTES = 4096 };

struct weft_staging_extra {
	struct weft_stage bounce;
	struct weft_region region;
	struct weft_staging_extra *next;
};

size_t weft_staging_size(size_t count, size_t bounce_size)
{
	return count * (bounce_size + CELLS_PER_BOUNCE * sizeof(struct weft_stage));
}

static void add_cells(struct weft_staging *staging, const struct weft_region *region, size_t count)
{
	struct weft_stage *cells = (struct weft_stage *)region->start;

	while (count--) {
		cells[count].lkey = region->lkey;
		weft_stage_put(&staging->free_cells, &cells[count]);
	}
}

int weft_staging_open(struct weft_staging *staging, struct weft_pd *pd, size_t count,
		      size_t bounce_size)
{
	size_t cell_count = count * CELLS_PER_BOUNCE;
	uint8_t *data;
	int err;

	*staging = (struct weft_staging){ .bounce_size = bounce_size };
	staging->bounces = calloc(count, sizeof(*staging->bounces));
	if (!staging->bounces)
		return -FI_ENOMEM;
	err = weft_region_alloc(&staging->region, pd, weft_staging_size(count, bounce_size));
	if (err) {
		weft_staging_close(staging);
		return err;
	}
	add_cells(staging, &staging->region, cell_count);
	data = (uint8_t *)staging->region.start + cell_count * sizeof(struct weft_stage);
	for (size_t i = count; i--;) {
		staging->bounces[i].data = data + i * bounce_size;
		staging->bounces[i].lkey = staging->region.lkey;
		weft_stage_put(&staging->free, &staging->bounces[i]);
	}
	return 0;
}

void weft_staging_close(struct weft_staging *staging)
{
	while (staging->extras) {
		struct weft_staging_extra *extra = staging->extras;

		staging->extras = extra->next;
		weft_region_free(&extra->region);
		free(extra);
	}
	weft_region_free(&staging->region);
	free(staging->bounces);
	*staging = (struct weft_staging){ 0 };
}

static struct weft_staging_extra *pin_extra(struct weft_staging *staging, size_t len)
{
	struct weft_staging_extra *extra = calloc(1, sizeof(*extra));

	if (!extra ||
	    (weft_region_alloc(&extra->region, staging->region.pd, len) &&
	     (!weft_cache_trim() || weft_region_alloc(&extra->region, staging->region.pd, len)))) {
		free(extra);
		return NULL;
	}
	extra->next = staging->extras;
	staging->extras = extra;
	return extra;
}

bool weft_staging_grow(struct weft_staging *staging)
{
	struct weft_staging_extra *extra = pin_extra(staging, staging->bounce_size);

	if (!extra)
		return false;
	extra->bounce.data = (uint8_t *)extra->region.start;
	extra->bounce.lkey = extra->region.lkey;
	weft_stage_put(&staging->free, &extra->bounce);
	return true;
}

bool weft_staging_grow_cells(struct weft_staging *staging)
{
	struct weft_staging_extra *extra = pin_extra(staging, EXTRA_CELL_BYTES);

	if (extra)
		add_cells(staging, &extra->region, EXTRA_CELL_BYTES / sizeof(struct weft_stage));
	return extra != NULL;
}
