/* Long messages on a card that has no memory windows. */
#include "support.h"

#define ON_DEVICE "FI_WEFT_SHM=no "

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
