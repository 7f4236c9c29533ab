/* Operations that wait for a counter to reach a threshold. */
#include <rdma/fi_trigger.h>

#include "support.h"

static struct fi_triggered_context when(struct fid_cntr *cntr, size_t threshold)
{
	return (struct fi_triggered_context){ .event_type = FI_TRIGGER_THRESHOLD,
					      .trigger.threshold = { cntr, threshold } };
}

TEST(send_waits_for_its_threshold_and_reads_its_buffer_then, .kinds = MATCHING)
{
	struct pair pair = PAIR(.caps = FI_TRIGGER);
	struct fid_cntr *cntr = node_add_cntr(pair.a);

	for (size_t len = 10; len < MIB; len *= 100) {
		struct fi_triggered_context trigger = when(cntr, fi_cntr_read(cntr) + 2);
		struct buffer *out = buffer_new(pair.a, len), *in = buffer_new(pair.b, len);

		post_trecv(pair.b, in, 3);
		SEND(pair.a, out, .flags = FI_TAGGED | FI_TRIGGER, .tag = 3, .context = &trigger);
		CHECK_OK(fi_cntr_add(cntr, 1));
		expect_quiet(pair.b->rx_cq);
		pattern_fill(out->data, len, 1);
		CHECK_OK(fi_cntr_add(cntr, 1));
		expect_done(pair.b->rx_cq, in);
		expect_done(pair.a->tx_cq, &trigger);
		CHECK_PATTERN(in->data, len, 1);
	}
}

TEST(threshold_already_reached_fires_at_once, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.caps = FI_TRIGGER);
	struct fi_triggered_context trigger = when(node_add_cntr(pair.a), 0);
	struct buffer *in = buffer_new(pair.b, 8);

	post_recv(pair.b, in);
	SEND(pair.a, buffer_filled(pair.a, 8, 1), .flags = FI_TRIGGER, .context = &trigger);
	expect_done(pair.b->rx_cq, in);
	CHECK_PATTERN(in->data, 8, 1);
	expect_done(pair.a->tx_cq, &trigger);
}

TEST(triggers_fire_by_threshold_and_then_by_age, .kinds = RELIABLE)
{
	static const size_t thresholds[] = { 5, 2, 9, 2, 1, 5 }, places[] = { 3, 1, 5, 2, 0, 4 };
	struct pair pair = PAIR(.caps = FI_TRIGGER, .order = FI_ORDER_SAS);
	struct fi_triggered_context triggers[COUNT_OF(thresholds)];
	struct fid_cntr *cntr = node_add_cntr(pair.a);

	for (size_t i = 0; i < COUNT_OF(triggers); i++) {
		triggers[i] = when(cntr, thresholds[i]);
		SEND(pair.a, buffer_filled(pair.a, 8, places[i]), .flags = FI_TRIGGER,
		     .context = &triggers[i]);
	}
	CHECK_OK(fi_cntr_set(cntr, 100));
	for (size_t i = 0; i < COUNT_OF(triggers); i++)
		recv_pattern(pair.b, 8, i);
	expect_many(pair.a->tx_cq, COUNT_OF(triggers));
}

TEST(more_triggers_than_the_queue_holds_all_fire, .kinds = RELIABLE)
{
	enum { COUNT = 100 };
	struct pair pair = PAIR(.caps = FI_TRIGGER, .tx_size = 8);
	struct fid_cntr *cntr = node_add_cntr(pair.a);
	struct fi_triggered_context triggers[COUNT];
	size_t accepted = 0;

	for (; accepted < COUNT; accepted++) {
		triggers[accepted] = when(cntr, 1);
		if (try_send(pair.a, buffer_filled(pair.a, 8, accepted),
			     OP(.flags = FI_TRIGGER, .context = &triggers[accepted])))
			break;
	}
	CHECK_GE(accepted, 8);
	CHECK_OK(fi_cntr_add(cntr, 1));
	for (size_t i = 0; i < accepted; i++)
		recv_pattern(pair.b, 8, i);
	expect_many(pair.a->tx_cq, accepted);
}

TEST(arrival_sets_off_a_chain_of_one_sided_operations, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_TRIGGER | FI_RMA | FI_ATOMIC, .counters = true);
	struct buffer *word = buffer_exposed(pair.b, 8, ACCESS_ALL);
	struct buffer *relay = buffer_new(pair.a, 16), *back = buffer_new(pair.a, 8);
	struct fi_triggered_context write = when(pair.a->rx_cntr, 1);
	struct fi_triggered_context add = when(pair.a->tx_cntr, 1), read = when(pair.a->tx_cntr, 2);
	const uint64_t value = 21;

	READ(pair.a, back, word, .flags = FI_TRIGGER, .context = &read);
	FETCH_ADD(pair.a, relay, word, .flags = FI_TRIGGER, .context = &add);
	WRITE(pair.a, relay, word, .len = 8, .flags = FI_TRIGGER, .context = &write);
	post_recv(pair.a, relay);
	POST(fi_inject(pair.b->ep, &value, sizeof(value), pair.b->peer));
	expect_done(pair.a->tx_cq, &write);
	expect_done(pair.a->tx_cq, &add);
	expect_done(pair.a->tx_cq, &read);
	CHECK_EQ(words(relay)[1], 21);
	CHECK_EQ(words(back)[0], 42);
}

TEST(receive_can_be_triggered, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_TRIGGER);
	struct fid_cntr *cntr = node_add_cntr(pair.b);
	struct fi_triggered_context trigger = when(cntr, 1);
	struct buffer *in = buffer_new(pair.b, 8);

	RECV(pair.b, in, .flags = FI_TRIGGER, .context = &trigger);
	post_send(pair.a, buffer_filled(pair.a, 8, 1));
	expect_quiet(pair.b->rx_cq);
	CHECK_OK(fi_cntr_add(cntr, 1));
	expect_done(pair.b->rx_cq, &trigger);
	CHECK_PATTERN(in->data, 8, 1);
}

TEST(waiting_trigger_can_be_cancelled_or_abandoned, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_TRIGGER);
	struct fid_cntr *cntr = node_add_cntr(pair.a);
	struct fi_triggered_context cancelled = when(cntr, 1), abandoned = when(cntr, 2);
	struct buffer *out = buffer_filled(pair.a, 8, 1), *in = buffer_new(pair.b, 8);

	post_recv(pair.b, in);
	SEND(pair.a, out, .flags = FI_TRIGGER, .context = &cancelled);
	SEND(pair.a, out, .flags = FI_TRIGGER, .context = &abandoned);
	CHECK_OK(fi_cancel(&pair.a->ep->fid, &cancelled));
	expect_error(pair.a->tx_cq, &cancelled, FI_ECANCELED);
	CHECK_OK(fi_cntr_add(cntr, 1));
	expect_quiet(pair.b->rx_cq);
	node_drop(pair.a, &pair.a->ep->fid);
	CHECK_OK(fi_cntr_add(cntr, 1));
	expect_quiet(pair.a->tx_cq);
	CHECK_ZEROS(in->data, in->len);
}

/* Through a connection or an address that is not ready, and a queue that is too short. */
TEST(due_triggers_start_though_their_sender_makes_no_further_call, .kinds = EVERY_KIND)
{
	enum { COUNT = 6 };
	struct pair pair = PAIR(.caps = FI_TRIGGER, .tx_size = 4, .threading = FI_THREAD_DOMAIN);
	struct fid_cntr *cntr = node_add_cntr(pair.a);
	struct fi_triggered_context triggers[COUNT];
	struct buffer *in[COUNT];

	for (size_t i = 0; i < COUNT; i++) {
		in[i] = buffer_new(pair.b, 8);
		post_recv(pair.b, in[i]);
		triggers[i] = when(cntr, 1);
		SEND(pair.a, buffer_filled(pair.a, 8, i), .flags = FI_TRIGGER,
		     .context = &triggers[i]);
	}
	pair.a->paused = true;
	CHECK_OK(fi_cntr_add(cntr, 1));
	for (size_t i = 0; i < COUNT; i++) {
		expect_done(pair.b->rx_cq, in[i]);
		CHECK_PATTERN(in[i]->data, 8, i);
	}
}

TEST(arrival_sets_off_a_reply_while_the_application_makes_no_call, .kinds = RELIABLE)
{
	struct pair pair =
		PAIR(.caps = FI_TRIGGER, .counters = true, .threading = FI_THREAD_DOMAIN);
	struct fi_triggered_context reply = when(pair.a->rx_cntr, 1);
	struct buffer *relay = buffer_new(pair.a, 8);

	post_recv(pair.a, relay);
	SEND(pair.a, relay, .flags = FI_TRIGGER, .context = &reply);
	pair.a->paused = true;
	send_pattern(pair.b, 8, 1);
	recv_pattern(pair.b, 8, 1);
}

TEST(triggers_to_an_absent_peer_hold_up_no_other, .kinds = UNCONNECTED,
     .env = "FI_WEFT_PEER_TIMEOUT=600")
{
	enum { COUNT = 20 };
	struct pair pair = PAIR(.caps = FI_TRIGGER, .tx_size = 8);
	struct fid_cntr *cntr = node_add_cntr(pair.a);
	struct fi_triggered_context stuck[COUNT], last = when(cntr, 2);
	struct buffer *out = buffer_filled(pair.a, 8, 1), *in = buffer_new(pair.b, 8);
	struct node *gone = NODE();
	struct address address = node_address(gone);
	fi_addr_t absent;

	node_close(gone);
	CHECK_EQ(fi_av_insert(pair.a->av, &address.any, 1, &absent, 0, NULL), 1);
	for (size_t i = 0; i < COUNT; i++) {
		stuck[i] = when(cntr, 1);
		SEND(pair.a, out, .flags = FI_TRIGGER, .context = &stuck[i], .addr = &absent);
	}
	SEND(pair.a, out, .flags = FI_TRIGGER, .context = &last);
	post_recv(pair.b, in);
	CHECK_OK(fi_cntr_add(cntr, 2));
	expect_done(pair.b->rx_cq, in);
	expect_done(pair.a->tx_cq, &last);
}

TEST(cancelled_trigger_of_a_shared_context_reaches_an_endpoints_queue, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.caps = FI_TRIGGER, .shared_rx = true);
	struct fi_triggered_context trigger = when(node_add_cntr(pair.b), 1);

	RECV(pair.b, buffer_new(pair.b, 8), .flags = FI_TRIGGER, .context = &trigger);
	CHECK_OK(fi_cancel(&pair.b->srx->fid, &trigger));
	expect_error(pair.b->rx_cq, &trigger, FI_ECANCELED);
}

TEST(senseless_triggers_are_refused, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_TRIGGER);
	struct fi_triggered_context trigger = when(NULL, 1);
	struct buffer *out = buffer_new(pair.a, 8);
	struct fi_msg no_context = { .addr = pair.a->peer };

	CHECK_REFUSED(fi_sendmsg(pair.a->ep, &no_context, FI_TRIGGER));
	CHECK_REFUSED(try_send(pair.a, out, OP(.flags = FI_TRIGGER, .context = &trigger)));
	trigger = when(node_add_cntr(pair.a), 1);
	trigger.event_type = FI_TRIGGER_XPU;
	CHECK_REFUSED(try_send(pair.a, out, OP(.flags = FI_TRIGGER, .context = &trigger)));
}
