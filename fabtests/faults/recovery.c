/* Service after a restart, a wrong key or a failed queue pair. */
#include "support/support.h"

/* Takes over `arg`'s port if there is one, tells its address, and echoes one message. */
static void incarnation(struct peer *parent, void *arg)
{
	struct node *node = NODE(.service = arg);

	peer_connect(parent, node);
	recv_pattern(node, 100, 1);
	send_pattern(node, 100, 2);
	peer_sync(parent);
	pause();
}

static struct peer *start_incarnation(struct node *node, struct address *address)
{
	struct service service = service_of(address);
	struct peer *child = peer_fork(incarnation, address->len ? service.text : NULL);
	struct address own = node_address(node);

	peer_put(child, &own, sizeof(own));
	peer_get(child, address, sizeof(*address));
	return child;
}

static void finish_incarnation(struct node *node, struct peer *child)
{
	recv_pattern(node, 100, 2);
	peer_sync(child);
	peer_kill(child);
	/* A send that comes before the news of the death goes to the old connection, and fails. */
	progress_for(0.3);
}

TEST(a_restarted_peer_is_reached_through_its_old_address)
{
	struct node *node = NODE(.tx_flags = FI_TRANSMIT_COMPLETE);
	struct buffer *out = buffer_filled(node, 100, 1);
	struct address address = { 0 };

	for (int life = 0; life < 4; life++) {
		struct peer *child = start_incarnation(node, &address);

		test_note("life %d", life);
		if (!life)
			node_dial(node, &address);
		send_pattern(node, 100, 1);
		finish_incarnation(node, child);
		if (life == 1) {
			post_send(node, out);
			CHECK(next_entry(node->tx_cq).err);
		}
	}
	CHECK_GE(node_stats(node).reconnects, 3);
}

static void greet(struct peer *parent, void *arg)
{
	struct node *node = NODE(.service = arg);

	peer_connect(parent, node);
	send_pattern(node, 100, 1);
	recv_pattern(node, 100, 2);
	peer_sync(parent);
	pause();
}

/* The survivor makes no call between the death and the new connection. */
TEST(a_restarted_peer_may_speak_first)
{
	struct node *node = NODE(.caps = FI_SOURCE | FI_DIRECTED_RECV);
	struct address own = node_address(node), address;
	struct service service;

	for (int life = 0; life < 3; life++) {
		struct peer *child = peer_fork(greet, life ? service.text : NULL);
		struct buffer *in = buffer_new(node, 100);

		node->paused = true;
		peer_put(child, &own, sizeof(own));
		peer_get(child, &address, sizeof(address));
		service = service_of(&address);
		usleep(200 * 1000);
		node->paused = false;
		if (!life)
			node_dial(node, &address);
		POST(fi_recv(node->ep, in->data, in->len, in->desc, node->peer, in));
		CHECK_EQ(expect_done(node->rx_cq, in).source, node->peer);
		CHECK_PATTERN(in->data, 100, 1);
		send_pattern(node, 100, 2);
		peer_sync(child);
		peer_kill(child);
	}
}

/* Datagrams may be lost, so the sender repeats itself, as its application would. */
TEST(datagrams_reach_a_restarted_peer, .kinds = DGRAM)
{
	struct pair pair = PAIR();
	struct address address = node_address(pair.b);
	struct service service = service_of(&address);
	struct buffer *out = buffer_filled(pair.a, 8, 1), *in;
	struct entry entry;

	transfer(pair.a, pair.b, 8);
	node_close(pair.b);
	pair.b = NODE(.service = service.text);
	in = buffer_new(pair.b, 8);
	post_recv(pair.b, in);
	for (int tries = 0; tries < 300 && !cq_take(pair.b->rx_cq, &entry); tries++) {
		post_send(pair.a, out);
		next_entry(pair.a->tx_cq);
		progress_for(0.1);
	}
	CHECK_PATTERN(in->data, 8, 1);
}

static void visit(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	node_dial(node, arg);
	expect_event(node, FI_CONNECTED);
	send_pattern(node, 100, 1);
	pause();
}

TEST(a_listener_serves_on_after_clients_are_killed, .kinds = CONNECTED)
{
	struct node *listener = NODE();
	struct address address = node_address(listener);

	for (int i = 0; i < 3; i++) {
		struct peer *child = peer_fork(visit, &address);
		struct node *node = NODE(.beside = listener);

		node_accept(node, listener);
		recv_pattern(node, 100, 1);
		peer_kill(child);
		expect_event(node, FI_SHUTDOWN);
		node_close(node);
	}
}

TEST(a_wrong_key_fails_one_operation_and_the_next_send_works)
{
	struct pair pair = PAIR(.caps = WORKOUT_CAPS, .tx_flags = FI_DELIVERY_COMPLETE);
	struct buffer *target = buffer_exposed(pair.b, 64, ACCESS_ALL);
	struct buffer *local = buffer_filled(pair.a, 64, 1), *waiting = buffer_new(pair.b, 8);
	struct buffer wrong = { .addr = target->addr, .key = target->key ^ 0x5500 };

	post_trecv(pair.b, waiting, 9);
	for (int round = 0; round < 6; round++) {
		test_note("round %d", round);
		if (round % 3 == 0)
			post_write(pair.a, local, &wrong);
		else if (round % 3 == 1)
			post_read(pair.a, local, &wrong);
		else
			POST(fi_atomic(pair.a->ep, local->data, 1, local->desc, pair.a->peer,
				       wrong.addr, wrong.key, FI_UINT64, FI_SUM, local));
		expect_error(pair.a->tx_cq, local, round % 3 == 2 ? FI_EACCES : device_denial());
		transfer(pair.a, pair.b, round % 2 ? 8 : 200 * KIB);
		transfer(pair.b, pair.a, 8);
	}
	CHECK_ZEROS(target->data, 64);
	post_tsend(pair.a, buffer_new(pair.a, 8), 9);
	expect_done(pair.b->rx_cq, waiting);
}

enum { STREAM = 600, WINDOW = 16 };

/* Numbered messages, and what became of each at both ends. */
struct stream {
	struct pair pair;
	struct outcomes sends;
	bool arrived[STREAM + 1];
	size_t last_arrival;
};

static size_t stream_length(size_t number)
{
	static const size_t lengths[] = { 16, 100, 5000, 16, 30000, 16, 16, 90000 };

	return lengths[number % COUNT_OF(lengths)];
}

/* Receives match in the order of posting, so their contexts show the order of arrival. */
static void stream_receive(struct stream *stream, struct buffer **inbox, size_t *numbers)
{
	struct entry entry;

	while (cq_take(stream->pair.b->rx_cq, &entry)) {
		size_t slot = CONTEXT_NUMBER(entry.context), number = entry.data;

		if (entry.err)
			continue;
		CHECK(number >= 1 && number <= STREAM);
		CHECK(!stream->arrived[number]);
		CHECK_EQ(entry.len, stream_length(number));
		CHECK_PATTERN(inbox[slot]->data, entry.len, number);
		stream->arrived[number] = true;
		numbers[slot] = number;
	}
}

static bool stream_settled(const struct stream *stream)
{
	for (size_t number = 1; number <= STREAM; number++)
		if (!stream->sends.over[number] ||
		    (!stream->sends.err[number] && !stream->arrived[number]))
			return false;
	return true;
}

/* With so few receive buffers, losing any at each failure would soon stop the stream. */
TEST(failing_queue_pairs_repeat_reorder_and_silently_lose_nothing, .env = "FI_WEFT_RX_BUFFERS=16",
     .over = VERBS)
{
	static struct buffer *inbox[STREAM];
	static size_t numbers[STREAM];
	static struct stream stream;
	struct node *a, *b;
	int broken = 0;

	shim_imitate("erase,bad-opcode");
	stream.pair = PAIR(.tx_flags = FI_TRANSMIT_COMPLETE, .order = FI_ORDER_SAS);
	a = stream.pair.a;
	b = stream.pair.b;
	for (size_t slot = 0; slot < STREAM; slot++) {
		inbox[slot] = buffer_new(b, 90000);
		POST(fi_recv(b->ep, inbox[slot]->data, 90000, inbox[slot]->desc, FI_ADDR_UNSPEC,
			     CONTEXT(slot)));
	}
	for (size_t number = 1; number <= STREAM; number++) {
		struct buffer *out = buffer_filled(a, stream_length(number), number);

		WAIT_UNTIL((outcomes_poll(&stream.sends, a->tx_cq),
			    number - stream.sends.ended <= WINDOW));
		outcomes_add(&stream.sends, RETRY(fi_senddata(a->ep, out->data, out->len, out->desc,
							      number, a->peer, CONTEXT(number))));
		if (number % 23 == 0)
			broken += shim_break_queue_pairs() > 0;
	}
	outcomes_await(&stream.sends, a->tx_cq);
	WAIT_UNTIL((stream_receive(&stream, inbox, numbers), stream_settled(&stream)));
	for (size_t slot = 0; slot < STREAM; slot++) {
		if (numbers[slot]) {
			CHECK(numbers[slot] > stream.last_arrival);
			stream.last_arrival = numbers[slot];
		}
	}
	CHECK_GE(broken, 10);
	CHECK(stream.sends.failed > 0 && stream.sends.failed < STREAM);
}

TEST(a_pair_that_breaks_while_idle_is_replaced_before_it_is_used, .over = VERBS)
{
	struct pair pair = PAIR();

	transfer(pair.a, pair.b, 8);
	/* On iWARP the first takes the second with it. */
	CHECK_GE(shim_break_queue_pairs(), device_is_iwarp() ? 1 : 2);
	WAIT_UNTIL(!node_stats(pair.a).connections && !node_stats(pair.b).connections);
	transfer(pair.a, pair.b, 8);
	transfer(pair.b, pair.a, 8);
}

static void stream_for_ever(struct peer *parent, void *arg)
{
	struct node *node = NODE();
	struct buffer *out = buffer_new(node, 8000);

	node_dial(node, arg);
	for (;;) {
		struct entry entry;

		post_tsend(node, out, (uint64_t)getpid());
		cq_take(node->tx_cq, &entry);
	}
}

/* A message of two packets, cut off between them, takes a buffer with it. */
TEST(receive_buffers_swallowed_by_dying_senders_are_replaced, .env = "FI_WEFT_RX_BUFFERS=16",
     .over = VERBS)
{
	struct pair pair = PAIR();
	struct address address = node_address(pair.b);
	struct buffer *in = buffer_new(pair.b, 8000);

	for (int i = 0; i < 24; i++) {
		struct peer *child = peer_fork(stream_for_ever, &address);

		test_note("sender %d", i);
		post_trecv(pair.b, in, (uint64_t)child->pid);
		expect_done(pair.b->rx_cq, in);
		shim_break_queue_pairs();
		peer_kill(child);
	}
	transfer(pair.a, pair.b, 60000);
}
