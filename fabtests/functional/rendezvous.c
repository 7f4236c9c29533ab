/* Long messages: zero-copy where memory can be pinned, in pieces where it cannot. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "support.h"

/* Without memory windows, weft may find it cheaper to copy them. */
static uint64_t long_messages_sent(struct node *node)
{
	return node_stats(node).rendezvous.messages + node_stats(node).copied.messages;
}

TEST(long_messages_cross_in_both_directions_at_once, .kinds = MATCHING)
{
	enum { COUNT = 6 };
	struct pair pair = PAIR();
	struct node *ends[] = { pair.a, pair.b };
	struct buffer *in[COUNT];

	for (size_t i = 0; i < COUNT; i++)
		post_tsend(ends[i % 2], buffer_filled(ends[i % 2], MIB + i, i), i);
	for (size_t i = COUNT; i--;)
		post_trecv(ends[!(i % 2)], in[i] = buffer_new(ends[!(i % 2)], MIB + i), i);
	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		expect_many(ends[i]->rx_cq, COUNT / 2);
		expect_many(ends[i]->tx_cq, COUNT / 2);
		CHECK_EQ(long_messages_sent(ends[i]), COUNT / 2);
	}
	for (size_t i = 0; i < COUNT; i++)
		CHECK_PATTERN(in[i]->data, in[i]->len, i);
}

TEST(sixteen_mebibytes_arrive_intact, .kinds = PLAIN | RDM)
{
	struct pair pair = PAIR();

	transfer(pair.a, pair.b, 16 * MIB + 1);
}

TEST(unmatched_long_message_blocks_nothing, .kinds = MATCHING)
{
	struct pair pair = PAIR();
	struct buffer *out = buffer_filled(pair.a, MIB, 1), *in = buffer_new(pair.b, MIB);

	post_tsend(pair.a, out, 1);
	transfer(pair.a, pair.b, 8);
	transfer(pair.a, pair.b, RENDEZVOUS);
	CHECK_LE(node_stats(pair.b).unexpected_peak_bytes, MIB / 4);
	post_trecv(pair.b, in, 1);
	expect_done(pair.b->rx_cq, in);
	expect_done(pair.a->tx_cq, out);
	CHECK_PATTERN(in->data, in->len, 1);
}

TEST(many_long_messages_can_be_in_flight, .kinds = MATCHING,
     .env = "FI_WEFT_EAGER_SIZE=8k FI_WEFT_COPY_SIZE=0")
{
	enum { COUNT = 200, SIZE = 9000 };
	struct pair pair = PAIR(.tx_size = COUNT, .rx_size = COUNT);
	struct buffer *out = buffer_filled(pair.a, (size_t)COUNT * SIZE, 1);
	struct buffer *in = buffer_new(pair.b, out->len);

	for (size_t i = 0; i < COUNT; i++)
		SEND(pair.a, out, SLOT(i, SIZE), .flags = FI_TAGGED, .tag = i);
	await_unexpected(pair.b, COUNT - 1);
	for (size_t i = COUNT; i--;)
		RECV(pair.b, in, SLOT(i, SIZE), .flags = FI_TAGGED, .tag = i);
	expect_many(pair.b->rx_cq, COUNT);
	expect_many(pair.a->tx_cq, COUNT);
	CHECK_PATTERN(in->data, in->len, 1);
	/* With no card, GPU memory can only be copied. */
	if (!memory_is_gpus() || test_transport != SHM)
		CHECK_EQ(node_stats(pair.a).rendezvous.messages, COUNT);
}

/* The receiver's buffers run out, so the device sends offers again, with binds queued behind. */
TEST(long_messages_survive_retransmission, .kinds = MATCHING,
     .env = "FI_WEFT_EAGER_SIZE=8k FI_WEFT_RX_BUFFERS=16")
{
	enum { COUNT = 40, SIZE = 9000 };
	struct pair pair = PAIR();
	struct buffer *out = buffer_filled(pair.a, (size_t)COUNT * SIZE, 1);
	struct buffer *in = buffer_new(pair.b, out->len);

	transfer(pair.a, pair.b, 8);
	pair.b->paused = true;
	for (size_t i = 0; i < COUNT; i++)
		SEND(pair.a, out, SLOT(i, SIZE));
	progress_for(0.3);
	pair.b->paused = false;
	for (size_t i = 0; i < COUNT; i++)
		RECV(pair.b, in, SLOT(i, SIZE));
	expect_many(pair.a->tx_cq, COUNT);
	expect_many(pair.b->rx_cq, COUNT);
	CHECK_PATTERN(in->data, in->len, 1);
}

TEST(registered_buffers_can_be_passed_too, .kinds = MATCHING)
{
	struct pair pair = PAIR();
	struct buffer *out = buffer_exposed(pair.a, RENDEZVOUS, FI_SEND);
	struct buffer *in = buffer_exposed(pair.b, RENDEZVOUS, FI_RECV);

	pattern_fill(out->data, out->len, 1);
	post_recv(pair.b, in);
	post_send(pair.a, out);
	expect_done(pair.b->rx_cq, in);
	expect_done(pair.a->tx_cq, out);
	CHECK_PATTERN(in->data, in->len, 1);
}

TEST(read_only_memory_can_be_sent_and_written, .kinds = MATCHING)
{
	struct pair pair = PAIR(.caps = FI_RMA);
	struct buffer *target = buffer_exposed(pair.b, RENDEZVOUS, ACCESS_ALL);
	struct buffer out = { .len = RENDEZVOUS };

	out.data = mmap(NULL, out.len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK_NE(out.data, MAP_FAILED);
	pattern_fill(out.data, out.len, 1);
	CHECK_OK(mprotect(out.data, out.len, PROT_READ));
	for (size_t len = 2; len <= out.len; len *= 10) {
		SEND(pair.a, &out, .len = len);
		recv_pattern(pair.b, len, 1);
		WRITE(pair.a, &out, target, .len = len, .flags = FI_DELIVERY_COMPLETE);
		expect_many(pair.a->tx_cq, 2);
		CHECK_PATTERN(target->data, len, 1);
	}
}

/* Lets this process pin only a little more than it has. Root must have dropped its privileges. */
static void forbid_pinning(void)
{
	rlim_t limit = process_memory("VmPin") + 256 * KIB;

	CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ limit, limit }));
}

static void unlimited_partner(struct peer *parent, void *arg)
{
	struct node *node = NODE();
	struct buffer *short_buffer = buffer_new(node, MIB);

	peer_connect(parent, node);
	recv_pattern(node, 8, 0);
	recv_pattern(node, 2 * MIB, 1);
	send_pattern(node, 2 * MIB, 2);
	send_pattern(node, 2 * MIB, 3);
	post_recv(node, short_buffer);
	CHECK_EQ(expect_error(node->rx_cq, short_buffer, FI_ETRUNC).olen, MIB);
	CHECK_PATTERN(short_buffer->data, MIB, 4);
	peer_sync(parent);
}

TEST(memory_that_cannot_be_pinned_is_copied, .kinds = MATCHING, .over = VERBS)
{
	struct peer *child = peer_fork(unlimited_partner, NULL);
	struct buffer *short_buffer;
	struct node *node;

	drop_privileges();
	node = NODE();
	short_buffer = buffer_new(node, MIB);
	peer_connect(child, node);
	send_pattern(node, 8, 0);
	forbid_pinning();
	send_pattern(node, 2 * MIB, 1);
	recv_pattern(node, 2 * MIB, 2);
	post_recv(node, short_buffer);
	CHECK_EQ(expect_error(node->rx_cq, short_buffer, FI_ETRUNC).olen, MIB);
	CHECK_PATTERN(short_buffer->data, MIB, 3);
	send_pattern(node, 2 * MIB, 4);
	CHECK_EQ(node_stats(node).copied.messages, 2);
	peer_sync(child);
}
