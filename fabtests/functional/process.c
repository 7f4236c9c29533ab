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
