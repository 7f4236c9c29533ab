/* Checks the containers of base/: hash, pool, list and buffers. */
#include "base/buffers.h"
#include "base/hash.h"
#include "base/list.h"
#include "base/pool.h"
#include "unit.h"
#include <string.h>

static size_t count_with_key(const struct weft_hash *hash, uint64_t key)
{
	size_t count = 0;

	for (struct weft_hash_node *node = weft_hash_find(hash, key); node;
	     node = weft_hash_seek(node->next, key))
		count++;
	return count;
}

static void hash_finds_each_node_of_a_key_as_it_grows(void **state)
{
	enum { NODES = 1000, KEYS = 300 };
	static struct weft_hash_node nodes[NODES];
	bool present[NODES] = { false };
	size_t expected[KEYS] = { 0 };
	struct weft_hash hash;
	uint64_t seed = 1;

	weft_hash_init(&hash);
	assert_null(weft_hash_find(&hash, 0));
	for (int step = 0; step < 20000; step++) {
		uint64_t i = unit_random(&seed, NODES), other = unit_random(&seed, KEYS);

		if (present[i]) {
			weft_hash_remove(&hash, &nodes[i]);
			expected[i % KEYS]--;
		} else {
			weft_hash_insert(&hash, &nodes[i], i % KEYS << 40);
			expected[i % KEYS]++;
		}
		present[i] = !present[i];
		assert_int_equal(count_with_key(&hash, other << 40), expected[other]);
	}
	assert_true(hash.mask + 1 >= hash.count);
	weft_hash_destroy(&hash);
}

static void pool_objects_are_aligned_distinct_and_reused(void **state)
{
	enum { COUNT = 100, SIZE = 41 };
	unsigned char *objects[COUNT];
	struct weft_pool pool;

	weft_pool_init(&pool, SIZE);
	for (int i = 0; i < COUNT; i++) {
		objects[i] = weft_pool_get(&pool);
		assert_int_equal((uintptr_t)objects[i] % _Alignof(max_align_t), 0);
		memset(objects[i], i, SIZE);
	}
	for (int i = 0; i < COUNT; i++)
		assert_true(objects[i][0] == i && objects[i][SIZE - 1] == i);
	weft_pool_put(&pool, objects[7]);
	assert_ptr_equal(weft_pool_get(&pool), objects[7]);
	weft_pool_destroy(&pool);
}

struct item {
	int value;
	struct weft_list link;
};

static void list_keeps_order_through_removal_and_a_move(void **state)
{
	struct weft_list from, to;
	struct item items[6];
	int digits = 0;

	weft_list_init(&from);
	for (int i = 0; i < 6; i++) {
		items[i].value = i;
		weft_list_append(&from, &items[i].link);
	}
	weft_list_each (&from, struct item, link, item) {
		if (item->value % 2 == 0)
			weft_list_remove(&item->link);
	}
	weft_list_move(&to, &from);
	weft_list_each (&to, struct item, link, item)
		digits = digits * 10 + item->value;
	assert_int_equal(digits, 135);
	assert_true(weft_list_empty(&from));
	weft_list_move(&to, &from);
	assert_true(weft_list_empty(&to));
}

static void buffers_drop_empty_entries_and_refuse_bad_ones(void **state)
{
	char byte;
	struct iovec iov[WEFT_IOV_LIMIT + 1] = { { NULL, 0 }, { &byte, 1 } };
	void *desc[] = { NULL, &byte };
	struct weft_buffers buffers;

	assert_int_equal(weft_buffers_set(&buffers, iov, desc, 2), 0);
	assert_true(buffers.count == 1 && buffers.len == 1 && buffers.desc[0] == &byte);
	assert_int_equal(weft_buffers_set(&buffers, NULL, NULL, 0), 0);
	assert_int_equal(buffers.len, 0);
	assert_int_equal(weft_buffers_set(&buffers, NULL, NULL, 1), -FI_EINVAL);
	assert_int_equal(weft_buffers_set(&buffers, iov, NULL, weft_count(iov)), -FI_EINVAL);
	iov[0].iov_len = 1;
	assert_int_equal(weft_buffers_set(&buffers, iov, NULL, 2), -FI_EINVAL);
	iov[0] = (struct iovec){ &byte, SIZE_MAX };
	assert_int_equal(weft_buffers_set(&buffers, iov, NULL, 2), -FI_EINVAL);
}

static void buffers_copy_every_range_and_nothing_beyond(void **state)
{
	enum { LEN = 9, ROOM = 12 };
	static const size_t place[LEN] = { 8, 9, 10, 0, 2, 3, 4, 5, 6 };
	static const char text[ROOM] = "abcdefghijk";
	char memory[ROOM];
	struct iovec iov[] = { { memory + 8, 3 }, { memory, 1 }, { memory + 2, 5 } };
	struct weft_buffers buffers;

	assert_int_equal(weft_buffers_set(&buffers, iov, NULL, weft_count(iov)), 0);
	for (size_t offset = 0; offset < ROOM; offset++) {
		for (size_t len = 0; len < ROOM; len++) {
			char scattered[ROOM] = { 0 }, gathered[ROOM] = { 0 }, flat[ROOM] = { 0 };

			for (size_t i = 0; i < len && offset + i < LEN; i++)
				scattered[place[offset + i]] = gathered[i] = text[i];
			memset(memory, 0, ROOM);
			weft_buffers_scatter(&buffers, offset, text, len);
			assert_memory_equal(memory, scattered, ROOM);
			weft_buffers_gather(&buffers, offset, flat, len);
			assert_memory_equal(flat, gathered, ROOM);
		}
	}
}

UNIT_MAIN(cmocka_unit_test(hash_finds_each_node_of_a_key_as_it_grows),
	  cmocka_unit_test(pool_objects_are_aligned_distinct_and_reused),
	  cmocka_unit_test(list_keeps_order_through_removal_and_a_move),
	  cmocka_unit_test(buffers_drop_empty_entries_and_refuse_bad_ones),
	  cmocka_unit_test(buffers_copy_every_range_and_nothing_beyond))
