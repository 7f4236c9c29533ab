/* Cuts objects from slabs, each a mapping that holds one size, and unmaps the slabs that empty. */
#include "base/heap.h"
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, len) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, len) ((void)0)
#endif

enum { SLAB_BYTES = 64 << 10, SMALLEST_BITS = 7, STEP_BITS = 4 };

/* The word before each object. */
union cell {
	struct slab *slab; /* in use */
	union cell *next; /* free */
	uint64_t alignment;
};

struct slab {
	struct weft_list link; /* in `class`, unless it is full */
	struct weft_list spare_link; /* while it has no object */
	struct weft_list *class;
	union cell *free;
	char *fresh; /* cells from here on have never been touched */
	size_t len, cell_size, used, capacity;
	union cell cells[];
};

/* Rounds a size up to that of its class, and returns the class's index. */
WEFT_INLINE size_t classify(size_t *size)
{
	size_t last = weft_max(*size - 1, 1 << SMALLEST_BITS);
	size_t bits = 63 - (size_t)__builtin_clzll(last);
	size_t steps = last >> (bits - STEP_BITS);

	*size = (steps + 1) << (bits - STEP_BITS);
	return ((bits - SMALLEST_BITS) << STEP_BITS) + steps - (1 << STEP_BITS);
}

static bool add_slab(struct weft_heap *heap, struct weft_list *class, size_t cell_size)
{
	size_t capacity = weft_max(1, (SLAB_BYTES - sizeof(struct slab)) / cell_size);
	size_t len = sizeof(struct slab) + capacity * cell_size;
	struct slab *slab =
		mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (slab == MAP_FAILED)
		return false;
	*slab = (struct slab){ .class = class,
			       .fresh = (char *)slab->cells,
			       .len = len,
			       .cell_size = cell_size,
			       .capacity = capacity };
	weft_list_append(class, &slab->link);
	weft_list_append(&heap->spare, &slab->spare_link);
	heap->spare_bytes += len;
	heap->spare_limit = WEFT_HEAP_SPARE;
	return true;
}

static void keep_spare(struct weft_heap *heap, size_t most)
{
	while (heap->spare_bytes > most) {
		struct slab *slab = weft_list_first(&heap->spare, struct slab, spare_link);

		weft_list_unlink(&slab->link);
		weft_list_unlink(&slab->spare_link);
		heap->spare_bytes -= slab->len;
		ASAN_UNPOISON_MEMORY_REGION(slab, slab->len);
		munmap(slab, slab->len);
	}
}

void weft_heap_init(struct weft_heap *heap)
{
	for (size_t i = 0; i < WEFT_HEAP_CLASSES; i++)
		weft_list_init(&heap->roomy[i]);
	weft_list_init(&heap->spare);
	heap->spare_bytes = heap->spare_limit = 0;
}

void weft_heap_destroy(struct weft_heap *heap)
{
	keep_spare(heap, 0);
}

/* From a class that has room. */
WEFT_INLINE void *take(struct weft_heap *heap, struct weft_list *class, size_t size)
{
	struct slab *slab = weft_list_first(class, struct slab, link);
	union cell *cell;

	if (!slab->used++) {
		weft_list_unlink(&slab->spare_link);
		heap->spare_bytes -= slab->len;
	}
	if (slab->used == slab->capacity)
		weft_list_unlink(&slab->link);
	cell = slab->free;
	if (cell) {
		slab->free = cell->next;
	} else {
		cell = (void *)slab->fresh;
		slab->fresh += slab->cell_size;
	}
	cell->slab = slab;
	ASAN_UNPOISON_MEMORY_REGION(cell + 1, size);
	return cell + 1;
}

WEFT_NOINLINE static void *grow_and_take(struct weft_heap *heap, size_t size)
{
	size_t cell_size = sizeof(union cell) + size;
	struct weft_list *class = &heap->roomy[classify(&cell_size)];

	return add_slab(heap, class, cell_size) ? take(heap, class, size) : NULL;
}

void *weft_heap_alloc(struct weft_heap *heap, size_t size)
{
	size_t cell_size = sizeof(union cell) + size;
	struct weft_list *class;

	if (unlikely(size > WEFT_HEAP_LARGEST))
		return NULL;
	class = &heap->roomy[classify(&cell_size)];
	return unlikely(weft_list_empty(class)) ? grow_and_take(heap, size) :
						  take(heap, class, size);
}

void weft_heap_free(struct weft_heap *heap, void *object)
{
	union cell *cell = (union cell *)object - 1;
	struct slab *slab = cell->slab;

	ASAN_POISON_MEMORY_REGION(object, slab->cell_size - sizeof(*cell));
	cell->next = slab->free;
	slab->free = cell;
	if (slab->used == slab->capacity)
		weft_list_append(slab->class, &slab->link);
	if (--slab->used)
		return;
	weft_list_append(&heap->spare, &slab->spare_link);
	heap->spare_bytes += slab->len;
	if (unlikely(heap->spare_bytes > heap->spare_limit)) {
		heap->spare_limit = WEFT_HEAP_SPARE_AFTER_FLOOD;
		keep_spare(heap, heap->spare_limit);
	}
}
