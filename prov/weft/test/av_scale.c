/* Checks that address tables and AV sets cost no more for being large, and stay right. */
#include "api/av/av_set.h"
#include "ports.h"
#include "steps.h"
#include <stdlib.h>
#include <unistd.h>

enum { ROUNDS = 50 };

static struct weft_domain domain;
static struct fid_av *av;
static struct fi_av_attr av_attr;
static char shared_name[32];

static fi_addr_t insert(size_t number)
{
	union weft_addr addr = domain.port.addr;
	fi_addr_t index;

	weft_addr_set_port(&addr, (uint16_t)(number + 1));
	fi_av_insert(av, &addr, 1, &index, 0, NULL);
	return index;
}

static void remove_at(fi_addr_t index)
{
	assert_int_equal(fi_av_remove(av, &index, 1, 0), 0);
}

static void open_filled(size_t count, bool named)
{
	snprintf(shared_name, sizeof(shared_name), "scale/%d", (int)getpid());
	domain.port = made_up_port("dev0", "192.0.2.1");
	av_attr = (struct fi_av_attr){ .name = named ? shared_name : NULL, .count = count };
	assert_int_equal(weft_av_open(&domain.fid, &av_attr, &av, NULL), 0);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(insert(i), i);
}

static uint64_t refill_cost(size_t count, bool named)
{
	uint64_t cost;

	open_filled(count, named);
	unit_steps = 0;
	for (size_t i = 0; i < ROUNDS; i++) {
		remove_at(i);
		assert_int_equal(insert(i), i);
		assert_int_equal(insert(count), count);
		remove_at(count);
	}
	cost = unit_steps;
	assert_int_equal(fi_close(&av->fid), 0);
	return cost;
}

static uint64_t private_refill_cost(size_t count)
{
	return refill_cost(count, false);
}

static uint64_t named_refill_cost(size_t count)
{
	return refill_cost(count, true);
}

static void the_next_free_index_is_found_without_a_scan(void **state)
{
	assert_flat(private_refill_cost);
	assert_flat(named_refill_cost);
}

/* A named vector, as release 0.1.0 lays it out. */
struct released_header {
	uint32_t layout, capacity, lowest_free;
	pthread_mutex_t lock;
};

struct released_entry {
	fi_addr_t index;
	union weft_addr addr;
	uint32_t insertions, next, bucket;
};

/* These two do to the free entries what that release does. They leave the hash alone. */
static fi_addr_t released_take(void)
{
	struct released_entry *entries = av_attr.map_addr;
	struct released_header *header = (struct released_header *)av_attr.map_addr - 1;

	while (entries[header->lowest_free].insertions)
		header->lowest_free++;
	entries[header->lowest_free].addr = domain.port.addr;
	entries[header->lowest_free].next = UINT32_MAX;
	entries[header->lowest_free].insertions = 1;
	return header->lowest_free;
}

static void released_free(fi_addr_t index)
{
	struct released_entry *entries = av_attr.map_addr;
	struct released_header *header = (struct released_header *)av_attr.map_addr - 1;

	entries[index].insertions = 0;
	header->lowest_free = (uint32_t)weft_min(header->lowest_free, index);
}

static void a_named_vector_is_shared_with_the_release(void **state)
{
	size_t count = 0;

	open_filled(10, true);
	remove_at(7);
	remove_at(2);
	remove_at(5);
	assert_int_equal(released_take(), 2);
	assert_int_equal(insert(5), 5);
	assert_int_equal(released_take(), 7);
	released_free(7);
	assert_int_equal(insert(7), 7);
	assert_int_equal(released_take(), 10);
	assert_int_equal(insert(11), 11);
	released_free(2);
	assert_int_equal(insert(2), 2);
	assert_int_equal(insert(12), 12);

	/* A removal above a hole leaves no trace, but its entry is not lost. */
	remove_at(0);
	released_free(10);
	while (insert(100 + count) != FI_ADDR_NOTAVAIL)
		count++;
	assert_int_equal(count, 4096 - 11);
	assert_int_equal(fi_close(&av->fid), 0);
}

static struct fid_av_set *open_set(fi_addr_t first, fi_addr_t last, uint64_t stride)
{
	struct fi_av_set_attr attr = { .start_addr = first, .end_addr = last, .stride = stride };
	struct fid_av_set *set;

	assert_int_equal(fi_av_set(av, &attr, &set, NULL), 0);
	return set;
}

static void expect_members(struct fid_av_set *set, const fi_addr_t *expected, size_t count)
{
	fi_addr_t *members;
	size_t found;

	assert_int_equal(
		weft_av_set_copy(set, weft_container(av, struct weft_av, fid), &members, &found),
		0);
	assert_int_equal(found, count);
	assert_memory_equal(members, expected, count * sizeof(*members));
	free(members);
}

static uint64_t close_all(struct fid_av_set *a, struct fid_av_set *b)
{
	uint64_t cost = unit_steps;

	assert_int_equal(fi_close(&a->fid) | fi_close(&b->fid), 0);
	assert_int_equal(fi_close(&av->fid), 0);
	return cost;
}

static uint64_t small_change_cost(size_t count)
{
	struct fid_av_set *set, *few;

	open_filled(count, false);
	set = open_set(0, count - 1, 1);
	few = open_set(0, 9, 1);
	unit_steps = 0;
	for (size_t i = 0; i < ROUNDS; i++) {
		assert_int_equal(fi_av_set_remove(set, i), 0);
		assert_int_equal(fi_av_set_insert(set, i), 0);
		assert_int_equal(fi_av_set_diff(set, few), 0);
		assert_int_equal(fi_av_set_union(set, few), 0);
	}
	return close_all(set, few);
}

static void a_small_change_to_a_large_set_is_cheap(void **state)
{
	assert_flat(small_change_cost);
}

static uint64_t algebra_cost_for_each_member(size_t count)
{
	struct fid_av_set *even, *thirds;

	open_filled(count, false);
	even = open_set(0, count, 2);
	thirds = open_set(0, count, 3);
	unit_steps = 0;
	assert_int_equal(fi_av_set_union(even, thirds), 0);
	assert_int_equal(fi_av_set_intersect(even, thirds), 0);
	assert_int_equal(fi_av_set_diff(even, thirds), 0);
	return close_all(even, thirds) / count;
}

static void set_algebra_is_linear(void **state)
{
	assert_flat(algebra_cost_for_each_member);
}

static void sets_keep_their_order_even_against_themselves(void **state)
{
	struct fid_av_set *set, *other;

	open_filled(7, false);
	set = open_set(3, 3, 0);
	other = open_set(0, 100, 3);
	assert_int_equal(fi_av_set_insert(set, 1), 0);
	assert_int_equal(fi_av_set_union(set, other), 0);
	assert_int_equal(fi_av_set_union(set, set), 0);
	assert_int_equal(fi_av_set_intersect(set, set), 0);
	expect_members(set, (fi_addr_t[]){ 3, 1, 0, 6 }, 4);
	assert_int_equal(fi_av_set_intersect(set, other), 0);
	expect_members(set, (fi_addr_t[]){ 3, 0, 6 }, 3);
	assert_int_equal(fi_av_set_diff(set, set), 0);
	expect_members(set, (fi_addr_t[]){ 0 }, 0);
	close_all(set, other);
}

UNIT_MAIN(cmocka_unit_test(the_next_free_index_is_found_without_a_scan),
	  cmocka_unit_test(a_named_vector_is_shared_with_the_release),
	  cmocka_unit_test(a_small_change_to_a_large_set_is_cheap),
	  cmocka_unit_test(set_algebra_is_linear),
	  cmocka_unit_test(sets_keep_their_order_even_against_themselves))
