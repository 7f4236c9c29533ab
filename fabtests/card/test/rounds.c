/* One endpoint exchanges messages with more peers than its locked-memory limit has room for. */
#include <malloc.h>

#include "crowd.h"
#include "support.h"

enum { PEERS = 600, ROUNDS = 2 };

static void be_a_crowd(struct peer *parent, void *arg)
{
	static struct node *nodes[PEERS];

	for (size_t i = 0; i < PEERS; i++) {
		nodes[i] = crowd_add(i ? nodes[0] : NULL, 0);
		peer_connect(parent, nodes[i]);
	}
	for (size_t n = 0; n < (size_t)ROUNDS * PEERS; n++) {
		recv_pattern(nodes[n % PEERS], 8, n);
		send_pattern(nodes[n % PEERS], 8, n);
	}
	peer_sync(parent);
}

/* Returns by how much the heap grew while the second half of the peers had their first turn. */
static size_t go_round(size_t limit, struct fi_weft_stats *stats)
{
	struct peer *child = peer_fork(be_a_crowd, NULL);
	size_t before = 0, grown = 0;
	struct buffer *buffer;
	struct node *node;

	limit_pinning(limit);
	node = NODE();
	buffer = buffer_new(node, 8);
	for (size_t i = 0; i < PEERS; i++)
		peer_connect(child, node);
	for (size_t n = 0; n < (size_t)ROUNDS * PEERS; n++) {
		node->peer = n % PEERS;
		pattern_fill(buffer->data, 8, n);
		post_send(node, buffer);
		expect_done(node->tx_cq, buffer);
		memset(buffer->data, 0, 8);
		post_recv(node, buffer);
		expect_done(node->rx_cq, buffer);
		CHECK_PATTERN(buffer->data, 8, n);
		if (n == PEERS / 2)
			before = mallinfo2().uordblks;
		if (n == PEERS - 1 && mallinfo2().uordblks > before)
			grown = mallinfo2().uordblks - before;
	}
	*stats = node_stats(node);
	CHECK_EQ(stats->errors, 0);
	CHECK_LE(PEERS, stats->idle_closes);
	peer_sync(child);
	return grown;
}

TEST(default_bound_fits_8_mebibytes_and_idle_peers_keep_little, .env = "FI_WEFT_SHM=no",
     .seconds = 300)
{
	struct fi_weft_stats stats;

	ON_CARD("");
	CHECK_LE(go_round(8 * MIB, &stats), PEERS / 2 * 512);
	CHECK_LE(stats.peak_connections, PEERS / 2);
}

TEST(connections_are_closed_when_memory_runs_out_before_the_bound,
     .env = "FI_WEFT_SHM=no FI_WEFT_MAX_CONNECTIONS=10000", .seconds = 300)
{
	struct fi_weft_stats stats;

	ON_CARD("");
	go_round(5 * MIB, &stats);
}

enum { FEW_PEERS = 200 };

static void be_a_small_crowd(struct peer *parent, void *arg)
{
	static struct node *nodes[FEW_PEERS];

	for (size_t i = 0; i < FEW_PEERS; i++) {
		nodes[i] = crowd_add(i ? nodes[0] : NULL, 0);
		peer_connect(parent, nodes[i]);
	}
	for (size_t n = 0; n < (size_t)ROUNDS * FEW_PEERS; n++)
		recv_pattern(nodes[n % FEW_PEERS], 8, n);
	peer_sync(parent);
}

static void send_round(struct node *node, struct buffer *buffer, size_t round)
{
	for (node->peer = 0; node->peer < FEW_PEERS; node->peer++) {
		pattern_fill(buffer->data, 8, round * FEW_PEERS + node->peer);
		post_send(node, buffer);
		expect_done(node->tx_cq, buffer);
	}
}

TEST(idle_connections_make_room_for_a_region, .env = "FI_WEFT_SHM=no")
{
	static char memory[8 * MIB];
	struct buffer *buffer;
	struct peer *child;
	struct node *node;
	struct fid_mr *mr;
	size_t len;

	ON_CARD("");
	child = peer_fork(be_a_small_crowd, NULL);
	limit_pinning(sizeof(memory));
	node = NODE();
	buffer = buffer_new(node, 8);
	for (size_t i = 0; i < FEW_PEERS; i++)
		peer_connect(child, node);
	send_round(node, buffer, 0);

	/* One that could never fit costs no connection. */
	CHECK_EQ(fi_mr_reg(node->domain, memory, sizeof(memory), FI_RECV, 0, 0, 0, &mr, NULL),
		 -FI_ENOMEM);
	CHECK_EQ(node_stats(node).connections, FEW_PEERS);

	len = sizeof(memory) - pinned_now() + 512 * KIB;
	CHECK_OK(fi_mr_reg(node->domain, memory, len, FI_RECV, 0, 0, 0, &mr, NULL));
	send_round(node, buffer, 1);
	CHECK_EQ(node_stats(node).errors, 0);
	CHECK_OK(fi_close(&mr->fid));
	peer_sync(child);
}

static void be_an_idle_crowd(struct peer *parent, void *arg)
{
	struct node *first = crowd_add(NULL, 0);

	peer_connect(parent, first);
	for (size_t i = 1; i < FEW_PEERS; i++)
		peer_connect(parent, crowd_add(first, 0));
	peer_sync(parent);
}

static void answer_once(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	peer_connect(parent, node);
	recv_pattern(node, 8, 1);
	send_pattern(node, 8, 2);
	peer_sync(parent);
}

TEST(requests_to_a_stopped_crowd_leave_memory_for_a_peer_that_runs, .env = "FI_WEFT_SHM=no")
{
	struct peer *crowd, *running;
	struct node *node;

	ON_CARD("");
	crowd = peer_fork(be_an_idle_crowd, NULL);
	running = peer_fork(answer_once, NULL);
	limit_pinning(4 * MIB + 512 * KIB);
	node = NODE(.tx_flags = FI_DELIVERY_COMPLETE);
	for (size_t i = 0; i < FEW_PEERS; i++)
		peer_connect(crowd, node);
	peer_suspend(crowd);
	for (node->peer = 0; node->peer < FEW_PEERS; node->peer++)
		post_send(node, buffer_filled(node, 8, node->peer));

	peer_connect(running, node);
	send_pattern(node, 8, 1);
	recv_pattern(node, 8, 2);
	peer_sync(running);
	CHECK_LE(node_stats(node).peak_connections, FEW_PEERS * 3 / 4);

	peer_resume(crowd);
	expect_many(node->tx_cq, FEW_PEERS);
	CHECK_EQ(node_stats(node).errors, 0);
	peer_sync(crowd);
}
