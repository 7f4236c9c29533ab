/*
 * Pins the application's buffers for the length of a transfer, and keeps a bounded set of them
 * registered for the next one. It never serves pages that have since been released or replaced.
 * Any thread may use it, from under a lock or not, but it is opened and closed outside.
 */
#ifndef WEFT_MEM_CACHE_H
#define WEFT_MEM_CACHE_H

#include "mem/region.h"

enum weft_pin_use {
	WEFT_PIN_SOURCE, /* the device reads it; it may be read-only */
	WEFT_PIN_KEPT_SOURCE, /* the same, but only if the cache has it already */
	WEFT_PIN_SINK, /* the device writes it */
	/* Peers may read exactly these bytes by its rkey, until the unpin. But see keep_keys. */
	WEFT_PIN_EXPOSED,
};

struct weft_cache;

int weft_cache_open(struct weft_cache **cache, struct weft_pd *pd);
void weft_cache_close(struct weft_cache *cache);

/* Has one that keeps nothing yet keep no more than `bytes`. */
void weft_cache_confine(struct weft_cache *cache, size_t bytes);

/* Returns an error, silently, if the memory can't be pinned even with every idle entry dropped. */
int weft_cache_pin(struct weft_cache *cache, const void *buf, size_t len, enum weft_pin_use use,
		   struct weft_region **region);
void weft_cache_unpin(struct weft_cache *cache, struct weft_region *region);

/*
 * Drops the idle entries of every cache in the process, to make room under the locked-memory limit.
 * Returns whether room has been made since the last call.
 */
bool weft_cache_trim(void);

void weft_cache_counts(struct weft_cache *cache, uint64_t *hits, uint64_t *misses);

#endif
