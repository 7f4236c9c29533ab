/* Peers on this host that are killed, stopped or busy, and those that shared memory can't reach. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "support/support.h"

TESTS_ARE_OVER(WITH_SHM);

/* Far longer than a test waits, so no timeout can be what ends an operation. */
#define PATIENT "FI_WEFT_PEER_TIMEOUT=1h"

enum { TORN_SIZE = 2000 };

static uint8_t *closed_page;
static int signal_in_write;

static void interrupt_the_write(int number)
{
	raise(signal_in_write);
	mprotect(closed_page, 1, PROT_READ); // NOLINT(bugprone-signal-handler): a bare system call
}

/* Takes a signal when the provider has copied half of a message. */
static void send_torn(struct peer *parent, void *signal_number)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	uint8_t *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint8_t *message = pages + page - TORN_SIZE / 2;
	struct node *node = NODE();

	CHECK_NE(pages, MAP_FAILED);
	closed_page = pages + page;
	signal_in_write = (int)CONTEXT_NUMBER(signal_number);
	pattern_fill(message, TORN_SIZE, 3);
	CHECK_OK(mprotect(closed_page, page, PROT_NONE));
	peer_connect(parent, node);
	send_pattern(node, 8, 1);
	peer_sync(parent);
	signal(SIGSEGV, interrupt_the_write);
	POST(fi_inject(node->ep, message, TORN_SIZE, node->peer));
	recv_pattern(node, MIB, 2);
	peer_sync(parent);
}

static void await_signal(struct peer *child, int change)
{
	siginfo_t info;

	CHECK_OK(waitid(P_PID, (id_t)child->pid, &info, change | WNOWAIT));
}

/*
 * Leaves `out` on its way from pair.b to a child that took the signal in the middle of a write,
 * and shows that another sender gets past that write.
 */
static struct peer *tear_a_write(struct pair pair, struct buffer *out, int signal_number)
{
	struct peer *child = peer_fork(send_torn, CONTEXT(signal_number));

	peer_connect(child, pair.b);
	recv_pattern(pair.b, 8, 1);
	post_send(pair.b, out);
	peer_sync(child);
	await_signal(child, signal_number == SIGSTOP ? WSTOPPED : WEXITED);
	for (int i = 0; i < 100; i++)
		transfer(pair.a, pair.b, TORN_SIZE);
	return child;
}

TEST(a_peer_killed_in_the_middle_of_a_write_fails_at_once_and_blocks_no_other, .env = PATIENT)
{
	struct pair pair = PAIR();
	struct buffer *out = buffer_filled(pair.b, MIB, 2);
	struct peer *child = tear_a_write(pair, out, SIGKILL);

	CHECK(next_entry(pair.b->tx_cq).err);
	post_recv(pair.b, buffer_new(pair.b, TORN_SIZE));
	expect_quiet(pair.b->rx_cq);
	peer_kill(child);
}

TEST(a_peer_stopped_in_the_middle_of_a_write_is_waited_for_and_blocks_no_other,
     .env = "FI_WEFT_PEER_TIMEOUT=2")
{
	struct pair pair = PAIR();
	struct buffer *out = buffer_filled(pair.b, MIB, 2);
	struct peer *child = tear_a_write(pair, out, SIGSTOP);

	progress_for(3);
	CHECK_OK(kill(child->pid, SIGCONT));
	recv_pattern(pair.b, TORN_SIZE, 3);
	expect_done(pair.b->tx_cq, out);
	peer_sync(child);
}

/*
 * Gives each line of each ring that this process maps the stamp of the first lap, and a kind that
 * no record has. docs/wire.md has the layout.
 */
static void spoil_rings(void)
{
	enum { RECORDS = 256, LINE = 64 };
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], *rest;
	int rings = 0;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		uintptr_t start = strtoul(line, &rest, 16) + RECORDS;
		uintptr_t end = strtoul(rest + 1, NULL, 16);

		if (!strstr(line, "/memfd:weft-ring"))
			continue;
		for (uint64_t at = 0; start + at < end; at += LINE)
			__atomic_store_n((uint64_t *)(start + at), (at + 1) | 0xeeULL << 32,
					 __ATOMIC_RELEASE);
		rings++;
	}
	fclose(maps);
	CHECK_EQ(rings, 2);
}

/* Its own ring is spoilt too, so it reads all of that first, and never polls again. */
static void write_nonsense(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	peer_connect(parent, node);
	recv_pattern(node, 8, 1);
	/* A message can come before the connection is up here, and the inject would then wait. */
	WAIT_UNTIL(node_stats(node).connects);
	peer_sync(parent);
	spoil_rings();
	/* This replaces one line, and rings the bell. */
	CHECK_OK(fi_tinject(node->ep, "", 1, node->peer, 1));
	raise(SIGSTOP);
}

TEST(nonsense_in_a_ring_drops_that_peer_and_no_other, .env = PATIENT)
{
	struct peer *child = peer_fork(write_nonsense, NULL);
	struct pair pair = PAIR();
	struct buffer *out = buffer_new(pair.b, MIB);
	fi_addr_t sound = pair.b->peer;

	transfer(pair.a, pair.b, 300 * KIB);
	log_capture();
	peer_connect(child, pair.b);
	post_tsend(pair.b, out, 2);
	send_pattern(pair.b, 8, 1);
	peer_sync(child);
	expect_error(pair.b->tx_cq, out, FI_EIO);
	CHECK_LOGGED("a record of no known kind or length");

	pair.b->peer = sound;
	transfer(pair.a, pair.b, 300 * KIB);
	transfer(pair.b, pair.a, 300 * KIB);
	CHECK_EQ(node_stats(pair.a).connects, 1);
	await_signal(child, WSTOPPED);
	peer_kill(child);
}

static void write_until_refused(struct peer *parent, void *arg)
{
	struct node *node = NODE(.caps = FI_RMA);
	struct buffer *out = buffer_new(node, 4 * MIB);
	struct window window;
	int err;

	memset(view(out->data), 1, out->len);
	peer_connect(parent, node);
	window = window_get(parent);
	do {
		post_write(node, out, &(struct buffer){ .addr = window.addr, .key = window.key });
		err = next_entry(node->tx_cq).err;
	} while (!err);
	CHECK_EQ(err, FI_EACCES);
}

TEST(a_stopped_writer_that_resumes_cannot_reach_a_closed_region)
{
	for (int round = 0; round < 4; round++) {
		struct peer *child = peer_fork(write_until_refused, NULL);
		struct node *node = NODE(.caps = FI_RMA);
		struct buffer *region;

		peer_connect(child, node);
		region = window_put(child, node, 4 * MIB);
		WAIT_UNTIL(((volatile uint8_t *)view(region->data))[round * MIB]);
		CHECK_OK(kill(child->pid, SIGSTOP));
		await_signal(child, WSTOPPED);
		node_drop(node, &region->mr->fid);
		memset(view(region->data), 0, region->len);
		CHECK_OK(kill(child->pid, SIGCONT));
		peer_join(child);
		CHECK_ZEROS(region->data, region->len);
		node_close(node);
	}
}

/* Makes no call to libfabric, not even for first contact, until the parent is done. */
static void compute(struct peer *parent, void *arg)
{
	struct node *node = NODE(.caps = WORKOUT_CAPS);
	char done;

	peer_connect(parent, node);
	window_put(parent, node, MIB);
	CHECK_EQ(read(parent->fd, &done, 1), 1);
	if (arg)
		recv_pattern(node, 100, 1);
}

TEST(a_short_send_to_a_computing_receiver_completes)
{
	struct peer *child = peer_fork(compute, "receive");
	struct node *node = NODE(.caps = WORKOUT_CAPS);

	peer_connect(child, node);
	window_get(child);
	send_pattern(node, 100, 1);
	peer_put(child, "", 1);
}

TEST(rma_and_atomics_complete_at_a_computing_target)
{
	struct peer *child = peer_fork(compute, NULL);
	struct node *node = NODE(.caps = WORKOUT_CAPS, .tx_flags = FI_DELIVERY_COMPLETE);
	uint64_t one = 1, old, first;
	struct window window;

	peer_connect(child, node);
	window = window_get(child);
	for (size_t len = 8; len <= MIB; len *= 50) {
		struct buffer *out = buffer_filled(node, len, len), *in = buffer_new(node, len);
		struct buffer target = { .addr = window.addr, .key = window.key };

		post_write(node, out, &target);
		expect_done(node->tx_cq, out);
		post_read(node, in, &target);
		expect_done(node->tx_cq, in);
		CHECK_PATTERN(in->data, len, len);
		memcpy(&first, view(in->data), sizeof(first));
	}
	for (uint64_t i = 0; i < 3; i++) {
		POST(fi_fetch_atomic(node->ep, &one, 1, NULL, &old, NULL, node->peer, window.addr,
				     window.key, FI_UINT64, FI_SUM, &old));
		expect_done(node->tx_cq, &old);
		CHECK_EQ(old, first + i);
	}
	peer_put(child, "", 1);
}

static void trade_and_pause(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	peer_connect(parent, node);
	send_pattern(node, 300 * KIB, 1);
	recv_pattern(node, 300 * KIB, 2);
	peer_sync(parent);
	pause();
}

static void trade_and_kill(struct node *node)
{
	struct peer *child = peer_fork(trade_and_pause, NULL);
	struct address address;
	struct service service;

	peer_connect(child, node);
	recv_pattern(node, 300 * KIB, 1);
	send_pattern(node, 300 * KIB, 2);
	peer_sync(child);
	CHECK(rings_mapped(child->pid) > 0);
	CHECK_EQ(files_mapped(child->pid), 0);
	peer_kill(child);

	/* Its name is free again. */
	address.len = sizeof(address.in6);
	CHECK_OK(fi_av_lookup(node->av, node->peer, &address.any, &address.len));
	service = service_of(&address);
	node_close(NODE(.service = service.text));
}

TEST(a_killed_peer_leaves_nothing_behind, .env = PATIENT)
{
	struct pair pair = PAIR();
	size_t descriptors, rings;

	transfer(pair.a, pair.b, 300 * KIB);
	transfer(pair.b, pair.a, 300 * KIB);
	descriptors = usage_now().descriptors;
	rings = rings_mapped(getpid());
	for (int i = 0; i < 3; i++)
		trade_and_kill(pair.b);
	WAIT_UNTIL(usage_now().descriptors <= descriptors && rings_mapped(getpid()) <= rings);
}

TEST(the_device_carries_the_traffic_when_rings_cannot_be_made, .over = BOTH)
{
	struct node *a = NODE(.no_endpoint = true), *b = NODE(.no_endpoint = true);

	test_carrier = VERBS;
	log_capture();
	refuse_call(SYS_memfd_create);
	node_open_ep(a, a->info);
	node_open_ep(b, b->info);
	node_connect(a, b);
	workout(((struct pair){ a, b }));
	CHECK_LOGGED("shared memory");
	CHECK_LOGGED("not permitted");
}

static void trade_as_nobody(struct peer *parent, void *arg)
{
	struct node *node;

	become_nobody();
	node = NODE();
	peer_connect(parent, node);
	recv_pattern(node, 8, 1);
	send_pattern(node, 8, 2);
	peer_sync(parent);
}

TEST(a_peer_of_another_user_is_reached_through_the_device, .over = BOTH)
{
	struct peer *child;
	struct node *node;

	if (geteuid())
		test_skip("only root can be two users");
	test_carrier = VERBS;
	child = peer_fork(trade_as_nobody, NULL);
	node = NODE();
	peer_connect(child, node);
	send_pattern(node, 8, 1);
	recv_pattern(node, 8, 2);
	peer_sync(child);
}
