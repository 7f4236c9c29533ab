/* Adds slabs of bounce buffers, and gives them back. */
#include "transport/verbs/staging.h"
#include "mem/cache.h"
#include <stdlib.h>

enum {
	SLAB_BYTES = 64 << 10,
	SLAB_STAGES = 128,
	SPARE_BYTES = 1 << 20, /* of slabs that no pair needs */
	SWEEP_MS = 2000,
};

#define UNUSED UINT32_MAX /* a free stage's `len`, from a sweep until it is next taken */

struct weft_slab {
	struct weft_list link;
	struct weft_region region;
	size_t count, unused;
	struct weft_stage stages[];
};

/* How many stages there are of each size. */
struct layout {
	size_t counts[WEFT_STAGE_SIZES];
};

static size_t size_of(size_t kind, size_t longest)
{
	const size_t sizes[] = { WEFT_STAGE_TINY, WEFT_STAGE_SMALL, WEFT_STAGE_MEDIUM, longest };

	return sizes[kind];
}

static struct layout first_layout(size_t count)
{
	return (struct layout){ { count * 8, count * 2, (count + 1) / 2, (count + 1) / 2 } };
}

static size_t bytes_of(struct layout layout, size_t longest)
{
	size_t bytes = 0;

	for (size_t kind = 0; kind < WEFT_STAGE_SIZES; kind++)
		bytes += layout.counts[kind] * size_of(kind, longest);
	return bytes;
}

size_t weft_staging_size(size_t count, size_t longest)
{
	return bytes_of(first_layout(count), longest);
}

static void cut(struct weft_staging *staging, struct weft_slab *slab, struct layout layout)
{
	uint8_t *data = (uint8_t *)slab->region.start;
	struct weft_stage *stage = slab->stages;

	for (size_t kind = 0; kind < WEFT_STAGE_SIZES; kind++) {
		for (size_t i = 0; i < layout.counts[kind]; i++) {
			*stage = (struct weft_stage){ .home = &staging->free[kind],
						      .data = data,
						      .lkey = slab->region.lkey,
						      .slab = slab };
			weft_stage_put(stage++);
			data += size_of(kind, staging->longest);
		}
	}
}

static int open_slab(struct weft_slab **opened, struct weft_staging *staging, struct weft_pd *pd,
		     struct layout layout)
{
	struct weft_slab *slab;
	size_t count = 0;
	int err;

	for (size_t kind = 0; kind < WEFT_STAGE_SIZES; kind++)
		count += layout.counts[kind];
	slab = calloc(1, sizeof(*slab) + count * sizeof(*slab->stages));
	if (!slab)
		return -FI_ENOMEM;
	err = weft_region_alloc_for(&slab->region, pd, bytes_of(layout, staging->longest), FI_READ);
	if (err) {
		free(slab);
		return err;
	}
	slab->count = count;
	cut(staging, slab, layout);
	*opened = slab;
	return 0;
}

static void close_slab(struct weft_slab *slab)
{
	weft_region_free(&slab->region);
	free(slab);
}

int weft_staging_open(struct weft_staging *staging, struct weft_pd *pd, size_t count,
		      size_t longest)
{
	*staging = (struct weft_staging){ .longest = longest };
	weft_list_init(&staging->added);
	return open_slab(&staging->first, staging, pd, first_layout(count));
}

void weft_staging_close(struct weft_staging *staging)
{
	if (!staging->first)
		return;
	weft_list_each (&staging->added, struct weft_slab, link, slab)
		close_slab(slab);
	close_slab(staging->first);
	*staging = (struct weft_staging){ 0 };
}

static bool add_slab(struct weft_staging *staging, size_t kind, size_t count)
{
	struct layout layout = { { 0 } };
	struct weft_slab *slab;

	layout.counts[kind] = count;
	if (open_slab(&slab, staging, staging->first->region.pd, layout))
		return false;
	weft_list_append(&staging->added, &slab->link);
	staging->added_bytes += slab->region.len;
	return true;
}

struct weft_stage *weft_staging_find(struct weft_staging *staging, size_t size, bool needed)
{
	struct weft_stage **best = weft_staging_list(staging, size);
	size_t kind = (size_t)(best - staging->free), count;

	if (likely(*best))
		return weft_stage_take(best);
	count = weft_min(weft_max(SLAB_BYTES / size_of(kind, staging->longest), 1), SLAB_STAGES);
	if (!staging->refused && (needed || staging->added_bytes < SPARE_BYTES))
		staging->refused = !add_slab(staging, kind, count);
	for (size_t longer = kind; longer < WEFT_STAGE_SIZES; longer++)
		if (staging->free[longer])
			return weft_stage_take(&staging->free[longer]);
	if (needed &&
	    (add_slab(staging, kind, 1) || (weft_cache_trim() && add_slab(staging, kind, 1))))
		return weft_stage_take(best);
	return NULL;
}

static bool is_spare(const struct weft_staging *staging, const struct weft_slab *slab)
{
	return slab != staging->first && slab->unused == slab->count;
}

static void mark_unused(struct weft_stage *stage)
{
	for (; stage; stage = stage->next) {
		stage->slab->unused += stage->len == UNUSED;
		stage->len = UNUSED;
	}
}

static void unlist_spares(const struct weft_staging *staging, struct weft_stage **link)
{
	while (*link) {
		if (is_spare(staging, (*link)->slab))
			*link = (*link)->next;
		else
			link = &(*link)->next;
	}
}

void weft_staging_sweep(struct weft_staging *staging)
{
	staging->refused = false;
	if (!staging->added_bytes || weft_now_ms() - staging->swept_at < SWEEP_MS)
		return;
	staging->swept_at = weft_now_ms();
	for (size_t kind = 0; kind < WEFT_STAGE_SIZES; kind++)
		mark_unused(staging->free[kind]);
	for (size_t kind = 0; kind < WEFT_STAGE_SIZES; kind++)
		unlist_spares(staging, &staging->free[kind]);
	weft_list_each (&staging->added, struct weft_slab, link, slab) {
		if (!is_spare(staging, slab)) {
			slab->unused = 0;
			continue;
		}
		staging->added_bytes -= slab->region.len;
		weft_list_unlink(&slab->link);
		close_slab(slab);
	}
}
