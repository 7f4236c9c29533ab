/* FI_FENCE and the promised orders: what follows sees, and replaces, the effect of what went
 * before. */
#include "support.h"

#define FENCING .caps = FI_RMA | FI_ATOMIC | FI_FENCE

/* Sends into a registered buffer. Its owner then stays out of libfabric. */
static struct buffer *send_into_region(struct pair pair, size_t len)
{
	struct buffer *region = buffer_exposed(pair.b, len, ACCESS_ALL);
	struct buffer *out = buffer_filled(pair.a, len, 1);

	transfer(pair.a, pair.b, 8);
	post_recv(pair.b, region);
	pair.b->paused = true;
	post_send(pair.a, out);
	expect_done(pair.a->tx_cq, out);
	return region;
}

TEST(a_fenced_read_sees_an_earlier_send, .kinds = RELIABLE)
{
	struct pair pair = PAIR(FENCING);
	struct buffer *region = send_into_region(pair, SEVERAL_PIECES);
	struct buffer *in = buffer_new(pair.a, region->len);

	READ(pair.a, in, region, .flags = FI_FENCE);
	expect_done(pair.a->tx_cq, in);
	CHECK_PATTERN(in->data, in->len, 1);
}

TEST(a_fenced_write_replaces_an_earlier_send, .kinds = RELIABLE)
{
	struct pair pair = PAIR(FENCING);
	struct buffer *region = send_into_region(pair, 100);
	struct buffer *out = buffer_filled(pair.a, region->len, 2);

	WRITE(pair.a, out, region, .flags = FI_FENCE);
	expect_done(pair.a->tx_cq, out);
	pair.b->paused = false;
	expect_done(pair.b->rx_cq, region);
	CHECK_PATTERN(region->data, region->len, 2);
}

TEST(a_fenced_atomic_sees_an_earlier_send, .kinds = MATCHING)
{
	struct pair pair = PAIR(FENCING);
	struct buffer *region = send_into_region(pair, 8), *sum = buffer_new(pair.a, 16);

	FETCH_ADD(pair.a, sum, region, .flags = FI_FENCE);
	expect_done(pair.a->tx_cq, sum);
	CHECK_PATTERN(&words(sum)[1], 8, 1);
}

TEST(a_fence_on_a_send_covers_the_accesses_after_it, .kinds = MATCHING)
{
	struct pair pair = PAIR(FENCING);
	struct buffer *region = send_into_region(pair, 100);
	struct buffer *out = buffer_filled(pair.a, region->len, 2);

	SEND(pair.a, out, .flags = FI_FENCE | FI_TAGGED);
	expect_done(pair.a->tx_cq, out);
	post_write(pair.a, out, region);
	expect_done(pair.a->tx_cq, out);
	pair.b->paused = false;
	expect_done(pair.b->rx_cq, region);
	CHECK_PATTERN(region->data, region->len, 2);
}

static void count_remote_reads(struct node *node)
{
	node->rx_cntr = node_add_cntr(node);
	CHECK_OK(fi_ep_bind(node->ep, &node->rx_cntr->fid, FI_REMOTE_READ));
}

TEST(a_fence_adds_nothing_to_the_targets_counts)
{
	struct pair pair = PAIR(FENCING | FI_RMA_EVENT, .order = FI_ORDER_ATOMIC_WAW,
				.before_enable = count_remote_reads);
	struct buffer *region = send_into_region(pair, 100), *out = buffer_new(pair.a, 100);

	pair.b->paused = false;
	WRITE(pair.a, out, region, .flags = FI_FENCE);
	expect_done(pair.a->tx_cq, out);
	CHECK_EQ(fi_cntr_read(pair.b->rx_cntr), 0);
}

TEST(a_send_does_not_pass_an_earlier_atomic, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_ATOMIC, .order = FI_ORDER_SAW);
	struct buffer *sum = buffer_exposed(pair.b, 8, ACCESS_ALL), *in = buffer_new(pair.b, 8);
	struct buffer *one = buffer_new(pair.a, 16);

	words(one)[0] = 1;
	for (uint64_t round = 1; round <= 30; round++) {
		post_recv(pair.b, in);
		if (round % 2)
			FETCH_ADD(pair.a, one, sum);
		else
			POST(fi_fetch_atomic(pair.a->ep, one->data, 1, one->desc, one->data + 8,
					     one->desc, pair.a->peer, sum->addr, sum->key,
					     FI_UINT64, FI_SUM, one));
		if (round % 3)
			POST(fi_inject(pair.a->ep, &round, sizeof(round), pair.a->peer));
		else
			SEND(pair.a, one, .len = 8);
		expect_done(pair.b->rx_cq, in);
		CHECK_EQ(words(sum)[0], round);
		expect_many(pair.a->tx_cq, round % 3 ? 1 : 2);
	}
}
