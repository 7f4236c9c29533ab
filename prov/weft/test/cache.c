/* Checks the registration cache over a pretended device, which only counts what is registered. */
#include "mem/cache.h"
#include "base/settings.h"
#include "memory.h"

static struct weft_cache *cache;
static atomic_size_t pinned, regions;
static atomic_uint last_key;
static size_t pin_limit;

static int count_pin(struct weft_pd *pd, struct weft_region *region)
{
	if (region->len > pin_limit - pinned)
		return -FI_ENOMEM;
	region->lkey = ++last_key;
	pinned += region->len;
	regions++;
	return 0;
}

static int count_unpin(struct weft_pd *pd, struct weft_region *region)
{
	pinned -= region->len;
	regions--;
	return 0;
}

static struct weft_pd pd = { .pin = count_pin, .unpin = count_unpin };

static void open_cache(size_t count, size_t size_in_pages)
{
	require_monitor();
	weft_settings.mr_cache_count = count;
	weft_settings.mr_cache_size = pages(size_in_pages);
	pin_limit = SIZE_MAX;
	assert_int_equal(weft_cache_open(&cache, &pd), 0);
}

static int close_cache(void **state)
{
	weft_cache_close(cache);
	return pinned || regions ? -1 : 0;
}

static struct weft_region *pin(const void *buf, size_t len, enum weft_pin_use use)
{
	struct weft_region *region;

	assert_int_equal(weft_cache_pin(cache, buf, len, use, &region), 0);
	assert_true(weft_region_holds(region, (uintptr_t)buf, len));
	return region;
}

/* Pins and unpins. The key tells one registration from another. */
static uint32_t key_of(const void *buf, size_t len)
{
	struct weft_region *region = pin(buf, len, WEFT_PIN_SOURCE);
	uint32_t key = region->lkey;

	weft_cache_unpin(cache, region);
	return key;
}

static void one_registration_serves_its_pages_in_both_directions(void **state)
{
	char *memory = map_pages(NULL, 4);
	struct weft_region *sink;
	uint64_t hits, misses;
	uint32_t key;

	open_cache(8, 8);
	key = key_of(memory + 100, pages(2));
	sink = pin(memory, pages(3), WEFT_PIN_SINK);
	assert_int_equal(sink->lkey, key);
	assert_int_equal(sink->access, FI_RECV | FI_READ);
	weft_cache_unpin(cache, sink);
	assert_int_not_equal(key_of(memory, pages(4)), key);
	assert_int_equal(regions, 1);
	weft_cache_counts(cache, &hits, &misses);
	assert_int_equal(hits, 1);
	assert_int_equal(misses, 2);
}

static void the_least_recently_used_entry_goes_first(void **state)
{
	char *memory = map_pages(NULL, 3);
	uint32_t first, second;

	open_cache(2, 8);
	first = key_of(memory, 1);
	second = key_of(memory + pages(1), 1);
	key_of(memory, 1);
	key_of(memory + pages(2), 1);
	assert_int_equal(key_of(memory, 1), first);
	assert_int_not_equal(key_of(memory + pages(1), 1), second);
}

static void a_count_of_zero_keeps_nothing(void **state)
{
	open_cache(0, 8);
	key_of(map_pages(NULL, 1), 1);
	assert_int_equal(regions, 0);
}

static void exposed_and_read_only_buffers_get_no_more_than_they_need(void **state)
{
	char *memory = map_pages(NULL, 1);
	struct weft_region *region;

	open_cache(8, 8);
	region = pin(memory + 5, 10, WEFT_PIN_EXPOSED);
	assert_int_equal(region->len, 10);
	assert_int_equal(region->access, FI_REMOTE_READ);
	weft_cache_unpin(cache, region);
	mprotect(memory, pages(1), PROT_READ);
	region = pin(memory, 10, WEFT_PIN_SOURCE);
	assert_int_equal(region->access, 0);
	weft_cache_unpin(cache, region);
	assert_int_equal(regions, 0);
}

static void idle_entries_of_any_cache_make_way_when_pinning_fails(void **state)
{
	char *memory = map_pages(NULL, 8);
	struct weft_region *held, *refused;
	struct weft_cache *other;

	open_cache(8, 8);
	assert_int_equal(weft_cache_open(&other, &pd), 0);
	pin_limit = pages(4);
	key_of(memory, pages(3));
	assert_int_equal(weft_cache_pin(other, memory + pages(4), pages(3), WEFT_PIN_SINK, &held),
			 0);
	assert_int_equal(weft_cache_pin(cache, memory, pages(3), WEFT_PIN_SINK, &refused),
			 -FI_ENOMEM);
	weft_cache_unpin(other, held);
	weft_cache_close(other);
}

static void a_stale_entry_lasts_until_its_user_is_done(void **state)
{
	char *memory = map_pages(NULL, 1);
	struct weft_region *held;

	open_cache(8, 8);
	held = pin(memory, 1, WEFT_PIN_SINK);
	map_pages(memory, 1);
	assert_int_not_equal(key_of(memory, 1), held->lkey);
	assert_int_equal(regions, 2);
	weft_cache_unpin(cache, held);
	assert_int_equal(regions, 1);
}

static void no_registration_is_older_than_its_pages(void **state)
{
	enum { PAGES = 64, MOST_ENTRIES = 12, MOST_PAGES = 48 };
	uint32_t replaced_after[PAGES] = { 0 };
	char *memory = map_pages(NULL, PAGES);
	uint64_t seed = 1, hits, misses;

	open_cache(MOST_ENTRIES, MOST_PAGES);
	for (int step = 0; step < 4000; step++) {
		size_t count = 1 + unit_random(&seed, 8), first = unit_random(&seed, PAGES - count);
		uint64_t action = unit_random(&seed, 20);
		char *start = memory + pages(first);
		uint32_t key = last_key;

		if (action == 0)
			map_pages(start, count);
		else if (action == 1)
			madvise(start, pages(count), MADV_DONTNEED);
		else
			key = key_of(start + 1, pages(count) - 2);
		for (size_t i = first; i < first + count; i++) {
			if (action < 2)
				replaced_after[i] = key;
			else
				assert_true(key > replaced_after[i]);
		}
		assert_true(regions <= MOST_ENTRIES && pinned <= pages(MOST_PAGES));
	}
	weft_cache_counts(cache, &hits, &misses);
	assert_true(hits > 0 && misses > 0);
}

static void *pin_fresh_memory(void *unused)
{
	for (int i = 0; i < 200; i++) {
		uint32_t before = last_key;
		char *memory = map_pages(NULL, 4), *heap = malloc(pages(40));

		assert_true(key_of(memory, pages(4)) > before);
		key_of(heap, pages(40));
		free(heap);
		munmap(memory, pages(4));
		if (i % 50 == 0)
			weft_cache_trim();
	}
	return NULL;
}

static void threads_that_reuse_each_others_addresses_get_fresh_pages(void **state)
{
	pthread_t threads[4];

	open_cache(64, 1024);
	for (size_t i = 0; i < weft_count(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, pin_fresh_memory, NULL), 0);
	for (size_t i = 0; i < weft_count(threads); i++)
		pthread_join(threads[i], NULL);
}

static bool child_leaves_inherited_entries_alone(char *memory, uint32_t parents_key)
{
	uint32_t key;

	if (key_of(memory, 1) == parents_key || weft_cache_open(&cache, &pd) || weft_cache_trim())
		return false;
	key = key_of(memory, 1);
	return key_of(memory, 1) == key && regions == 1;
}

static void no_entry_is_served_across_a_fork(void **state)
{
	char *memory = map_pages(NULL, 1);
	uint32_t key;
	pid_t child;

	open_cache(8, 8);
	key = key_of(memory, 1);
	child = fork();
	if (!child)
		_exit(!child_leaves_inherited_entries_alone(memory, key));
	expect_clean_exit(child);
	assert_int_not_equal(key_of(memory, 1), key);
	assert_int_equal(regions, 1);
}

static void idle_entries_are_unpinned_before_a_fork(void **state)
{
	pid_t child;

	open_cache(8, 8);
	key_of(map_pages(NULL, 1), 1);
	child = fork();
	if (!child)
		_exit(regions != 0);
	expect_clean_exit(child);
}

static void unmapped_memory_is_unpinned_with_no_further_call(void **state)
{
	char *memory = map_pages(NULL, 4);

	open_cache(8, 8);
	key_of(memory, pages(4));
	assert_int_equal(regions, 1);
	munmap(memory, pages(4));
	for (int i = 0; regions && i < 6000; i++)
		usleep(10000);
	assert_int_equal(regions, 0);
	assert_true(weft_cache_trim());
	assert_false(weft_cache_trim());
}

static void a_buffer_over_several_mappings_is_served_again(void **state)
{
	char *memory = map_pages(NULL, 7);

	open_cache(8, 8);
	madvise(memory + pages(1), pages(2), MADV_DONTDUMP);
	madvise(memory + pages(6), pages(1), MADV_DONTDUMP);
	assert_int_equal(key_of(memory, pages(7)), key_of(memory, pages(7)));
}

/* Old kernels let any userfaultfd do this. On new ones it takes ours, so this tries each. */
static void end_watch(const char *memory, size_t count)
{
	int rival = open_rival(), fd = rival;

	while (!rival_releases(fd, memory, count))
		assert_true(fd-- > 0);
	close(rival);
}

static void pages_replaced_after_the_application_ended_our_watch_are_not_served(void **state)
{
	enum { ALL, ONE_PAGE, TAKEN_AGAIN, WATCHED_AGAIN, WAYS };

	open_cache(8, 64);
	for (int way = 0; way < WAYS; way++) {
		char *memory = map_pages(NULL, 8),
		     *first = memory + (way == ONE_PAGE ? pages(2) : 0);
		size_t count = way == ONE_PAGE ? 1 : 8;
		uint32_t key = key_of(memory, pages(4));
		int rival = open_rival();

		assert_int_equal(key_of(memory, pages(4)), key);
		end_watch(first, count);
		map_pages(first, count);
		if (way == TAKEN_AGAIN)
			assert_true(rival_takes(rival, memory, 8));
		if (way == WATCHED_AGAIN)
			key_of(memory + pages(6), 1);
		assert_int_not_equal(key_of(memory, pages(4)), key);
		close(rival);
		munmap(memory, pages(8));
	}
}

static void replace_pages_under_a_late_filter(void)
{
	char *memory = map_pages(NULL, 1);
	uint32_t key;

	open_cache(8, 8);
	key = key_of(memory, 1);
	refuse_call(SYS_ioctl);
	refuse_call(SYS_openat);
	map_pages(memory, 1);
	assert_int_not_equal(key_of(memory, 1), key);
	assert_int_equal(close_cache(NULL), 0);
}

static void a_filter_that_comes_later_only_stops_the_caching(void **state)
{
	require_monitor();
	expect_clean_exit(start_child(replace_pages_under_a_late_filter));
}

#define CASE(name) cmocka_unit_test_teardown(name, close_cache)

static void keys_are_kept_only_when_asked_and_only_for_what_was_sent(void **state)
{
	char *buf = map_pages(NULL, 2);
	struct weft_region *region;
	uint32_t local_key;

	open_cache(8, 8);
	local_key = key_of(buf, pages(1));
	region = pin(buf + 1, 10, WEFT_PIN_EXPOSED);
	assert_int_equal(region->len, 10);
	weft_cache_unpin(cache, region);
	assert_int_equal(regions, 1);

	weft_settings.keep_keys = true;
	region = pin(buf + 1, 10, WEFT_PIN_EXPOSED);
	assert_int_not_equal(region->lkey, local_key);
	assert_int_equal(region->access & (FI_REMOTE_READ | FI_REMOTE_WRITE), FI_REMOTE_READ);
	weft_cache_unpin(cache, region);
	assert_ptr_equal(pin(buf + 1, 10, WEFT_PIN_EXPOSED), region);
	weft_cache_unpin(cache, region);
	region = pin(buf + pages(1), 10, WEFT_PIN_SINK);
	assert_false(region->access & FI_REMOTE_READ);
	weft_cache_unpin(cache, region);
	weft_settings.keep_keys = false;
}

UNIT_MAIN(cmocka_unit_test_teardown(keys_are_kept_only_when_asked_and_only_for_what_was_sent,
				    close_cache),
	  CASE(one_registration_serves_its_pages_in_both_directions),
	  CASE(the_least_recently_used_entry_goes_first), CASE(a_count_of_zero_keeps_nothing),
	  CASE(exposed_and_read_only_buffers_get_no_more_than_they_need),
	  CASE(idle_entries_of_any_cache_make_way_when_pinning_fails),
	  CASE(a_stale_entry_lasts_until_its_user_is_done),
	  CASE(no_registration_is_older_than_its_pages),
	  CASE(threads_that_reuse_each_others_addresses_get_fresh_pages),
	  CASE(no_entry_is_served_across_a_fork), CASE(idle_entries_are_unpinned_before_a_fork),
	  CASE(unmapped_memory_is_unpinned_with_no_further_call),
	  CASE(a_buffer_over_several_mappings_is_served_again),
	  CASE(pages_replaced_after_the_application_ended_our_watch_are_not_served),
	  cmocka_unit_test(a_filter_that_comes_later_only_stops_the_caching))
