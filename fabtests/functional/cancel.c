/* fi_cancel of transmits, of finished operations, and of one receive among many. */
#include "support.h"

/* An address at which nobody listens. */
static void dial_nobody(struct node *node)
{
	struct node *gone = NODE();
	struct address address = node_address(gone);

	node_close(gone);
	node_dial(node, &address);
}

TEST(transmits_that_wait_for_their_connection_are_cancelled_at_once)
{
	struct node *node = NODE(.caps = FI_RMA | FI_ATOMIC, .counters = true);
	struct buffer *buffer = buffer_exposed(node, RENDEZVOUS, ACCESS_ALL);
	struct entry entry;

	dial_nobody(node);
	SEND(node, buffer, .len = 8, .context = CONTEXT(1));
	SEND(node, buffer, .flags = FI_TAGGED, .context = CONTEXT(2));
	WRITE(node, buffer, buffer, .context = CONTEXT(3));
	READ(node, buffer, buffer, .context = CONTEXT(4));
	FETCH_ADD(node, buffer, buffer, .context = CONTEXT(5));
	for (size_t i = 0; i < 5; i++) {
		void *context = CONTEXT((i * 2 + 1) % 5 + 1);

		CHECK_OK(fi_cancel(&node->ep->fid, context));
		CHECK(cq_take(node->tx_cq, &entry));
		CHECK_EQ(entry.context, context);
		CHECK_EQ(entry.err, FI_ECANCELED);
	}
	CHECK_EQ(fi_cntr_readerr(node->tx_cntr), 5);
}

TEST(a_send_that_waits_for_credit_is_cancelled_and_the_rest_arrive, .kinds = MATCHING)
{
	enum { COUNT = 300, DOOMED = 280 };
	struct pair pair = PAIR(.selective = true);
	struct buffer *out = buffer_new(pair.a, 8 * (size_t)COUNT), *in = buffer_new(pair.b, 8);

	pair.b->paused = true;
	for (size_t i = 0; i < COUNT; i++) {
		words(out)[i] = i;
		SEND(pair.a, out, SLOT(i, 8));
	}
	CHECK_OK(fi_cancel(&pair.a->ep->fid, CONTEXT(DOOMED + 1)));
	expect_error(pair.a->tx_cq, CONTEXT(DOOMED + 1), FI_ECANCELED);
	pair.b->paused = false;
	for (size_t i = 0; i < COUNT; i += i == DOOMED - 1 ? 2 : 1) {
		RECV(pair.b, in, .flags = FI_COMPLETION);
		expect_done(pair.b->rx_cq, in);
		CHECK_EQ(words(in)[0], i);
	}
}

TEST(a_send_that_has_started_goes_on, .kinds = MATCHING)
{
	struct pair pair = PAIR();
	struct buffer *out = buffer_filled(pair.a, RENDEZVOUS, 1);
	struct buffer *in = buffer_new(pair.b, RENDEZVOUS);

	post_tsend(pair.a, out, 7);
	await_unexpected(pair.b, 7);
	CHECK_OK(fi_cancel(&pair.a->ep->fid, out));
	post_trecv(pair.b, in, 7);
	expect_done(pair.b->rx_cq, in);
	expect_done(pair.a->tx_cq, out);
	CHECK_PATTERN(in->data, in->len, 1);
}

TEST(cancelling_what_has_completed_succeeds_and_adds_no_entry, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.counters = true);
	struct buffer *in = buffer_new(pair.b, 8), *out = buffer_new(pair.a, 8);

	post_recv(pair.b, in);
	post_send(pair.a, out);
	WAIT_UNTIL(fi_cntr_read(pair.b->rx_cntr) && fi_cntr_read(pair.a->tx_cntr));
	CHECK_OK(fi_cancel(&pair.b->ep->fid, in));
	CHECK_OK(fi_cancel(&pair.a->ep->fid, out));
	expect_done(pair.b->rx_cq, in);
	expect_done(pair.a->tx_cq, out);
	expect_quiet(pair.b->rx_cq);
}

TEST(receives_are_found_among_many_while_others_come_and_go, .kinds = MATCHING)
{
	enum { STANDING = 2000, FIRST = 1000000 };
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, 8), *out = buffer_new(pair.a, 8);

	for (size_t i = 0; i < STANDING; i++)
		RECV(pair.b, in, .flags = FI_TAGGED, .tag = FIRST + i % 3,
		     .context = CONTEXT(i + 1));
	for (size_t i = 0; i < STANDING; i++) {
		void *context = CONTEXT(i * 7919 % STANDING + 1);

		CHECK_OK(fi_cancel(&pair.b->ep->fid, context));
		expect_error(pair.b->rx_cq, context, FI_ECANCELED);
		if (i % 200)
			continue;
		post_trecv(pair.b, in, 1);
		post_tsend(pair.a, out, 1);
		expect_done(pair.b->rx_cq, in);
		CHECK_OK(fi_cancel(&pair.b->ep->fid, in));
	}
	expect_quiet(pair.b->rx_cq);
}

TEST(a_hang_up_cancels_many_receives_in_their_order, .kinds = FRAMED)
{
	enum { COUNT = 3000 };
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, 8);

	for (size_t i = 0; i < COUNT; i++)
		RECV(pair.b, in, .flags = FI_TAGGED, .tag = i, .ignore = i % 40,
		     .context = CONTEXT(i + 1));
	CHECK_OK(fi_shutdown(pair.a->ep, 0));
	expect_event(pair.b, FI_SHUTDOWN);
	for (size_t i = 0; i < COUNT; i++)
		expect_error(pair.b->rx_cq, CONTEXT(i + 1), FI_ECANCELED);
}
