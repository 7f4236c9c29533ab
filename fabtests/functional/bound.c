/* An RDM endpoint keeps a bounded set of connections, and the application sees nothing of that. */
#include <rdma/fi_tagged.h>

#include "support.h"

#define BOUND_OF_1 "FI_WEFT_MAX_CONNECTIONS=1"
#define BOUND_OF_2 "FI_WEFT_MAX_CONNECTIONS=2"

enum { SPOKES = 6 };

/* The hub knows spoke i as address i. */
struct star {
	struct node *hub, *spokes[SPOKES];
};

static struct star star_open(const struct setup *setup)
{
	struct star star = { .hub = node_open(setup) };

	for (size_t i = 0; i < SPOKES; i++)
		star.spokes[i] = node_add_client(star.hub, setup);
	return star;
}

#define STAR(...) star_open(&(struct setup){ __VA_ARGS__ })

static void visit(struct star *star, size_t spoke, size_t len)
{
	star->hub->peer = spoke;
	transfer(star->hub, star->spokes[spoke], len);
}

static uint64_t pairs(struct node *node)
{
	return node_stats(node).connections;
}

TEST(more_peers_than_the_bound_are_all_reached, .kinds = RDM, .over = VERBS, .env = BOUND_OF_2)
{
	static const size_t sizes[] = { 8, SEVERAL_PIECES, RENDEZVOUS };
	struct star star = STAR();

	for (size_t round = 0; round < COUNT_OF(sizes); round++) {
		for (size_t i = 0; i < SPOKES; i++) {
			visit(&star, i, sizes[round]);
			transfer(star.spokes[i], star.hub, sizes[round]);
		}
	}
	WAIT_UNTIL(pairs(star.hub) <= 2);
	CHECK_LE(SPOKES - 2, node_stats(star.hub).idle_closes);
	CHECK_EQ(node_stats(star.hub).errors, 0);
}

TEST(longest_idle_connection_is_the_one_closed, .kinds = RDM, .over = VERBS,
     .env = "FI_WEFT_MAX_CONNECTIONS=3")
{
	struct star star = STAR();

	for (size_t i = 0; i < 3; i++)
		visit(&star, i, 8);
	transfer(star.spokes[0], star.hub, 8);
	visit(&star, 3, 8);
	WAIT_UNTIL(pairs(star.hub) == 3 && node_stats(star.spokes[1]).idle_closes);
	CHECK(pairs(star.spokes[0]) && pairs(star.spokes[2]) && pairs(star.spokes[3]));
}

TEST(streams_to_and_from_many_peers_keep_their_order, .kinds = RDM, .over = VERBS,
     .env = BOUND_OF_1)
{
	enum { COUNT = 40, LEN = 64 };
	struct star star = STAR(.order = FI_ORDER_SAS);

	for (size_t n = 0; n < COUNT; n++) {
		for (size_t i = 0; i < SPOKES; i++) {
			star.hub->peer = i;
			post_send(star.hub, buffer_filled(star.hub, LEN, n));
			post_tsend(star.spokes[i], buffer_filled(star.spokes[i], LEN, n), i);
			progress_all();
		}
	}
	for (size_t i = 0; i < SPOKES; i++) {
		struct buffer *in = buffer_new(star.hub, LEN);

		for (size_t n = 0; n < COUNT; n++) {
			recv_pattern(star.spokes[i], LEN, n);
			post_trecv(star.hub, in, i);
			expect_done(star.hub->rx_cq, in);
			CHECK_PATTERN(in->data, LEN, n);
		}
		expect_many(star.spokes[i]->tx_cq, COUNT);
	}
	expect_many(star.hub->tx_cq, (size_t)SPOKES * COUNT);
	WAIT_UNTIL(pairs(star.hub) <= 1);
}

TEST(rendezvous_outlives_its_connection, .kinds = RDM, .over = VERBS, .env = BOUND_OF_1)
{
	struct star star = STAR();
	struct node *hub = star.hub, *spoke = star.spokes[0];
	struct buffer *there = buffer_new(spoke, RENDEZVOUS), *back = buffer_new(hub, RENDEZVOUS);

	hub->peer = 0;
	post_tsend(hub, buffer_filled(hub, RENDEZVOUS, 1), 1);
	post_tsend(spoke, buffer_filled(spoke, RENDEZVOUS, 2), 2);
	await_unexpected(spoke, 1);
	await_unexpected(hub, 2);
	visit(&star, 1, 8);
	WAIT_UNTIL(node_stats(spoke).idle_closes);

	post_trecv(spoke, there, 1);
	post_trecv(hub, back, 2);
	expect_done(spoke->rx_cq, there);
	expect_done(hub->rx_cq, back);
	next_done(hub->tx_cq);
	next_done(spoke->tx_cq);
	CHECK_PATTERN(there->data, RENDEZVOUS, 1);
	CHECK_PATTERN(back->data, RENDEZVOUS, 2);
}

TEST(connection_with_a_lent_key_stays_until_it_is_revoked, .kinds = RDM, .over = VERBS,
     .env = BOUND_OF_1)
{
	/* First the end that is over its bound lends, and then the other. */
	for (int turn = 0; turn < 2; turn++) {
		struct star star = STAR(.caps = FI_RMA);
		struct node *lender = turn ? star.spokes[0] : star.hub;
		struct node *borrower = turn ? star.hub : star.spokes[0];
		struct buffer *lent = buffer_exposed(lender, 64, ACCESS_ALL), window = *lent;
		struct fi_weft_loan loan = { lent->mr, lent->data, 64, FI_REMOTE_WRITE, 0, lent };
		struct fi_weft_key_ops *keys;

		if (fi_open_ops(&lender->ep->fid, FI_WEFT_KEY_OPS, 0, (void **)&keys, NULL))
			test_skip("the device has no memory windows");
		POST(keys->lend(lender->ep, &loan, &window.key, FI_COMPLETION));
		expect_done(lender->tx_cq, lent);
		for (size_t i = 1; i < SPOKES; i++)
			visit(&star, i, 8);
		WAIT_UNTIL(node_stats(star.hub).idle_closes >= SPOKES - 2);

		star.hub->peer = 0;
		post_write(borrower, buffer_filled(borrower, 64, 3), &window);
		next_done(borrower->tx_cq);
		CHECK_PATTERN(lent->data, 64, 3);
		CHECK_EQ(node_stats(star.spokes[0]).idle_closes, 0);

		POST(keys->revoke(lender->ep, window.key, lent, FI_COMPLETION));
		expect_done(lender->tx_cq, lent);
		WAIT_UNTIL(pairs(star.hub) <= 1);
		nodes_close_all();
	}
}

static void receive_two(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	peer_connect(parent, node);
	recv_pattern(node, 8, 1);
	peer_sync(parent);
	recv_pattern(node, 8, 2);
	peer_sync(parent);
}

TEST(connection_to_a_stopped_peer_stays_and_works, .kinds = RDM, .over = VERBS, .env = BOUND_OF_1)
{
	struct peer *child = peer_fork(receive_two, NULL);
	struct star star = STAR();
	fi_addr_t stopped = peer_connect(child, star.hub);

	send_pattern(star.hub, 8, 1);
	peer_sync(child);
	peer_suspend(child);
	for (size_t i = 0; i < SPOKES; i++)
		visit(&star, i, 8);
	WAIT_UNTIL(node_stats(star.hub).idle_closes >= SPOKES - 1);
	star.hub->peer = stopped;
	send_pattern(star.hub, 8, 2);
	CHECK_EQ(pairs(star.hub), 2);
	peer_resume(child);
	WAIT_UNTIL(pairs(star.hub) == 1);
	peer_sync(child);
}

TEST(peers_that_make_no_calls_close_and_connect_all_the_same, .kinds = RDM, .over = VERBS,
     .env = BOUND_OF_1)
{
	struct star star = STAR(.progress = FI_PROGRESS_MANUAL);

	for (size_t i = 0; i < SPOKES; i++)
		star.spokes[i]->paused = true;
	for (size_t round = 0; round < 2; round++) {
		for (star.hub->peer = 0; star.hub->peer < SPOKES; star.hub->peer++)
			send_pattern(star.hub, 8, round);
		WAIT_UNTIL(pairs(star.hub) <= 1);
	}
	for (size_t i = 0; i < SPOKES; i++) {
		star.spokes[i]->paused = false;
		recv_pattern(star.spokes[i], 8, 0);
		recv_pattern(star.spokes[i], 8, 1);
	}
}

TEST(removing_an_address_closes_its_connection_once_idle, .kinds = RDM)
{
	struct pair pair = PAIR();
	struct address address = node_address(pair.a);
	struct buffer *in = buffer_new(pair.a, RENDEZVOUS);

	transfer(pair.a, pair.b, 8);
	post_send(pair.b, buffer_filled(pair.b, RENDEZVOUS, 1));
	CHECK_OK(fi_av_remove(pair.b->av, &pair.b->peer, 1, 0));
	post_recv(pair.a, in);
	expect_done(pair.a->rx_cq, in);
	next_done(pair.b->tx_cq);
	CHECK_PATTERN(in->data, in->len, 1);
	WAIT_UNTIL(node_stats(pair.a).idle_closes && node_stats(pair.b).idle_closes);
	CHECK_EQ(pairs(pair.a) + pairs(pair.b), 0);

	/* A server need never have sent to the client that it removes. */
	transfer(pair.a, pair.b, 8);
	node_dial(pair.b, &address);
	CHECK_OK(fi_av_remove(pair.b->av, &pair.b->peer, 1, 0));
	WAIT_UNTIL(node_stats(pair.a).idle_closes == 2);
	transfer(pair.a, pair.b, 8);
}
