/* What a peer is owed doesn't wait for the application's next call, nor for slow peers. */
#include "support.h"

TEST(every_accepted_inject_arrives_with_no_further_call, .kinds = MATCHING)
{
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, 2000);
	size_t accepted = 0;

	transfer(pair.a, pair.b, 8);
	/* Until the receiver's buffers and our send queue are full, and one waits behind them. */
	for (; !fi_inject(pair.a->ep, &accepted, sizeof(accepted), pair.a->peer); accepted++)
		;
	pair.a->paused = true;
	for (size_t i = 0; i < accepted; i++) {
		post_recv(pair.b, in);
		expect_done(pair.b->rx_cq, in);
		CHECK_EQ(words(in)[0], i);
	}
}

TEST(finished_receives_are_answered_with_no_further_call, .kinds = MATCHING,
     .env = "FI_WEFT_EAGER_SIZE=4k")
{
	enum { COUNT = 200, SIZE = 4100 };
	struct pair pair = PAIR();
	struct buffer *out = buffer_new(pair.a, SIZE), *in = buffer_new(pair.b, SIZE);

	for (size_t i = 0; i < COUNT; i++)
		SEND(pair.a, out, .flags = FI_TAGGED, .tag = i);
	await_unexpected(pair.b, COUNT - 1);
	pair.a->paused = true;
	for (size_t i = 0; i < COUNT; i++)
		post_trecv(pair.b, in, i);
	expect_many(pair.b->rx_cq, COUNT);
	pair.b->paused = true;
	pair.a->paused = false;
	expect_many(pair.a->tx_cq, COUNT);
}

TEST(a_transmit_to_any_peer_ends_a_chain, .over = VERBS)
{
	struct pair pair = PAIR(.caps = FI_RMA);
	fi_addr_t first = pair.a->peer;
	struct node *other = node_add_client(pair.a, &pair.b->setup);
	struct buffer *out = buffer_new(pair.a, 8), *region = buffer_exposed(other, 8, ACCESS_ALL);

	SEND(pair.a, out, .addr = &first);
	expect_done(pair.a->tx_cq, out);
	/* The first time, the other peer has yet to connect. */
	for (int call = 0; call < 4; call++) {
		uint64_t before = node_stats(pair.a).requests;

		SEND(pair.a, out, .addr = &first, .flags = FI_MORE);
		if (call < 2)
			post_send(pair.a, out);
		else if (call == 2)
			post_write(pair.a, out, region);
		else
			SEND(pair.a, out);
		CHECK_GE(node_stats(pair.a).requests - before, call ? 2 : 1);
		expect_many(pair.a->tx_cq, 2);
	}
}

TEST(a_send_ends_the_chain_of_an_endpoint_on_the_same_queue, .kinds = CONNECTED)
{
	struct node *first = NODE(.shared_rx = true), *far = NODE(), *other = NODE();
	struct node *second = NODE(.shared_rx = true, .beside = first);
	struct buffer *out = buffer_new(first, 8);
	uint64_t before;

	node_connect(far, first);
	node_connect(other, second);
	before = node_stats(first).requests;
	SEND(first, out, .flags = FI_MORE);
	post_send(second, out);
	CHECK_GE(node_stats(first).requests - before, 1);
	post_recv(far, buffer_new(far, 8));
	post_recv(other, buffer_new(other, 8));
	next_done(far->rx_cq);
	next_done(other->rx_cq);
}

static void be_slow(struct peer *parent, void *arg)
{
	struct node *node = NODE(.caps = FI_ATOMIC);

	peer_connect(parent, node);
	peer_put(parent, buffer_exposed(node, 8, ACCESS_ALL), sizeof(struct buffer));
	recv_pattern(node, 8, 0);
	peer_sync(parent);
	peer_sync(parent);
}

/* Leaves the node's peer taking nothing in, with no buffer left. */
static void fill_up(struct peer *slow, struct node *node, struct buffer *region)
{
	peer_connect(slow, node);
	peer_get(slow, region, sizeof(*region));
	send_pattern(node, 8, 0);
	peer_sync(slow);
	peer_suspend(slow);
	for (int i = 0; i < 20; i++)
		POST(fi_inject(node->ep, "x", 1, node->peer));
}

TEST(atomics_that_wait_on_slow_peers_hold_up_no_other, .over = VERBS,
     .env = "FI_WEFT_RX_BUFFERS=16")
{
	enum { SLOW_PEERS = 3, EACH = 40 };
	struct peer *slow[SLOW_PEERS];
	struct buffer *sum, *region, far;
	struct node *node, *healthy;

	for (int i = 0; i < SLOW_PEERS; i++)
		slow[i] = peer_fork(be_slow, NULL);
	node = NODE(.caps = FI_ATOMIC);
	sum = buffer_new(node, 16);
	for (int i = 0; i < SLOW_PEERS; i++) {
		fill_up(slow[i], node, &far);
		for (int j = 0; j < EACH; j++)
			FETCH_ADD(node, sum, &far, .context = CONTEXT(1));
	}
	healthy = node_add_client(node, &node->setup);
	region = buffer_exposed(healthy, 8, ACCESS_ALL);
	FETCH_ADD(node, sum, region);
	expect_done(node->tx_cq, sum);
	for (int i = 0; i < SLOW_PEERS; i++)
		peer_resume(slow[i]);
	expect_many(node->tx_cq, (size_t)SLOW_PEERS * EACH);
	for (int i = 0; i < SLOW_PEERS; i++)
		peer_sync(slow[i]);
}
