/* Messages that are longer than the buffer that receives them. */
#include "support.h"

static void truncate_to(struct pair pair, size_t len, size_t room, bool late)
{
	struct buffer *out = buffer_filled(pair.a, len, len), *in = buffer_new(pair.b, room + 64);
	struct entry entry;

	test_note("%zu bytes into %zu, receive posted %s", len, room, late ? "late" : "first");
	if (late) {
		post_tsend(pair.a, out, 7);
		await_unexpected(pair.b, 7);
	}
	POST(fi_trecv(pair.b->ep, in->data, room, in->desc, FI_ADDR_UNSPEC, 0, ~0ULL, in));
	if (!late)
		post_tsend(pair.a, out, 7);
	entry = expect_error(pair.b->rx_cq, in, FI_ETRUNC);
	CHECK_HAS(entry.flags, FI_RECV | FI_TAGGED);
	CHECK_EQ(entry.len, room);
	CHECK_EQ(entry.olen, len - room);
	CHECK_EQ(entry.tag, 7);
	CHECK_PATTERN(in->data, room, len);
	CHECK_ZEROS(in->data + room, 64);
	expect_done(pair.a->tx_cq, out);
}

static void truncate_every_size(bool late)
{
	struct pair pair = PAIR();

	for (const size_t *len = telling_sizes(pair.a); *len; len++) {
		truncate_to(pair, *len, 0, late);
		truncate_to(pair, *len, *len / 2, late);
		truncate_to(pair, *len, *len - 1, late);
		transfer(pair.a, pair.b, 100);
	}
}

TEST(short_buffer_gets_the_prefix_and_traffic_goes_on, .kinds = MATCHING)
{
	truncate_every_size(false);
}

TEST(unexpected_message_is_truncated_alike, .kinds = MATCHING)
{
	truncate_every_size(true);
}

TEST(short_vector_gets_the_prefix, .kinds = MATCHING)
{
	struct pair pair = PAIR();

	for (size_t len = 100; len < MIB; len *= 15) {
		struct vector in = vector_new(pair.b, len - 10, 3);

		POST(fi_recvv(pair.b->ep, in.iov, in.desc, in.count, FI_ADDR_UNSPEC, &in));
		send_pattern(pair.a, len, 1);
		CHECK_EQ(expect_error(pair.b->rx_cq, &in, FI_ETRUNC).olen, 10);
		vector_check(&in, 1);
	}
}

TEST(short_buffer_on_a_plain_connection_fails_both_ends, .kinds = PLAIN, .not_on_iwarp = PLAIN)
{
	struct pair pair = PAIR();
	struct buffer *out = buffer_new(pair.a, 2000), *in = buffer_new(pair.b, 100);
	struct entry entry;

	post_recv(pair.b, in);
	post_send(pair.a, out);
	CHECK_HAS(expect_error(pair.b->rx_cq, in, FI_ETRUNC).flags, FI_RECV | FI_MSG);
	entry = next_entry(pair.a->tx_cq);
	CHECK(entry.err && entry.context == out);
}
