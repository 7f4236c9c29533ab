/* Memory regions, and the registration cache, which must never serve stale pages. */
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "support.h"

#define SIZE (256 * KIB)

static uint8_t *map_at(void *where, size_t len)
{
	void *memory = mmap(where, len, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | (where ? MAP_FIXED : 0), -1, 0);

	CHECK_NE(memory, MAP_FAILED);
	return memory;
}

/* Sends from the memory and receives into it, so that a stale page shows either way. */
static void use_memory(struct pair pair, uint8_t *memory, uint64_t seed)
{
	struct buffer buffer = { .data = memory, .len = SIZE };

	pattern_fill(memory, SIZE, seed);
	post_send(pair.a, &buffer);
	recv_pattern(pair.b, SIZE, seed);
	expect_done(pair.a->tx_cq, &buffer);
	post_recv(pair.a, &buffer);
	send_pattern(pair.b, SIZE, ~seed);
	expect_done(pair.a->rx_cq, &buffer);
	CHECK_PATTERN(memory, SIZE, ~seed);
}

static void survive(uint8_t *memory, void (*replace_pages)(uint8_t *memory))
{
	struct pair pair = PAIR();

	for (uint64_t round = 0; round < 3; round++) {
		test_note("round %ju", (uintmax_t)round);
		use_memory(pair, memory, round);
		replace_pages(memory);
	}
}

static void unmap_and_map(uint8_t *memory)
{
	CHECK_OK(munmap(memory, SIZE));
	map_at(memory, SIZE);
}

TEST(cache_notices_munmap)
{
	survive(map_at(NULL, SIZE), unmap_and_map);
}

static void map_over(uint8_t *memory)
{
	map_at(memory, SIZE);
}

TEST(cache_notices_a_mapping_laid_over)
{
	survive(map_at(NULL, SIZE), map_over);
}

static void map_over_one_page(uint8_t *memory)
{
	map_at(memory + SIZE / 2, getpagesize());
}

TEST(cache_notices_one_page_replaced)
{
	survive(map_at(NULL, SIZE), map_over_one_page);
}

static void move(void *from, void *to)
{
	CHECK_EQ(mremap(from, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, to), to);
}

static void move_away(uint8_t *memory)
{
	move(memory, map_at(NULL, SIZE));
	map_at(memory, SIZE);
}

TEST(cache_notices_mremap_away)
{
	survive(map_at(NULL, SIZE), move_away);
}

static void move_onto(uint8_t *memory)
{
	move(map_at(NULL, SIZE), memory);
}

TEST(cache_notices_mremap_onto)
{
	survive(map_at(NULL, SIZE), move_onto);
}

static void give_back(uint8_t *memory)
{
	CHECK_OK(madvise(memory, SIZE, MADV_DONTNEED));
}

TEST(cache_notices_madvise)
{
	survive(map_at(NULL, SIZE), give_back);
}

static void shrink_and_grow_the_heap(uint8_t *memory)
{
	CHECK_EQ(sbrk(-(intptr_t)SIZE), memory + SIZE);
	CHECK_EQ(sbrk(SIZE), memory);
}

TEST(cache_notices_brk, .env = "MALLOC_TOP_PAD_=67108864 MALLOC_TRIM_THRESHOLD_=1073741824")
{
	size_t page = getpagesize();

	/* The settings keep malloc from moving the break under us. */
	free(malloc(1));
	CHECK_NE(sbrk((intptr_t)(page - (uintptr_t)sbrk(0) % page)), -1);
	survive(sbrk(SIZE), shrink_and_grow_the_heap);
}

static int backing_file;

static void empty_the_file(uint8_t *memory)
{
	CHECK_OK(ftruncate(backing_file, 0));
	CHECK_OK(ftruncate(backing_file, SIZE));
}

TEST(cache_notices_a_shared_file_truncated)
{
	backing_file = memfd_create("backing", 0);
	empty_the_file(NULL);
	survive(mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, backing_file, 0),
		empty_the_file);
}

static uint8_t *attach_segment(void *where)
{
	int segment = shmget(IPC_PRIVATE, SIZE, 0600);
	void *memory = shmat(segment, where, 0);

	CHECK_OK(shmctl(segment, IPC_RMID, NULL));
	CHECK_NE(memory, -1);
	return memory;
}

static void swap_segment(uint8_t *memory)
{
	CHECK_OK(shmdt(memory));
	attach_segment(memory);
}

TEST(cache_notices_shmdt)
{
	survive(attach_segment(NULL), swap_segment);
}

static void do_nothing(struct peer *parent, void *arg)
{
	peer_sync(parent);
}

/* While the child lives, a write by the parent could move it to a copy of the page. */
TEST(cache_is_right_after_fork)
{
	struct pair pair = PAIR();
	uint8_t *memory = map_at(NULL, SIZE);
	struct peer *child;

	use_memory(pair, memory, 1);
	child = peer_fork(do_nothing, NULL);
	use_memory(pair, memory, 2);
	peer_sync(child);
}

TEST(cache_notices_free)
{
	struct pair pair = PAIR();

	for (uint64_t round = 0; round < 6; round++) {
		uint8_t *memory = malloc(SIZE);

		use_memory(pair, memory, round);
		free(memory);
	}
}

/* The setting matters only without memory windows, where a send would not use the cache. */
TEST(buffer_used_again_is_found_in_the_cache, .over = VERBS,
     .env = "FI_WEFT_RAILS=1 FI_WEFT_KEEP_KEYS=yes")
{
	struct pair pair = PAIR();
	uint8_t *memory = map_at(NULL, SIZE);
	struct fi_weft_stats before, after;
	uint64_t exposed_sinks = device_is_iwarp();

	use_memory(pair, memory, 1);
	before = node_stats(pair.a);
	use_memory(pair, memory, 2);
	after = node_stats(pair.a);
	CHECK_GE(before.cache_misses, 1);
	CHECK_EQ(after.cache_misses, before.cache_misses + exposed_sinks);
	CHECK_EQ(after.cache_hits, before.cache_hits + 2 - exposed_sinks);
}

static void expect_growth_within(size_t bound)
{
	struct pair pair = PAIR();
	uint64_t pinned;

	transfer(pair.a, pair.b, 8);
	pinned = node_stats(pair.a).pinned_bytes;
	for (uint64_t round = 0; round < 8; round++)
		use_memory(pair, map_at(NULL, 2 * SIZE), round);
	/* A connection with its own receive queue may add a slab of bounce buffers. */
	if (device_is_iwarp())
		bound += 64 * KIB;
	CHECK_LE(node_stats(pair.a).pinned_bytes, pinned + bound);
}

TEST(cache_keeps_to_its_size, .env = "FI_WEFT_RAILS=1 FI_WEFT_MR_CACHE_SIZE=1M", .over = VERBS)
{
	expect_growth_within(MIB);
}

TEST(cache_keeps_to_its_count, .env = "FI_WEFT_RAILS=1 FI_WEFT_MR_CACHE_COUNT=2", .over = VERBS)
{
	expect_growth_within(2 * SIZE);
}

TEST(cache_can_be_turned_off, .env = "FI_WEFT_RAILS=1 FI_WEFT_MR_CACHE_COUNT=0", .over = VERBS)
{
	expect_growth_within(0);
}

enum { HANDOVERS = 24 };
static uint8_t *_Atomic handed_over[HANDOVERS];

static void unmap_what_was_sent(void *arg)
{
	for (size_t i = 0; i < HANDOVERS; i++) {
		WAIT_UNTIL(atomic_load(&handed_over[i]));
		CHECK_OK(munmap(handed_over[i], SIZE));
		free(malloc(MIB));
	}
}

/* libfabric report 5580. */
TEST(one_thread_frees_buffers_while_another_sends)
{
	struct pair pair = PAIR();
	pthread_t helper = thread_start(unmap_what_was_sent, NULL);

	for (size_t i = 0; i < HANDOVERS; i++) {
		uint8_t *memory = map_at(NULL, SIZE);

		buffer_exposed(pair.a, SIZE, ACCESS_LOCAL);
		use_memory(pair, memory, i);
		atomic_store(&handed_over[i], memory);
	}
	thread_join(helper);
}

TEST(every_form_of_registration_gives_a_working_region, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA);
	struct buffer region = *buffer_new(pair.b, 100), *in = buffer_new(pair.a, 100);
	struct iovec iov = { region.data, region.len };
	struct fi_mr_attr attr = {
		.mr_iov = &iov, .iov_count = 1, .access = FI_REMOTE_READ, .context = &attr
	};

	for (int form = 0; form < 2; form++) {
		CHECK_OK(form ? fi_mr_regattr(pair.b->domain, &attr, 0, &region.mr) :
				fi_mr_regv(pair.b->domain, &iov, 1, FI_REMOTE_READ, 0, 0, 0,
					   &region.mr, &attr));
		CHECK_EQ(region.mr->fid.context, &attr);
		region.addr = (uintptr_t)region.data;
		region.key = fi_mr_key(region.mr);
		pattern_fill(region.data, region.len, form);
		post_read(pair.a, in, &region);
		expect_done(pair.a->tx_cq, in);
		CHECK_PATTERN(in->data, in->len, form);
		CHECK_OK(fi_close(&region.mr->fid));
	}
}

TEST(read_only_memory_registers_only_for_reading, .kinds = PLAIN | RDM)
{
	struct node *node = NODE(.caps = FI_RMA);
	uint8_t *memory = map_at(NULL, SIZE);
	struct fid_mr *mr;

	CHECK_OK(mprotect(memory, SIZE, PROT_READ));
	CHECK_OK(fi_mr_reg(node->domain, memory, SIZE, FI_SEND | FI_WRITE | FI_REMOTE_READ, 0, 0, 0,
			   &mr, NULL));
	CHECK_OK(fi_close(&mr->fid));
	CHECK_REFUSED(fi_mr_reg(node->domain, memory, SIZE, FI_RECV, 0, 0, 0, &mr, NULL));
}

TEST(senseless_registrations_are_refused)
{
	struct node *node = NODE(.caps = FI_RMA);
	uint8_t *memory = map_at(NULL, SIZE);
	struct iovec iov[64];
	struct fid_mr *mr;

	for (size_t i = 0; i < COUNT_OF(iov); i++)
		iov[i] = (struct iovec){ memory + 128 * i, 64 };
	CHECK_REFUSED(fi_mr_regv(node->domain, iov, node->info->domain_attr->mr_iov_limit + 1,
				 ACCESS_ALL, 0, 0, 0, &mr, NULL));
	CHECK_REFUSED(fi_mr_regattr(node->domain, NULL, 0, &mr));
	CHECK_REFUSED(
		fi_mr_reg(node->domain, memory, SIZE, ACCESS_ALL, 0, 0, FI_RMA_PMEM, &mr, NULL));
	CHECK_REFUSED(fi_mr_reg(node->domain, memory, SIZE_MAX, ACCESS_ALL, 0, 0, 0, &mr, NULL));
	CHECK_OK(mprotect(memory, SIZE, PROT_NONE));
	CHECK_REFUSED(fi_mr_reg(node->domain, memory, SIZE, ACCESS_ALL, 0, 0, 0, &mr, NULL));
}
