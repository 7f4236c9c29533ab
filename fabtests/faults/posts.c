/* Posts that the driver refuses, in each of the ways that drivers report it. */
#include <errno.h>

#include "support/support.h"

TESTS_ARE_OVER(VERBS);

/* On mlx5 the driver would otherwise see no post. */
#define PORTABLE "FI_WEFT_MLX5=no"

enum { CHAIN = 6 };

static const char *const conventions[] = { "slots", "slots,negative-errno,no-bad-wr",
					   "slots,minus-one,no-bad-wr" };

static void run_under(struct peer *parent, void *arg)
{
	void (**body)(void) = arg;

	(*body)();
}

static void for_each_convention(void (*body)(void))
{
	for (size_t i = 0; i < COUNT_OF(conventions); i++) {
		shim_imitate("negative-errno=0,minus-one=0");
		shim_imitate(conventions[i]);
		test_note("%s", conventions[i]);
		peer_join(peer_fork(run_under, (void *)&body));
	}
}

static struct pair warm_pair(void)
{
	struct pair pair = PAIR(.caps = test_kind == DGRAM ? 0 : FI_RMA);

	transfer(pair.a, pair.b, 8);
	progress_for(0.05);
	return pair;
}

static void meet_a_full_send_queue(void)
{
	struct pair pair = warm_pair();
	struct buffer *out = buffer_filled(pair.a, 8, 1), *in = buffer_new(pair.b, 8);
	ssize_t ret;

	post_recv(pair.b, in);
	shim_fail(SHIM_SEND, 1, ENOMEM);
	ret = fi_send(pair.a->ep, out->data, out->len, out->desc, pair.a->peer, out);
	CHECK(shim_failed(SHIM_SEND));
	/* An endpoint that queues may keep the send and try again by itself. */
	if (ret || !(test_kind & MATCHING)) {
		CHECK_ERR(ret, FI_EAGAIN);
		post_send(pair.a, out);
	}
	expect_done(pair.a->tx_cq, out);
	expect_done(pair.b->rx_cq, in);
	CHECK_PATTERN(in->data, 8, 1);
	expect_quiet(pair.a->tx_cq);
	transfer(pair.a, pair.b, 100);
}

TEST(a_full_send_queue_is_eagain_however_it_is_reported, .kinds = EVERY_KIND, .env = PORTABLE,
     .not_on_iwarp = PLAIN)
{
	for_each_convention(meet_a_full_send_queue);
}

static void meet_a_full_receive_queue(void)
{
	struct pair pair = warm_pair();
	struct buffer *in = buffer_new(pair.b, 8);

	shim_fail(SHIM_RECEIVE, 1, ENOMEM);
	CHECK_ERR(fi_recv(pair.b->ep, in->data, in->len, in->desc, FI_ADDR_UNSPEC, in), FI_EAGAIN);
	transfer(pair.a, pair.b, 100);
}

TEST(a_full_receive_queue_is_eagain_however_it_is_reported, .kinds = PLAIN | DGRAM, .env = PORTABLE,
     .not_on_iwarp = PLAIN)
{
	for_each_convention(meet_a_full_receive_queue);
}

static void meet_a_rejected_send(void)
{
	struct pair pair = warm_pair();
	struct buffer *out = buffer_new(pair.a, 8);
	struct outcomes outcomes = { 0 };

	shim_fail(SHIM_SEND, 1, EINVAL);
	outcomes_add(&outcomes, fi_send(pair.a->ep, out->data, out->len, out->desc, pair.a->peer,
					NEXT_CONTEXT(&outcomes)));
	outcomes_await(&outcomes, pair.a->tx_cq);
	CHECK_EQ(outcomes.err[1], FI_EINVAL);
	if (test_kind != FRAMED)
		transfer(pair.a, pair.b, 100);
}

TEST(a_rejected_send_fails_once_with_the_drivers_reason, .kinds = EVERY_KIND, .env = PORTABLE,
     .not_on_iwarp = PLAIN)
{
	for_each_convention(meet_a_rejected_send);
}

static void post_chained_write(struct node *node, struct buffer *out, const struct buffer *target,
			       struct outcomes *outcomes)
{
	size_t at = 8 * outcomes->posted;
	struct fi_msg_rma msg = {
		.msg_iov = &(struct iovec){ out->data + at, 8 },
		.desc = &out->desc,
		.iov_count = 1,
		.addr = node->peer,
		.rma_iov = &(struct fi_rma_iov){ target->addr + at, 8, target->key },
		.rma_iov_count = 1,
		.context = NEXT_CONTEXT(outcomes),
	};
	uint64_t more = outcomes->posted + 1 < CHAIN ? FI_MORE : 0;

	outcomes_add(outcomes, RETRY(fi_writemsg(node->ep, &msg, FI_COMPLETION | more)));
}

static void break_chain_at(struct pair pair, size_t bad)
{
	struct buffer *out = buffer_exposed(pair.a, 8UL * CHAIN, ACCESS_LOCAL);
	struct buffer *target = buffer_exposed(pair.b, 8UL * CHAIN, ACCESS_ALL);
	struct outcomes outcomes = { 0 };

	pattern_fill(out->data, out->len, bad);
	shim_fail(SHIM_SEND, bad, EINVAL);
	while (outcomes.posted < CHAIN)
		post_chained_write(pair.a, out, target, &outcomes);
	outcomes_await(&outcomes, pair.a->tx_cq);
	for (size_t number = 1; number <= CHAIN; number++)
		CHECK_EQ(outcomes.err[number] != 0, number >= bad);
	CHECK_PATTERN(target->data, 8 * (bad - 1), bad);
	CHECK_ZEROS(target->data + 8 * (bad - 1), 8 * (CHAIN - bad + 1));
}

static void break_chains(void)
{
	static const size_t places[] = { 1, 3, CHAIN };

	for (size_t i = 0; i < COUNT_OF(places); i++) {
		struct pair pair = warm_pair();

		test_note("request %zu of the chain failing", places[i]);
		break_chain_at(pair, places[i]);
		if (test_kind != FRAMED)
			transfer(pair.a, pair.b, 100);
		nodes_close_all();
	}
}

TEST(a_part_failed_chain_completes_its_head_and_fails_its_tail, .kinds = RELIABLE, .env = PORTABLE,
     .not_on_iwarp = PLAIN)
{
	for_each_convention(break_chains);
}

static void break_receive_chain(void)
{
	struct node *a = NODE(), *b = NODE(.shared_rx = true);
	struct buffer *in = buffer_new(b, 8);
	struct outcomes outcomes = { 0 };

	node_connect(a, b);
	shim_fail(SHIM_RECEIVE, 4, EINVAL);
	while (outcomes.posted < CHAIN) {
		struct fi_msg msg = { .msg_iov = &(struct iovec){ in->data, 8 },
				      .desc = &in->desc,
				      .iov_count = 1,
				      .context = NEXT_CONTEXT(&outcomes) };
		uint64_t more = outcomes.posted + 1 < CHAIN ? FI_MORE : 0;

		outcomes_add(&outcomes, fi_recvmsg(b->srx, &msg, FI_COMPLETION | more));
	}
	for (int i = 0; i < 3; i++)
		send_pattern(a, 8, 1);
	outcomes_await(&outcomes, b->rx_cq);
	for (size_t number = 1; number <= CHAIN; number++)
		CHECK_EQ(outcomes.err[number] != 0, number >= 4);
	transfer(a, b, 100);
}

TEST(a_part_failed_receive_chain_keeps_its_head, .kinds = PLAIN, .env = PORTABLE)
{
	require_srqs();
	for_each_convention(break_receive_chain);
}

TEST(a_failed_refill_is_tried_again, .kinds = MATCHING, .env = PORTABLE " FI_WEFT_RX_BUFFERS=16")
{
	struct pair pair;

	shim_imitate("minus-one,no-bad-wr");
	pair = warm_pair();
	for (unsigned long round = 0; round < 20; round++) {
		shim_fail(SHIM_RECEIVE, 1 + round % 3, ENOMEM);
		for (int i = 0; i < 200 && !shim_failed(SHIM_RECEIVE); i++)
			transfer(pair.a, pair.b, 8);
		CHECK(shim_failed(SHIM_RECEIVE));
	}
	transfer(pair.a, pair.b, 60000);
}

TEST(a_request_that_fails_twice_is_reported_once, .kinds = RELIABLE, .env = PORTABLE)
{
	struct outcomes outcomes = { 0 };
	struct buffer *target, *out;
	struct pair pair;

	shim_imitate("flush-twice");
	pair = warm_pair();
	target = buffer_exposed(pair.b, 8, ACCESS_ALL);
	out = buffer_new(pair.a, 8);
	outcomes_add(&outcomes,
		     fi_write(pair.a->ep, out->data, 8, out->desc, pair.a->peer, target->addr,
			      target->key ^ 0x55, NEXT_CONTEXT(&outcomes)));
	outcomes_await(&outcomes, pair.a->tx_cq);
	CHECK_EQ(outcomes.err[1], device_denial());
}

/* Nothing here asks for a completion, and the shim stops a post to a queue that is full. */
TEST(unsignalled_requests_never_overfill_the_send_queue, .kinds = RELIABLE)
{
	struct buffer *target, *one;
	struct pair pair;
	size_t count;

	shim_imitate("slots");
	pair = PAIR(.caps = WORKOUT_CAPS, .selective = true, .counters = true, .tx_size = 32);
	target = buffer_exposed(pair.b, 16, ACCESS_ALL);
	one = buffer_new(pair.a, 8);
	*(uint64_t *)one->data = 1;
	count = MIN_OF(10 * pair.a->info->tx_attr->size, 1200);
	for (size_t i = 1; i <= count; i++) {
		POST(fi_inject_write(pair.a->ep, &i, sizeof(i), pair.a->peer, target->addr,
				     target->key));
		POST(fi_atomic(pair.a->ep, one->data, 1, one->desc, pair.a->peer, target->addr + 8,
			       target->key, FI_UINT64, FI_SUM, NULL));
	}
	WAIT_UNTIL(fi_cntr_read(pair.a->tx_cntr) == 2 * count);
	WAIT_UNTIL(((volatile uint64_t *)target->data)[1] == count);
	CHECK_EQ(*(uint64_t *)target->data, count);
	expect_quiet(pair.a->tx_cq);
}

/* Soft-RoCE refuses a read that it must repeat, if an empty write has come in between. */
TEST(no_keepalive_follows_a_request_that_is_still_awaited, .kinds = PLAIN,
     .env = "FI_WEFT_PEER_TIMEOUT=4", .not_on_iwarp = PLAIN)
{
	struct pair pair = PAIR();
	struct buffer *out = buffer_filled(pair.a, 1000, 1);
	uint64_t requests;

	post_send(pair.a, out);
	requests = node_stats(pair.a).requests;
	progress_for(1.6);
	CHECK_EQ(node_stats(pair.a).requests, requests);
	recv_pattern(pair.b, out->len, 1);
	expect_done(pair.a->tx_cq, out);
	WAIT_UNTIL(node_stats(pair.a).requests > requests);
}
