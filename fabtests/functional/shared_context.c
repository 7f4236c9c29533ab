/* Shared receive and transmit contexts. */
#include "support.h"

enum { MEMBERS = 3, SIZE = 64 };

/* Endpoints on shared contexts, each with its own CQs and its own client. */
struct group {
	struct node *members[MEMBERS], *clients[MEMBERS];
};

static struct group group_open(struct setup setup)
{
	struct group group;

	for (size_t i = 0; i < MEMBERS; i++) {
		group.members[i] = node_open(&setup);
		group.clients[i] =
			node_add_client(group.members[i], &(struct setup){ .caps = setup.caps });
		setup.beside = group.members[0];
	}
	return group;
}

#define GROUP(...) TRACED(group_open((struct setup){ __VA_ARGS__ }))

TEST(completions_reach_the_endpoint_that_received, .kinds = EVERY_KIND)
{
	enum { COUNT = 30 };
	struct group group = GROUP(.shared_rx = true, .counters = true);
	struct buffer *in = buffer_new(group.members[0], (size_t)COUNT * SIZE);

	for (size_t i = 0; i < COUNT; i++)
		RECV(group.members[0], in, SLOT(i, SIZE), .flags = i < COUNT - 1 ? FI_MORE : 0);
	for (size_t i = 0; i < COUNT; i++) {
		send_pattern(group.clients[i % MEMBERS], SIZE, i);
		expect_done(group.members[i % MEMBERS]->rx_cq, CONTEXT(i + 1));
		CHECK_PATTERN(in->data + i * SIZE, SIZE, i);
	}
	for (size_t i = 0; i < MEMBERS; i++) {
		CHECK_EQ(fi_cntr_read(group.members[i]->rx_cntr), COUNT / MEMBERS);
		transfer(group.members[i], group.clients[i], SIZE);
	}
}

TEST(shared_context_takes_every_size, .kinds = EVERY_KIND)
{
	struct group group = GROUP(.shared_rx = true, .shared_tx = true);
	size_t turn = 0;

	for (const size_t *len = telling_sizes(group.members[0]); *len; len++) {
		turn = (turn + 1) % MEMBERS;
		transfer(group.clients[turn], group.members[turn], *len);
		transfer(group.members[turn], group.clients[turn], *len);
	}
}

TEST(tags_match_across_the_endpoints, .kinds = MATCHING)
{
	struct group group = GROUP(.shared_rx = true);
	struct node *first = group.members[0];

	for (size_t len = 10; len < MIB; len *= 200) {
		struct buffer *early = buffer_new(first, len), *late = buffer_new(first, len);

		post_trecv(first, early, 1);
		post_tsend(group.clients[1], buffer_filled(group.clients[1], len, 2), 2);
		post_tsend(group.clients[2], buffer_filled(group.clients[2], len, 1), 1);
		expect_done(group.members[2]->rx_cq, early);
		expect_quiet(group.members[1]->rx_cq);
		post_trecv(first, late, 2);
		expect_done(group.members[1]->rx_cq, late);
		CHECK_PATTERN(early->data, len, 1);
		CHECK_PATTERN(late->data, len, 2);
	}
}

TEST(buffers_outlive_an_endpoint_that_closes, .kinds = EVERY_KIND)
{
	struct group group = GROUP(.shared_rx = true);
	struct buffer *in = buffer_new(group.members[0], (size_t)4 * SIZE);

	transfer(group.clients[1], group.members[1], SIZE);
	for (size_t i = 0; i < 4; i++)
		RECV(group.members[0], in, SLOT(i, SIZE));
	node_close(group.members[1]);
	node_close(group.clients[2]);
	progress_for(0.1);
	for (size_t i = 0; i < 4; i++) {
		send_pattern(group.clients[0], SIZE, i);
		expect_done(group.members[0]->rx_cq, CONTEXT(i + 1));
	}
	expect_quiet(group.members[2]->rx_cq);
	CHECK_ERR(fi_close(&group.members[0]->srx->fid), FI_EBUSY);
}

TEST(closing_endpoint_loses_no_shared_buffer_to_its_traffic, .kinds = RDM, .over = VERBS)
{
	struct group group = GROUP(.shared_rx = true);
	struct node *first = group.members[0], *client = group.clients[1];
	struct buffer *taken = buffer_new(first, 4 * MIB), *spare = buffer_new(first, SIZE);
	struct buffer *out = buffer_new(client, SIZE);

	transfer(client, group.members[1], SIZE);
	for (size_t i = 0; i < MEMBERS; i++)
		group.members[i]->paused = true;
	post_trecv(first, spare, 2);
	post_tsend(client, buffer_new(client, taken->len), 1);
	post_tsend(client, out, 3);
	expect_done(client->tx_cq, out);
	fi_cq_read(first->rx_cq, NULL, 0);
	/* When the endpoint closes, one receive is being filled and one message has come. */
	post_tsend(client, out, 2);
	expect_done(client->tx_cq, out);
	post_trecv(first, taken, 1);
	node_close(group.members[1]);
	first->paused = false;
	expect_error(first->rx_cq, taken, FI_ECANCELED);
	post_tsend(group.clients[0], buffer_filled(group.clients[0], SIZE, 7), 2);
	expect_done(first->rx_cq, spare);
	CHECK_PATTERN(spare->data, SIZE, 7);
}

TEST(one_failed_connection_leaves_the_others_working, .kinds = RELIABLE)
{
	struct group group = GROUP(.caps = FI_RMA, .shared_rx = true, .shared_tx = true);
	struct buffer *forbidden = buffer_exposed(group.clients[1], 8, ACCESS_LOCAL);
	struct buffer *local = buffer_new(group.members[1], 8);

	post_write(group.members[1], local, forbidden);
	expect_error(group.members[1]->tx_cq, local, device_denial());
	stream(group.clients[0], group.members[0], 100, SIZE);
	stream(group.members[2], group.clients[2], 100, SIZE);
}

TEST(full_srq_returns_eagain_and_recovers, .kinds = PLAIN | DGRAM, .not_on_iwarp = PLAIN)
{
	struct group group = GROUP(.shared_rx = true, .rx_size = 16);
	struct node *node = group.members[0];
	struct buffer *in = buffer_new(node, SIZE);
	size_t accepted = 0;
	ssize_t ret;

	while (!(ret = try_recv(node, in, OP(.flags = FI_MORE))))
		CHECK_LE(++accepted, 100000);
	CHECK_ERR(ret, FI_EAGAIN);
	CHECK_GE(accepted, 16);
	CHECK_ERR(fi_cancel(&node->srx->fid, in), FI_EBUSY);
	send_pattern(group.clients[1], SIZE, 1);
	expect_done(group.members[1]->rx_cq, in);
	CHECK_OK(try_recv(node, in, OP()));
}

TEST(receive_on_a_shared_context_can_be_cancelled, .kinds = MATCHING)
{
	struct node *node = NODE(.shared_rx = true);
	struct node *client = node_add_client(node, &(struct setup){ 0 });
	struct buffer *in = buffer_new(node, SIZE);

	post_recv(node, in);
	CHECK_OK(fi_cancel(&node->srx->fid, in));
	expect_error(node->rx_cq, in, FI_ECANCELED);
	transfer(client, node, SIZE);
}

TEST(receives_can_be_posted_before_any_endpoint_is_bound, .kinds = EVERY_KIND)
{
	struct node *node = NODE(.shared_rx = true, .no_endpoint = true);
	struct buffer *in = buffer_new(node, SIZE);

	post_recv(node, in);
	if (node_is(node, UNCONNECTED))
		node_open_ep(node, node->info);
	send_pattern(node_add_client(node, &(struct setup){ 0 }), SIZE, 1);
	expect_done(node->rx_cq, in);
	CHECK_PATTERN(in->data, SIZE, 1);
}

TEST(shared_transmit_context_completes_to_each_endpoint, .kinds = EVERY_KIND)
{
	enum { COUNT = 10 * MEMBERS };
	struct group group = GROUP(.shared_tx = true);

	for (size_t i = 0; i < COUNT; i++) {
		struct node *client = group.clients[i % MEMBERS],
			    *member = group.members[i % MEMBERS];

		post_recv(client, buffer_new(client, SIZE));
		SEND(member, buffer_filled(member, SIZE, i), .context = CONTEXT(i + 1));
	}
	for (size_t i = 0; i < COUNT; i++) {
		struct buffer *in = next_done(group.clients[i % MEMBERS]->rx_cq).context;

		CHECK_PATTERN(in->data, SIZE, i);
		expect_done(group.members[i % MEMBERS]->tx_cq, CONTEXT(i + 1));
	}
}

enum { POSTERS = 4, PER_POSTER = 150, TOTAL = POSTERS * PER_POSTER };

struct poster {
	struct node *node;
	struct buffer *in;
	size_t first;
};

static void post_share(void *arg)
{
	const struct poster *poster = arg;

	for (size_t i = poster->first; i < poster->first + PER_POSTER; i++)
		RECV(poster->node, poster->in, SLOT(i, 8), .flags = i % 5 == 4 ? 0 : FI_MORE);
}

static void send_share(void *arg)
{
	struct node *client = arg;

	for (size_t i = 0; i < TOTAL / MEMBERS; i++) {
		struct waiter waiter = { 0 };

		while (fi_inject(client->ep, "payload", 8, client->peer) == -FI_EAGAIN) {
			fi_cq_read(client->tx_cq, NULL, 0);
			waiter_step(&waiter, "room to inject");
		}
	}
}

static bool take_from_any(const struct group *group, struct entry *entry)
{
	for (size_t i = 0; i < MEMBERS; i++)
		if (cq_take(group->members[i]->rx_cq, entry))
			return true;
	return false;
}

/* libfabric report 9572. */
TEST(four_threads_post_while_peers_send, .kinds = RELIABLE, .threading = FI_THREAD_SAFE)
{
	struct group group = GROUP(.shared_rx = true, .rx_size = 64);
	struct buffer *in = buffer_new(group.members[0], (size_t)TOTAL * 8);
	pthread_t threads[POSTERS + MEMBERS];
	struct poster posters[POSTERS];
	bool seen[TOTAL] = { false };

	for (size_t i = 0; i < POSTERS; i++) {
		posters[i] = (struct poster){ group.members[0], in, i * PER_POSTER };
		threads[i] = thread_start(post_share, &posters[i]);
	}
	for (size_t i = 0; i < MEMBERS; i++)
		threads[POSTERS + i] = thread_start(send_share, group.clients[i]);
	for (size_t i = 0; i < TOTAL; i++) {
		struct entry entry;
		size_t slot;

		WAIT_UNTIL(take_from_any(&group, &entry));
		slot = CONTEXT_NUMBER(entry.context) - 1;
		CHECK(!entry.err && slot < TOTAL && !seen[slot]);
		CHECK(!strcmp(view(in->data + slot * 8), "payload"));
		seen[slot] = true;
	}
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		thread_join(threads[i]);
}
