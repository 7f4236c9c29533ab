/*
 * Objects of mixed sizes, in mappings of our own. No call's cost depends on how many there are or
 * on the state of the application's heap, and freed memory goes back to the system. Not locked.
 */
#ifndef WEFT_BASE_HEAP_H
#define WEFT_BASE_HEAP_H

#include "base/list.h"

enum {
	WEFT_HEAP_CLASSES = 16 * 13, /* sixteen to each doubling of the size, from 128 bytes */
	WEFT_HEAP_LARGEST = 1 << 19,
	/* Empty slabs stay for the next burst. More than this is a flood, which leaves fewer. */
	WEFT_HEAP_SPARE = 6 << 20,
	WEFT_HEAP_SPARE_AFTER_FLOOD = 512 << 10,
};

struct weft_heap {
	struct weft_list roomy[WEFT_HEAP_CLASSES]; /* slabs that have room, by size of object */
	struct weft_list spare; /* slabs with no object, oldest first */
	size_t spare_bytes, spare_limit;
};

void weft_heap_init(struct weft_heap *heap);

/* Every object must have been freed. */
void weft_heap_destroy(struct weft_heap *heap);

/* Returns uninitialised memory aligned to 8 bytes, or NULL when memory has run out. */
void *weft_heap_alloc(struct weft_heap *heap, size_t size);
void weft_heap_free(struct weft_heap *heap, void *object);

#endif
