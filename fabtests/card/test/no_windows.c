/* What Broadcom's cards lack: memory windows, and the last-request event. */
#include "support.h"

/* The receiver's buffer is in the cache, so only the sender registers. */
static uint64_t registrations_for(struct pair pair, struct buffer *out, struct buffer *in)
{
	uint64_t before = 0;

	for (uint64_t seed = 0; seed < 2; seed++) {
		before = card_count("registrations");
		pattern_fill(out->data, out->len, seed);
		post_recv(pair.b, in);
		post_send(pair.a, out);
		expect_done(pair.b->rx_cq, in);
		expect_done(pair.a->tx_cq, out);
		CHECK_PATTERN(in->data, out->len, seed);
	}
	return card_count("registrations") - before;
}

TEST(a_buffer_is_copied_up_to_the_copy_size_and_registered_above_it,
     .env = ON_DEVICE "FI_WEFT_COPY_SIZE=100k")
{
	struct buffer *in;
	struct pair pair;

	ON_CARD("--no-windows");
	pair = PAIR();
	in = buffer_new(pair.b, MIB);
	CHECK_EQ(registrations_for(pair, buffer_new(pair.a, 100 * KIB), in), 0);
	CHECK_EQ(node_stats(pair.a).copied.messages, 2);
	CHECK_EQ(registrations_for(pair, buffer_new(pair.a, 100 * KIB + 1), in), 1);
	CHECK_EQ(node_stats(pair.a).rendezvous.messages, 2);
}

TEST(the_longest_messages_are_registered_whatever_is_measured, .env = ON_DEVICE)
{
	struct pair pair;

	ON_CARD("--no-windows");
	pair = PAIR();
	CHECK_EQ(registrations_for(pair, buffer_new(pair.a, 3 * MIB), buffer_new(pair.b, 3 * MIB)),
		 1);
}

TEST(windows_make_the_copy_size_idle, .env = ON_DEVICE "FI_WEFT_COPY_SIZE=1M")
{
	struct pair pair;

	ON_CARD("");
	pair = PAIR();
	transfer(pair.a, pair.b, 100 * KIB);
	CHECK_EQ(node_stats(pair.a).rendezvous.messages, 1);
}

TEST(a_copied_message_needs_no_further_call_by_its_sender, .env = ON_DEVICE "FI_WEFT_COPY_SIZE=1M")
{
	struct pair pair;

	ON_CARD("--no-windows");
	pair = PAIR();
	transfer(pair.a, pair.b, 8);
	post_send(pair.a, buffer_filled(pair.a, MIB, 1));
	pair.a->paused = true;
	recv_pattern(pair.b, MIB, 1);
	CHECK_EQ(node_stats(pair.a).copied.messages, 1);
}

TEST(kept_keys_save_both_the_copy_and_the_registration, .env = ON_DEVICE "FI_WEFT_KEEP_KEYS=yes")
{
	struct buffer *buffer;
	struct pair pair;

	ON_CARD("--no-windows");
	pair = PAIR();
	/* It comes into the cache as a receive's buffer, which no peer may read. */
	buffer = buffer_new(pair.a, 100 * KIB);
	post_recv(pair.a, buffer);
	send_pattern(pair.b, buffer->len, 1);
	expect_done(pair.a->rx_cq, buffer);
	CHECK_EQ(registrations_for(pair, buffer, buffer_new(pair.b, buffer->len)), 0);
	CHECK_EQ(node_stats(pair.a).rendezvous.messages, 2);
}

/* A wrong key ends each connection. The endpoint has so few buffers that it would soon miss lost
 * ones. */
TEST(pairs_stop_cleanly_without_the_last_request_event, .env = ON_DEVICE "FI_WEFT_RX_BUFFERS=16")
{
	enum { ROUNDS = 20, COUNT = 8 };
	struct node *hub;

	ON_CARD("--no-last-request --reorder");
	hub = NODE(.caps = FI_RMA);
	for (int round = 0; round < ROUNDS; round++) {
		struct node *spoke = NODE(.caps = FI_RMA);
		struct buffer *forbidden = buffer_exposed(hub, 8, ACCESS_LOCAL);

		node_connect(spoke, hub);
		for (size_t i = 0; i < COUNT; i++)
			post_send(spoke, buffer_filled(spoke, 10000, i));
		expect_many(spoke->tx_cq, COUNT);
		post_write(spoke, buffer_new(spoke, 8), forbidden);
		CHECK_EQ(next_entry(spoke->tx_cq).err, FI_EACCES);
		for (size_t i = 0; i < COUNT; i++)
			recv_pattern(hub, 10000, i);
		transfer(spoke, hub, 8);
		node_close(spoke);
	}
}
