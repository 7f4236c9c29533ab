/* A rank that is computing takes in a burst from many peers, within its locked-memory limit. */
#include "crowd.h"
#include "support.h"

enum { SENDERS = 256, EACH = 8, SIZE = 1024 };

static void be_senders(struct peer *parent, void *arg)
{
	static struct node *nodes[SENDERS];
	struct address address;

	peer_get(parent, &address, sizeof(address));
	for (size_t i = 0; i < SENDERS; i++) {
		nodes[i] = crowd_add(i ? nodes[0] : NULL, 0);
		node_dial(nodes[i], &address);
	}
	for (size_t i = 0; i < SENDERS; i++)
		for (size_t n = 0; n < EACH; n++)
			post_tsend(nodes[i], buffer_filled(nodes[i], SIZE, i * EACH + n), i);
	for (size_t i = 0; i < SENDERS; i++)
		expect_many(nodes[i]->tx_cq, EACH);
	peer_sync(parent);
	peer_sync(parent);
}

static void take_a_burst(size_t limit)
{
	struct peer *child = peer_fork(be_senders, NULL);
	struct address address;
	struct buffer *in;
	struct node *node;

	limit_pinning(limit);
	node = NODE();
	in = buffer_new(node, SIZE);
	address = node_address(node);
	node->paused = true;
	peer_put(child, &address, sizeof(address));
	peer_sync(child);
	node->paused = false;
	for (size_t i = 0; i < (size_t)SENDERS * EACH; i++) {
		post_trecv(node, in, i / EACH);
		expect_done(node->rx_cq, in);
		CHECK_PATTERN(in->data, SIZE, i);
	}
	peer_sync(child);
}

TEST(every_send_of_a_burst_completes_under_8_mebibytes, .env = "FI_WEFT_SHM=no FI_WEFT_MLX5=yes")
{
	ON_CARD("");
	take_a_burst(8 * MIB);
}

TEST(a_burst_completes_on_the_portable_path_too, .env = "FI_WEFT_SHM=no FI_WEFT_MLX5=no")
{
	ON_CARD("");
	take_a_burst(8 * MIB);
}

/* Sends more than there are buffers to a node that doesn't poll. Returns what that has pinned. */
static size_t flood(struct node *node)
{
	struct node *sender = NODE();
	size_t before;

	node_connect(sender, node);
	transfer(sender, node, 8);
	before = node_stats(node).pinned_bytes;
	node->paused = true;
	for (size_t i = 0; i < 200; i++)
		send_pattern(sender, 8, i);
	node->paused = false;
	for (size_t i = 0; i < 200; i++)
		recv_pattern(node, 8, i);
	return node_stats(node).pinned_bytes - before;
}

TEST(buffers_leave_half_of_the_limit_to_others, .env = "FI_WEFT_SHM=no FI_WEFT_RX_BUFFERS=40")
{
	struct node *node;

	ON_CARD("");
	limit_pinning(8 * MIB);
	node = NODE();
	CHECK_EQ(flood(node), 0); /* one sender alone gets no more */
	CHECK(flood(node));
	/* Take most of the half, as an application would. */
	buffer_exposed(node, 4 * MIB - pinned_now(), ACCESS_LOCAL);
	CHECK_EQ(flood(node), 0);
}
