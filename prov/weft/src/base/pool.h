/* Objects of one size, kept on a free list so that the data path need not allocate. Not locked. */
#ifndef WEFT_BASE_POOL_H
#define WEFT_BASE_POOL_H

#include "base/util.h"

struct weft_pool {
	void *free; /* a free object's first word points to the next */
	void *blocks;
	size_t size;
};

void weft_pool_init(struct weft_pool *pool, size_t size);

/* Frees every object, whether or not it was put back. */
void weft_pool_destroy(struct weft_pool *pool);

bool weft_pool_grow(struct weft_pool *pool);

/* Returns an uninitialised object, from a pool that has a free one. */
static inline void *weft_pool_take(struct weft_pool *pool)
{
	void *object = pool->free;

	pool->free = *(void **)object;
	return object;
}

/* The same from any pool; or NULL when memory has run out. */
static inline void *weft_pool_get(struct weft_pool *pool)
{
	return likely(pool->free) || weft_pool_grow(pool) ? weft_pool_take(pool) : NULL;
}

static inline void weft_pool_put(struct weft_pool *pool, void *object)
{
	*(void **)object = pool->free;
	pool->free = object;
}

#endif
