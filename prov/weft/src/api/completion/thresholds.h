/* What waits for one counter: a heap that gives the lowest threshold first, then the oldest. */
#ifndef WEFT_API_COMPLETION_THRESHOLDS_H
#define WEFT_API_COMPLETION_THRESHOLDS_H

#include "base/util.h"

struct weft_threshold {
	uint64_t value, serial;
	size_t place;
};

/* Zeroed, it is empty; and while empty it holds no memory. Not locked. */
struct weft_thresholds {
	struct weft_threshold **heap;
	size_t count, capacity;
	uint64_t added;
};

int weft_thresholds_add(struct weft_thresholds *all, struct weft_threshold *threshold,
			uint64_t value);
void weft_thresholds_remove(struct weft_thresholds *all, struct weft_threshold *threshold);

/* Returns NULL if there is none. */
static inline struct weft_threshold *weft_thresholds_first(const struct weft_thresholds *all)
{
	return all->count ? all->heap[0] : NULL;
}

#endif
