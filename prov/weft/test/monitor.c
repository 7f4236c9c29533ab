/* Checks that the monitor hears of each way to release memory, and disturbs none of them. */
#include "memory.h"
#include <pthread.h>
#include <sched.h>

static struct weft_monitor_reader reader;

/* While `page` is set, threads are slow to start, and release it before their own code runs. */
static struct {
	void *page;
	void *(*run)(void *);
} start_up;

int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *),
			  void *arg);

static void *start_slowly(void *arg)
{
	usleep(100 * 1000);
	madvise(start_up.page, pages(1), MADV_DONTNEED);
	return start_up.run(arg);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *),
			  void *arg)
{
	start_up.run = run;
	return __real_pthread_create(thread, attr, start_up.page ? start_slowly : run, arg);
}

static int open_reader(void **state)
{
	require_monitor();
	return weft_monitor_open(&reader);
}

static int close_reader(void **state)
{
	weft_monitor_close(&reader);
	return 0;
}

static bool watch(const void *memory, size_t count)
{
	uintptr_t start = (uintptr_t)memory;

	return weft_monitor_watch(&reader, (struct weft_span){ start, start + pages(count) });
}

/* Takes all the news, and returns whether any concerned this byte. */
static bool changed(const void *byte)
{
	struct weft_span span;
	bool found = false;

	while (!weft_monitor_settle(&reader))
		sched_yield();
	while (weft_monitor_next(&reader, &span))
		found |= span.start <= (uintptr_t)byte && (uintptr_t)byte < span.end;
	return found;
}

static char *watched_pages(size_t count)
{
	char *memory = map_pages(NULL, count);

	memory[0] = 1;
	assert_true(watch(memory, count));
	changed(memory);
	return memory;
}

static void munmap_is_reported_for_its_own_pages(void **state)
{
	char *memory = watched_pages(3);

	assert_false(changed(memory));
	munmap(memory + pages(1), pages(1));
	assert_true(changed(memory + pages(1)));
	munmap(memory + pages(2), pages(1));
	assert_false(changed(memory));
	munmap(memory, pages(1));
	assert_true(changed(memory));
}

static void madvise_is_reported_each_time(void **state)
{
	static const int advice[] = { MADV_DONTNEED, MADV_FREE, MADV_DONTNEED };
	char *memory = watched_pages(1);

	for (size_t i = 0; i < weft_count(advice); i++) {
		memory[0] = 1;
		assert_int_equal(madvise(memory, pages(1), advice[i]), 0);
		assert_true(changed(memory));
	}
	munmap(memory, pages(1));
}

static void a_fixed_mapping_on_top_is_reported(void **state)
{
	char *memory = watched_pages(1);

	map_pages(memory, 1);
	assert_true(changed(memory));
	munmap(memory, pages(1));
}

static void mremap_is_reported_at_both_ends(void **state)
{
	char *from = watched_pages(2), *to = map_pages(NULL, 2);

	assert_ptr_equal(mremap(from, pages(2), pages(2), MREMAP_MAYMOVE | MREMAP_FIXED, to), to);
	assert_true(changed(from));
	assert_ptr_equal(mremap(to, pages(2), pages(1), 0), to);
	assert_true(changed(to + pages(1)));
	from = map_pages(NULL, 1);
	assert_ptr_equal(mremap(from, pages(1), pages(1), MREMAP_MAYMOVE | MREMAP_FIXED, to), to);
	assert_true(changed(to));
	munmap(to, pages(1));
}

static void mremap_works_on_a_mapping_that_was_watched_in_part(void **state)
{
	char *memory = map_pages(NULL, 8);

	assert_true(watch(memory + pages(2), 2));
	memory = mremap(memory, pages(8), pages(4096), MREMAP_MAYMOVE);
	assert_ptr_not_equal(memory, MAP_FAILED);
	munmap(memory, pages(4096));
}

static void a_shrinking_heap_is_reported(void **state)
{
	char *old = sbrk((intptr_t)pages(4));
	char *page = old + pages(2) - (uintptr_t)old % pages(1);

	assert_true(watch(page, 1));
	changed(page);
	assert_ptr_equal(sbrk(0), old + pages(4));
	assert_int_equal(brk(old), 0);
	assert_true(changed(page));
}

static void memory_that_can_change_silently_is_refused(void **state)
{
	int file = memfd_create("file", 0), both = PROT_READ | PROT_WRITE;
	char *memory = map_pages(NULL, 3), *middle = memory + pages(1);

	assert_int_equal(ftruncate(file, (off_t)pages(1)), 0);
	assert_ptr_equal(mmap(middle, pages(1), both, MAP_FIXED | MAP_PRIVATE, file, 0), middle);
	assert_false(watch(memory, 3));
	assert_ptr_equal(
		mmap(middle, pages(1), both, MAP_FIXED | MAP_SHARED | MAP_ANONYMOUS, -1, 0),
		middle);
	assert_false(watch(memory, 3));
	munmap(middle, pages(1));
	assert_false(watch(memory, 3));
	assert_true(watch(memory, 1));
	munmap(memory, pages(3));
	close(file);
}

static void a_reader_that_falls_behind_is_told_that_all_has_changed(void **state)
{
	char *memory = watched_pages(1);

	for (int i = 0; i < 2000; i++)
		madvise(memory, pages(1), MADV_DONTNEED);
	assert_true(changed(&reader));
	assert_false(changed(&reader));
	munmap(memory, pages(1));
}

static void *replace_page(void *memory)
{
	return map_pages(memory, 1);
}

static void a_change_is_known_as_soon_as_another_thread_can_see_it(void **state)
{
	char *memory = map_pages(NULL, 1);
	volatile char *byte = memory;

	for (int i = 0; i < 200; i++) {
		pthread_t thread;

		*byte = 1;
		assert_true(watch(memory, 1));
		changed(memory);
		assert_int_equal(pthread_create(&thread, NULL, replace_page, memory), 0);
		while (*byte)
			sched_yield();
		assert_true(changed(memory));
		pthread_join(thread, NULL);
	}
	munmap(memory, pages(1));
}

static bool child_monitors_itself(char *memory)
{
	if (weft_monitor_settle(&reader) || watch(memory, 1))
		return false;
	weft_monitor_close(&reader);
	if (weft_monitor_open(&reader) || !watch(memory, 1))
		return false;
	munmap(memory, pages(1));
	return changed(memory);
}

static void a_forked_child_has_a_monitor_of_its_own(void **state)
{
	char *memory = watched_pages(1);
	pid_t child = fork();

	if (!child)
		_exit(!child_monitors_itself(memory));
	expect_clean_exit(child);
	assert_false(changed(memory));
	munmap(memory, pages(1));
	assert_true(changed(memory));
}

static void memory_can_be_released_after_the_monitor_stops_while_a_child_lives(void **state)
{
	char *memory = watched_pages(1), byte;
	int fds[2];
	pid_t child;

	assert_int_equal(pipe(fds), 0);
	child = fork();
	close(fds[!child]);
	if (!child)
		_exit(read(fds[0], &byte, 1) != 0);
	weft_monitor_close(&reader);
	assert_int_equal(munmap(memory, pages(1)), 0);
	close(fds[1]);
	expect_clean_exit(child);
}

/* A sanitizer or a profiler may do so. Once that memory is watched, the thread waits for itself. */
static void the_thread_may_release_memory_while_it_starts(void **state)
{
	char *memory = map_pages(NULL, 1);

	weft_monitor_close(&reader);
	memory[0] = 1;
	start_up.page = memory;
	assert_int_equal(weft_monitor_open(&reader), 0);
	assert_int_equal(memory[0], 0);
	start_up.page = NULL;
	assert_true(watch(memory, 1));
	changed(memory);
	munmap(memory, pages(1));
	assert_true(changed(memory));
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, open_reader, close_reader)

UNIT_MAIN(CASE(munmap_is_reported_for_its_own_pages), CASE(madvise_is_reported_each_time),
	  CASE(a_fixed_mapping_on_top_is_reported), CASE(mremap_is_reported_at_both_ends),
	  CASE(mremap_works_on_a_mapping_that_was_watched_in_part),
	  CASE(a_shrinking_heap_is_reported), CASE(memory_that_can_change_silently_is_refused),
	  CASE(a_reader_that_falls_behind_is_told_that_all_has_changed),
	  CASE(a_change_is_known_as_soon_as_another_thread_can_see_it),
	  CASE(the_thread_may_release_memory_while_it_starts),
	  CASE(a_forked_child_has_a_monitor_of_its_own),
	  CASE(memory_can_be_released_after_the_monitor_stops_while_a_child_lives))
