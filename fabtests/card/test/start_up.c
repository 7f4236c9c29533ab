/* Connecting on InfiniBand: how many paths are asked for, and what lost messages cost. */
#include "crowd.h"
#include "support.h"

enum { HOSTS = 3, RANKS = 9 };

static void be_a_rank(struct peer *parent, void *arg)
{
	size_t rank = (size_t)arg;
	struct address all[RANKS];
	struct node *node;

	move_to_host(rank % HOSTS);
	node = NODE();
	all[rank] = node_address(node);
	peer_put(parent, &all[rank], sizeof(*all));
	peer_get(parent, all, sizeof(all));
	for (size_t i = 1; i < RANKS; i++) {
		node_dial(node, &all[(rank + i) % RANKS]);
		post_send(node, buffer_filled(node, 8, 1));
	}
	for (size_t i = 1; i < RANKS; i++)
		recv_pattern(node, 8, 1);
	expect_many(node->tx_cq, RANKS - 1);
	peer_sync(parent);
	peer_sync(parent);
}

TEST(ranks_that_all_connect_at_once_ask_one_path_for_each_host,
     .env = ON_DEVICE "FI_WEFT_RX_BUFFERS=16 FI_WEFT_PEER_TIMEOUT=60")
{
	struct peer *ranks[RANKS];
	struct address all[RANKS];

	ON_CARD("--hosts 3 --lose 10 --resend-ms 200");
	for (size_t i = 0; i < RANKS; i++)
		ranks[i] = peer_fork(be_a_rank, (void *)i);
	for (size_t i = 0; i < RANKS; i++)
		peer_get(ranks[i], &all[i], sizeof(*all));
	for (size_t i = 0; i < RANKS; i++)
		peer_put(ranks[i], all, sizeof(all));
	for (size_t i = 0; i < RANKS; i++)
		peer_sync(ranks[i]);
	CHECK_GE(card_count("path_queries"), HOSTS);
	CHECK_LE(card_count("path_queries"), RANKS * HOSTS);
	for (size_t i = 0; i < RANKS; i++)
		peer_sync(ranks[i]);
}

/* Connects to a new node, and sends it a message. */
static void meet_another(struct node *node)
{
	struct node *other = NODE(.beside = node);

	node_connect(node, other);
	transfer(node, other, 8);
}

TEST(the_endpoints_of_a_domain_share_its_paths, .env = ON_DEVICE "FI_WEFT_RX_BUFFERS=16")
{
	struct node *node;

	ON_CARD("");
	node = NODE();
	meet_another(node);
	meet_another(node);
	meet_another(NODE(.beside = node));
	CHECK_EQ(card_count("path_queries"), 1);
}

TEST(a_path_that_has_gone_silent_is_asked_for_again, .env = ON_DEVICE "FI_WEFT_PEER_TIMEOUT=6")
{
	static const enum kind kinds[] = { RDM, DGRAM };

	ON_CARD("");
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		struct node *node;

		test_kind = kinds[i];
		node = NODE();
		meet_another(node);
		card_control("--reroute 192.0.2.1");
		meet_another(node);
		CHECK_EQ(card_count("path_queries"), 2 * (i + 1));
		CHECK_EQ(node_stats(node).errors, 0);
		nodes_close_all();
	}
}

TEST(paths_are_dropped_when_the_port_comes_back, .env = ON_DEVICE "FI_WEFT_PEER_TIMEOUT=600")
{
	struct node *node;

	ON_CARD("");
	node = NODE();
	meet_another(node);
	card_control("--link-down 192.0.2.1");
	card_control("--reroute 192.0.2.1");
	card_control("--link-up 192.0.2.1");
	meet_another(node);
	CHECK_EQ(card_count("path_queries"), 2);
}

/* A wrong host would refuse too, but a late rank must not cost a query for each attempt. */
TEST(refusals_lead_to_one_more_query, .env = ON_DEVICE "FI_WEFT_PEER_TIMEOUT=3")
{
	struct address address;
	struct buffer *out;
	struct node *node;

	ON_CARD("");
	node = NODE();
	address = node_address(node);
	address.in.sin_port = htons(9);
	node_dial(node, &address);
	out = buffer_new(node, 8);
	post_send(node, out);
	expect_error(node->tx_cq, out, FI_ECONNREFUSED);
	CHECK_GE(card_count("connection_messages"), 6);
	CHECK_EQ(card_count("path_queries"), 2);
}

TEST(datagram_peers_are_asked_again_along_the_same_path, .env = ON_DEVICE "FI_WEFT_PEER_TIMEOUT=3")
{
	struct pair pair;

	ON_CARD("");
	test_kind = DGRAM;
	pair = PAIR();
	/* Each resolution is a request and its reply. */
	while (card_count("connection_messages") < 6) {
		transfer(pair.a, pair.b, 8);
		progress_for(0.2);
	}
	CHECK_EQ(card_count("path_queries"), 1);
}
