/* Endpoints in separate processes. */
#include "support.h"

static void echo_once(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	peer_connect(parent, node);
	recv_pattern(node, 100, 1);
	send_pattern(node, 200, 2);
	peer_sync(parent);
}

TEST(two_processes_exchange_messages, .kinds = RELIABLE)
{
	struct peer *child = peer_fork(echo_once, NULL);
	struct node *node = NODE();

	peer_connect(child, node);
	send_pattern(node, 100, 1);
	recv_pattern(node, 200, 2);
	peer_sync(child);
}

/* libfabric report 9792. */
TEST(child_forked_after_transfers_opens_its_own_endpoint, .kinds = RELIABLE)
{
	struct pair pair = PAIR();
	struct peer *child;
	struct node *node;

#ifdef __SANITIZE_THREAD__
	test_skip("ThreadSanitizer lets no child of a threaded process start a thread");
#endif
	transfer(pair.a, pair.b, 8);
	transfer(pair.a, pair.b, 256 * KIB);
	child = peer_fork(echo_once, NULL);
	node = NODE();
	peer_connect(child, node);
	send_pattern(node, 100, 1);
	recv_pattern(node, 200, 2);
	transfer(pair.b, pair.a, 256 * KIB);
	peer_sync(child);
	peer_join(child);
	transfer(pair.a, pair.b, 256 * KIB);
}

/* Soft-RoCE then refuses to start the requests that it has queued; hardware carries on. */
static void send_with_other_credentials(size_t count)
{
	struct pair pair = PAIR();
	struct buffer *out = buffer_new(pair.a, count * ONE_PIECE);

	transfer(pair.a, pair.b, 8);
	for (size_t i = 0; i < count; i++)
		post_recv(pair.b, buffer_new(pair.b, ONE_PIECE));
	drop_privileges();
	for (size_t i = 0; i < count; i++)
		SEND(pair.a, out, SLOT(i, ONE_PIECE), .flags = i < count - 1 ? FI_MORE : 0);
	for (size_t i = 0; i < count; i++)
		CHECK_EQ(next_entry(pair.a->tx_cq).context, i + 1);
	expect_quiet(pair.a->tx_cq);
}

TEST(send_ends_once_after_credentials_change, .kinds = CONNECTED)
{
	send_with_other_credentials(1);
}

TEST(chain_ends_once_after_credentials_change, .kinds = CONNECTED)
{
	send_with_other_credentials(3);
}
