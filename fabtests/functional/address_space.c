/* Applications that manage their own address space, or fork, after they have sent from it. */
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "support.h"

#define ARENA (4 * MIB)

static uint8_t *map_arena(void *where, int flags)
{
	void *memory = mmap(where, ARENA, PROT_READ | PROT_WRITE,
			    flags | MAP_ANONYMOUS | (where ? MAP_FIXED : 0), -1, 0);

	CHECK_NE(memory, MAP_FAILED);
	return memory;
}

static void send_from(struct pair pair, uint8_t *memory, uint64_t seed)
{
	struct buffer buffer = { .data = memory, .len = RENDEZVOUS };

	pattern_fill(memory, RENDEZVOUS, seed);
	post_send(pair.a, &buffer);
	recv_pattern(pair.b, RENDEZVOUS, seed);
	expect_done(pair.a->tx_cq, &buffer);
}

TEST(fresh_bytes_are_sent_from_an_arena_that_the_application_unregistered)
{
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
	struct pair pair = PAIR();
	uint8_t *arena = map_arena(NULL, MAP_PRIVATE);
	struct uffdio_range all = { (uintptr_t)arena, ARENA };
	struct uffdio_register half = { .range = { all.start + ARENA / 2, ARENA / 2 },
					.mode = UFFDIO_REGISTER_MODE_MISSING };

	if (fd < 0)
		test_skip("userfaultfd is not available");
	CHECK_OK(ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	for (uint64_t round = 0; round < 3; round++) {
		send_from(pair, arena, round);
		CHECK_OK(ioctl(fd, UFFDIO_REGISTER, &half));
		/*
		 * Newer kernels refuse, since the pages that were sent are not the
		 * application's.
		 */
		CHECK(!ioctl(fd, UFFDIO_UNREGISTER, &all) || errno == EINVAL);
		map_arena(arena, MAP_PRIVATE);
	}
	close(fd);
}

TEST(sent_memory_is_unpinned_once_it_is_unmapped, .over = VERBS)
{
	struct pair pair = PAIR();
	uint8_t *arena = map_arena(NULL, MAP_PRIVATE);
	uint64_t pinned;

	transfer(pair.a, pair.b, 8);
	pinned = node_stats(pair.a).pinned_bytes;
	send_from(pair, arena, 1);
	CHECK_OK(munmap(arena, ARENA));
	WAIT_UNTIL(node_stats(pair.a).pinned_bytes < pinned + RENDEZVOUS);
}

static void read_what_was_sent(struct peer *parent, void *memory)
{
	CHECK_PATTERN(memory, RENDEZVOUS, 1);
	/* A card's driver has kept parts of the heap from us, which a leak checker would read. */
	_exit(0);
}

TEST(child_reads_a_sent_buffer_under_fork_safe, .env = "RDMAV_FORK_SAFE=1")
{
	struct pair pair = PAIR();
	uint8_t *arena = map_arena(NULL, MAP_PRIVATE);

	send_from(pair, arena, 1);
	peer_join(peer_fork(read_what_was_sent, arena));

	send_from(pair, arena, 1);
	arena = mremap(arena, ARENA, ARENA, MREMAP_MAYMOVE | MREMAP_FIXED,
		       map_arena(NULL, MAP_PRIVATE));
	CHECK_NE(arena, MAP_FAILED);
	peer_join(peer_fork(read_what_was_sent, arena));
}

enum { SUMS = 200 };

static void expose_page(struct peer *parent, void *page)
{
	struct node *node = NODE(.caps = FI_ATOMIC);
	struct fid_mr *mr;
	uint64_t key;

	CHECK_OK(fi_mr_reg(node->domain, page, 4 * KIB, ACCESS_ALL, 0, 0, 0, &mr, NULL));
	node_own(node, &mr->fid);
	key = fi_mr_key(mr);
	peer_connect(parent, node);
	peer_put(parent, &key, sizeof(key));
	peer_sync(parent);
}

TEST(atomics_through_two_processes_add_up_in_a_page_that_they_share)
{
	struct {
		long double _Complex wide;
		uint32_t narrow;
	} *page = (void *)map_arena(NULL, MAP_SHARED), one = { 1, 1 };
	struct peer *targets[] = { peer_fork(expose_page, page), peer_fork(expose_page, page) };
	struct node *node = NODE(.caps = FI_ATOMIC);
	fi_addr_t addrs[2];
	uint64_t keys[2];

	for (size_t i = 0; i < 2; i++) {
		addrs[i] = peer_connect(targets[i], node);
		peer_get(targets[i], &keys[i], sizeof(keys[i]));
	}
	for (size_t i = 0; i < SUMS; i++) {
		POST(fi_atomic(node->ep, &one.narrow, 1, NULL, addrs[i % 2],
			       (uintptr_t)&page->narrow, keys[i % 2], FI_UINT32, FI_SUM, NULL));
		POST(fi_atomic(node->ep, &one.wide, 1, NULL, addrs[i % 2], (uintptr_t)&page->wide,
			       keys[i % 2], FI_LONG_DOUBLE_COMPLEX, FI_SUM, NULL));
	}
	expect_many(node->tx_cq, 2 * (size_t)SUMS);
	CHECK_EQ(page->narrow, SUMS);
	CHECK(page->wide == SUMS);
	for (size_t i = 0; i < 2; i++)
		peer_sync(targets[i]);
}
