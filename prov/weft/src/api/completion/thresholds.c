/* A binary heap whose entries know their places, so that any of them can be removed. */
#include "api/completion/thresholds.h"
#include <stdlib.h>

enum { FIRST_CAPACITY = 16 };

static bool precedes(const struct weft_threshold *a, const struct weft_threshold *b)
{
	return a->value != b->value ? a->value < b->value : a->serial < b->serial;
}

static void put(struct weft_thresholds *all, size_t place, struct weft_threshold *threshold)
{
	all->heap[place] = threshold;
	threshold->place = place;
}

/* Moves a vacant place up or down until the threshold belongs there. */
static void fill(struct weft_thresholds *all, size_t place, struct weft_threshold *threshold)
{
	for (; place && precedes(threshold, all->heap[(place - 1) / 2]); place = (place - 1) / 2)
		put(all, place, all->heap[(place - 1) / 2]);
	for (size_t child; (child = 2 * place + 1) < all->count; place = child) {
		if (child + 1 < all->count && precedes(all->heap[child + 1], all->heap[child]))
			child++;
		if (precedes(threshold, all->heap[child]))
			break;
		put(all, place, all->heap[child]);
	}
	put(all, place, threshold);
}

int weft_thresholds_add(struct weft_thresholds *all, struct weft_threshold *threshold,
			uint64_t value)
{
	if (all->count == all->capacity) {
		size_t capacity = weft_max(FIRST_CAPACITY, 2 * all->capacity);
		struct weft_threshold **heap = reallocarray(all->heap, capacity, sizeof(void *));

		if (!heap)
			return -FI_ENOMEM;
		all->heap = heap;
		all->capacity = capacity;
	}
	*threshold = (struct weft_threshold){ .value = value, .serial = all->added++ };
	fill(all, all->count++, threshold);
	return 0;
}

void weft_thresholds_remove(struct weft_thresholds *all, struct weft_threshold *threshold)
{
	struct weft_threshold *last = all->heap[--all->count];

	if (last != threshold)
		fill(all, threshold->place, last);
	if (!all->count) {
		free(all->heap);
		*all = (struct weft_thresholds){ 0 };
	}
}
