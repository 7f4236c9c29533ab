/* Grows and frees an object pool, a block at a time. */
#include "base/pool.h"
#include <stdlib.h>

enum { BLOCK_OBJECTS = 32, ALIGNMENT = 16 };

void weft_pool_init(struct weft_pool *pool, size_t size)
{
	*pool = (struct weft_pool){ .size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT };
}

void weft_pool_destroy(struct weft_pool *pool)
{
	while (pool->blocks) {
		void *block = pool->blocks;

		pool->blocks = *(void **)block;
		free(block);
	}
	pool->free = NULL;
}

bool weft_pool_grow(struct weft_pool *pool)
{
	char *block = malloc(ALIGNMENT + BLOCK_OBJECTS * pool->size);

	if (!block)
		return false;
	*(void **)block = pool->blocks;
	pool->blocks = block;
	for (size_t i = BLOCK_OBJECTS; i--;)
		weft_pool_put(pool, block + ALIGNMENT + i * pool->size);
	return true;
}
