/* Lays out the bounce buffers and cells. */
#include "proto/staging.h"
#include <stdlib.h>

enum { CELLS_PER_BOUNCE = 16 };

struct weft_extra_bounce {
	struct weft_bounce bounce;
	struct weft_region region;
	struct weft_extra_bounce *next;
};

size_t weft_staging_size(size_t count, size_t bounce_size)
{
	return count * (bounce_size + CELLS_PER_BOUNCE * sizeof(struct weft_cell));
}

int weft_staging_open(struct weft_staging *staging, struct weft_device *device, size_t count,
		      size_t bounce_size)
{
	size_t cell_count = count * CELLS_PER_BOUNCE;
	struct weft_cell *cells;
	uint8_t *data;
	int err;

	*staging = (struct weft_staging){ .bounce_size = bounce_size, .device = device };
	staging->bounces = calloc(count, sizeof(*staging->bounces));
	if (!staging->bounces)
		return -FI_ENOMEM;
	err = weft_region_alloc(&staging->region, device, weft_staging_size(count, bounce_size));
	if (err) {
		weft_staging_close(staging);
		return err;
	}
	cells = (struct weft_cell *)staging->region.start;
	for (size_t i = cell_count; i--;)
		weft_staging_put_cell(staging, &cells[i]);
	data = (uint8_t *)&cells[cell_count];
	for (size_t i = count; i--;) {
		staging->bounces[i].data = data + i * bounce_size;
		staging->bounces[i].lkey = staging->region.lkey;
		weft_staging_put(staging, &staging->bounces[i]);
	}
	return 0;
}

void weft_staging_close(struct weft_staging *staging)
{
	while (staging->extras) {
		struct weft_extra_bounce *extra = staging->extras;

		staging->extras = extra->next;
		weft_region_free(&extra->region, staging->device);
		free(extra);
	}
	weft_region_free(&staging->region, staging->device);
	free(staging->bounces);
	*staging = (struct weft_staging){ 0 };
}

bool weft_staging_grow(struct weft_staging *staging)
{
	struct weft_extra_bounce *extra = calloc(1, sizeof(*extra));

	if (!extra || weft_region_alloc(&extra->region, staging->device, staging->bounce_size)) {
		free(extra);
		return false;
	}
	extra->bounce.data = (uint8_t *)extra->region.start;
	extra->bounce.lkey = extra->region.lkey;
	extra->next = staging->extras;
	staging->extras = extra;
	weft_staging_put(staging, &extra->bounce);
	return true;
}
