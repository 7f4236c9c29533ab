/* Checks that a heap keeps its objects apart, and gives memory back. */
#include "base/heap.h"
#include "unit.h"
#include <string.h>
#include <sys/mman.h>

static struct weft_heap heap;
static size_t mapped, maps;
static bool exhausted;

void *__real_mmap(void *at, size_t len, int access, int flags, int fd, off_t offset);
int __real_munmap(void *at, size_t len);

void *__wrap_mmap(void *at, size_t len, int access, int flags, int fd, off_t offset)
{
	if (exhausted)
		return MAP_FAILED;
	mapped += len;
	maps++;
	return __real_mmap(at, len, access, flags, fd, offset);
}

int __wrap_munmap(void *at, size_t len)
{
	mapped -= len;
	return __real_munmap(at, len);
}

static int set_up(void **state)
{
	weft_heap_init(&heap);
	maps = 0;
	exhausted = false;
	return 0;
}

static int tear_down(void **state)
{
	weft_heap_destroy(&heap);
	return mapped ? -1 : 0;
}

static void objects_of_any_size_keep_their_contents(void **state)
{
	enum { OBJECTS = 255 };
	uint8_t *objects[OBJECTS] = { 0 };
	size_t sizes[OBJECTS];
	uint64_t seed = 1;

	for (size_t step = 0; step < 10000 + OBJECTS; step++) {
		size_t i = step < 10000 ? unit_random(&seed, OBJECTS) : step - 10000;

		if (objects[i]) {
			assert_true(!sizes[i] ||
				    (objects[i][0] == i &&
				     !memcmp(objects[i], objects[i] + 1, sizes[i] - 1)));
			weft_heap_free(&heap, objects[i]);
			objects[i] = NULL;
		} else if (step < 10000) {
			sizes[i] = unit_random(&seed, (size_t)2 << unit_random(&seed, 18));
			objects[i] = weft_heap_alloc(&heap, sizes[i]);
			assert_int_equal((uintptr_t)objects[i] % 8, 0);
			memset(objects[i], (int)i, sizes[i]);
		}
	}
}

static void a_flood_goes_back_to_the_system_though_its_last_object_stays(void **state)
{
	enum { OBJECTS = 16384, SIZE = 1100 };
	static void *objects[OBJECTS];

	for (size_t i = 0; i < OBJECTS; i++)
		objects[i] = weft_heap_alloc(&heap, SIZE);
	assert_in_range(mapped, OBJECTS * SIZE, OBJECTS * SIZE / 8 * 9);
	for (size_t i = 0; i < OBJECTS - 1; i++)
		weft_heap_free(&heap, objects[i]);
	assert_in_range(mapped, 1, WEFT_HEAP_SPARE_AFTER_FLOOD + (64 << 10));
	weft_heap_free(&heap, objects[OBJECTS - 1]);
}

static void repeated_bursts_map_nothing_more(void **state)
{
	void *objects[32];

	for (int round = 0; round < 10; round++) {
		for (size_t i = 0; i < weft_count(objects); i++)
			objects[i] = weft_heap_alloc(&heap, 64 << 10);
		for (size_t i = 0; i < weft_count(objects); i++)
			weft_heap_free(&heap, objects[i]);
	}
	assert_int_equal(maps, weft_count(objects));
}

static void running_out_gives_null_and_recovers(void **state)
{
	assert_null(weft_heap_alloc(&heap, SIZE_MAX));
	exhausted = true;
	assert_null(weft_heap_alloc(&heap, 1));
	assert_null(weft_heap_alloc(&heap, WEFT_HEAP_LARGEST));
	exhausted = false;
	weft_heap_free(&heap, weft_heap_alloc(&heap, 1));
}

UNIT_MAIN(unit_with_fixture(objects_of_any_size_keep_their_contents),
	  unit_with_fixture(a_flood_goes_back_to_the_system_though_its_last_object_stays),
	  unit_with_fixture(repeated_bursts_map_nothing_more),
	  unit_with_fixture(running_out_gives_null_and_recovers))
