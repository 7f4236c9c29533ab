/* What iWARP would get wrong if it were taken for RoCE. Most of it holds on any device. */
#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

#include "support/rogue.h"

TESTS_ARE_OVER(VERBS);

TEST(the_accepting_end_can_send_before_the_other_has, .kinds = CONNECTED)
{
	struct pair pair = PAIR();

	pair.a->paused = true;
	if (test_kind == PLAIN)
		post_recv(pair.a, buffer_new(pair.a, 8));
	send_pattern(pair.b, 8, 1);
	pair.a->paused = false;
	if (test_kind == PLAIN)
		CHECK_PATTERN(((struct buffer *)next_done(pair.a->rx_cq).context)->data, 8, 1);
	else
		recv_pattern(pair.a, 8, 1);
}

TEST(two_hundred_sends_to_a_busy_receiver_each_end_once, .kinds = RELIABLE)
{
	enum { COUNT = 200, LEN = 100 };
	struct pair pair = PAIR();
	struct buffer *out = buffer_new(pair.a, (size_t)COUNT * LEN);
	struct outcomes outcomes = { 0 };

	transfer(pair.a, pair.b, 8);
	pair.b->paused = true;
	for (size_t i = 0; i < COUNT; i++) {
		pattern_fill(out->data + i * LEN, LEN, i);
		outcomes_add(&outcomes,
			     RETRY(fi_send(pair.a->ep, out->data + i * LEN, LEN, out->desc,
					   pair.a->peer, NEXT_CONTEXT(&outcomes))));
	}
	progress_for(0.3);
	pair.b->paused = false;
	for (size_t i = 0; i < COUNT; i++)
		recv_pattern(pair.b, LEN, i);
	outcomes_await(&outcomes, pair.a->tx_cq);
	CHECK_EQ(outcomes.failed, 0);
}

/* Soft-iWARP completes a send before an earlier read. */
TEST(plain_completions_keep_the_order_of_posting, .kinds = PLAIN)
{
	static const size_t lens[] = { MIB, 8, 300 * KIB, 300 * KIB, 20 * KIB, 8, 8, MIB, 1 };
	struct pair pair = PAIR(.caps = FI_RMA);
	struct buffer *remote = buffer_exposed(pair.b, MIB, ACCESS_ALL);
	struct buffer *in[COUNT_OF(lens)], *out[COUNT_OF(lens)], *read[COUNT_OF(lens)];

	for (size_t i = 0; i < COUNT_OF(lens); i++)
		post_recv(pair.b, in[i] = buffer_new(pair.b, MIB));
	for (size_t i = 0; i < COUNT_OF(lens); i++) {
		post_read(pair.a, read[i] = buffer_new(pair.a, lens[i]), remote);
		post_send(pair.a, out[i] = buffer_filled(pair.a, lens[i], i));
	}
	for (size_t i = 0; i < COUNT_OF(lens); i++) {
		CHECK_EQ(expect_done(pair.b->rx_cq, in[i]).len, lens[i]);
		CHECK_PATTERN(in[i]->data, lens[i], i);
		expect_done(pair.a->tx_cq, read[i]);
		expect_done(pair.a->tx_cq, out[i]);
	}
}

/* Each adds the first word of `local` to that of `remote`, which is zero. */
typedef void post_replied(struct pair pair, struct buffer *local, struct buffer *remote);

static void post_add(struct pair pair, struct buffer *local, struct buffer *remote)
{
	POST(fetch_add(pair.a, local, (struct window){ remote->addr, remote->key }, local));
}

static void post_delivered_send(struct pair pair, struct buffer *local, struct buffer *remote)
{
	struct iovec iov = { local->data, local->len };
	struct fi_msg msg = { &iov, &local->desc, 1, pair.a->peer, .context = local };

	post_recv(pair.b, remote);
	POST(fi_sendmsg(pair.a->ep, &msg, FI_COMPLETION | FI_DELIVERY_COMPLETE));
}

static void follow_a_write(struct pair pair, post_replied *post)
{
	struct buffer *first = buffer_new(pair.a, 8), *second = buffer_filled(pair.a, 16, 1);
	struct buffer *remote = buffer_exposed(pair.b, second->len, ACCESS_ALL);

	shim_hold_sends(true);
	post_write(pair.a, first, remote);
	post(pair, second, remote);
	WAIT_UNTIL(*(volatile uint64_t *)view(remote->data));
	progress_for(0.2);
	shim_hold_sends(false);
	expect_done(pair.a->tx_cq, first);
	expect_done(pair.a->tx_cq, second);
}

/* A device may send its provider's reply before its own answer to an earlier read. */
TEST(a_plain_transmit_that_a_reply_ends_passes_no_earlier_one, .kinds = PLAIN)
{
	struct pair pair = PAIR(.caps = FI_RMA | FI_ATOMIC);

	/* The first on a connection may take a longer way than the rest. */
	for (int round = 0; round < 2; round++) {
		TRACED(follow_a_write(pair, post_add));
		TRACED(follow_a_write(pair, post_delivered_send));
	}
}

static void write_to_a_sink(uint64_t access)
{
	struct pair pair = PAIR(.caps = FI_RMA, .descriptors = true);
	struct buffer *sink = buffer_exposed(pair.a, 100 * KIB, access);
	struct buffer *source = buffer_exposed(pair.b, sink->len, ACCESS_ALL);
	struct buffer *local = buffer_new(pair.b, sink->len);

	pattern_fill(source->data, source->len, 1);
	post_read(pair.a, sink, source);
	expect_done(pair.a->tx_cq, sink);
	if (access & FI_REMOTE_READ) {
		post_read(pair.b, local, sink);
		expect_done(pair.b->tx_cq, local);
		CHECK_PATTERN(local->data, local->len, 1);
	}
	pattern_fill(local->data, local->len, 2);
	post_write(pair.b, local, sink);
	expect_error(pair.b->tx_cq, local, device_denial());
	CHECK_PATTERN(sink->data, sink->len, 1);
}

TEST(the_key_of_a_region_that_is_read_into_grants_no_writing, .kinds = RELIABLE)
{
	write_to_a_sink(FI_READ);
	write_to_a_sink(FI_READ | FI_REMOTE_READ);
}

/* Each read is followed by a fenced notice. */
TEST(both_ends_can_wait_on_fences_at_once, .kinds = MATCHING)
{
	enum { ROUNDS = 40 };
	struct pair pair = PAIR(.caps = FI_RMA | FI_RMA_EVENT);
	struct buffer *at_a = buffer_exposed(pair.a, 256 * KIB, ACCESS_ALL);
	struct buffer *at_b = buffer_exposed(pair.b, 256 * KIB, ACCESS_ALL);

	for (int i = 0; i < ROUNDS; i++) {
		post_read(pair.a, at_a, at_b);
		post_read(pair.b, at_b, at_a);
	}
	expect_many(pair.a->tx_cq, ROUNDS);
	expect_many(pair.b->tx_cq, ROUNDS);
}

TEST(a_chain_of_empty_accesses_leaves_the_connection_whole, .kinds = RELIABLE)
{
	enum { ROUNDS = 50 };
	struct pair pair = PAIR(.caps = FI_RMA);
	struct buffer *remote = buffer_exposed(pair.b, 64 * KIB, ACCESS_ALL);
	struct buffer *local = buffer_new(pair.a, remote->len);

	pattern_fill(remote->data, remote->len, 1);
	for (int i = 0; i < ROUNDS; i++) {
		post_read(pair.a, local, remote);
		POST(fi_read(pair.a->ep, local->data, 0, local->desc, pair.a->peer, remote->addr,
			     remote->key, local));
	}
	expect_many(pair.a->tx_cq, (size_t)2 * ROUNDS);
	CHECK_PATTERN(local->data, local->len, 1);
}

/* The kernel can't withdraw an iWARP request, and would hold the caller until it is answered. */
TEST(an_endpoint_closes_while_its_request_is_unanswered, .kinds = CONNECTED)
{
	struct node *server = NODE(), *client = NODE();
	struct address address = node_address(server);
	struct fi_info *request;

	node_dial(client, &address);
	request = expect_event(server, FI_CONNREQ).info;
	node_drop(client, &client->ep->fid);
	CHECK_OK(fi_reject(server->pep, request->handle, NULL, 0));
	fi_freeinfo(request);
	node_connect(client, server);
	transfer(client, server, 8);
}

TEST(a_port_that_tcp_has_is_named_in_the_log, .kinds = CONNECTED, .only_on_iwarp = true)
{
	struct node *node = NODE();
	struct address address = { .len = node->info->src_addrlen };
	int fd = socket(((struct sockaddr *)node->info->src_addr)->sa_family, SOCK_STREAM, 0);
	socklen_t len = (socklen_t)address.len;

	CHECK_EQ(bind(fd, node->info->src_addr, len), 0);
	CHECK_EQ(listen(fd, 1), 0);
	CHECK_EQ(getsockname(fd, &address.any, &len), 0);
	CHECK_OK(fi_passive_ep(node->fabric, node->info, &node->pep, NULL));
	node_own(node, &node->pep->fid);
	CHECK_OK(fi_setname(&node->pep->fid, &address.any, len));
	CHECK_OK(fi_pep_bind(node->pep, &node->eq->fid, 0));
	log_capture();
	CHECK_ERR(fi_listen(node->pep), FI_EADDRINUSE);
	CHECK_LOGGED("shares with TCP");
	close(fd);
}

TEST(a_first_packet_that_is_no_ready_drops_the_connection, .only_on_iwarp = true)
{
	struct pair sound = PAIR();
	struct bytes greeting = rogue_greeting();
	struct rogue *rogue = rogue_ask(sound.b, &greeting);

	log_capture();
	rogue_expect(rogue, RDMA_CM_EVENT_ESTABLISHED);
	rogue_send(rogue, (struct packet){ .type = EAGER });
	rogue_expect(rogue, RDMA_CM_EVENT_DISCONNECTED);
	CHECK_LOGGED("no READY");
	rogue_close(rogue);
	transfer(sound.a, sound.b, 8);
}
