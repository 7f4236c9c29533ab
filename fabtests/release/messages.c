/* Messages between the release and this tree. */
#include "sides.h"

#define CQ_DATA 0x1122334455667788

enum { INJECTED = 32, FLOOD = 600 };

/* Inline, one packet, several packets and a rendezvous. */
static const size_t protocol_sizes[] = { 8, ONE_PIECE, SEVERAL_PIECES, RENDEZVOUS };

static size_t protocol_count(const struct node *node)
{
	return node_is(node, DGRAM) ? 2 : COUNT_OF(protocol_sizes);
}

/* A datagram is lost unless its receive is there first, so the sender waits for this. */
static struct buffer *await_message(struct side *side, size_t len)
{
	struct buffer *in = buffer_new(side->node, len);

	post_recv(side->node, in);
	peer_sync(side->other);
	return in;
}

static void send_each_size(struct side *side)
{
	uint8_t injected[INJECTED];

	for (const size_t *size = telling_sizes(side->node); *size; size++) {
		peer_sync(side->other);
		send_pattern(side->node, *size, *size);
	}
	peer_sync(side->other);
	send_pattern(side->node, 0, 0);
	peer_sync(side->other);
	pattern_fill(injected, INJECTED, INJECTED);
	POST(fi_inject(side->node->ep, injected, INJECTED, side->node->peer));
}

static void receive_size(struct side *side, size_t size)
{
	struct buffer *in = await_message(side, size + 1);

	CHECK_EQ(expect_done(side->node->rx_cq, in).len, size);
	CHECK_PATTERN(in->data, size, size);
	CHECK_ZEROS(in->data + size, 1);
}

static void receive_each_size(struct side *side)
{
	for (const size_t *size = telling_sizes(side->node); *size; size++)
		receive_size(side, *size);
	receive_size(side, 0);
	receive_size(side, INJECTED);
}

TEST(messages_of_every_size_arrive, .kinds = EVERY_KIND, .env = "")
{
	converse(&(struct setup){ 0 }, send_each_size, receive_each_size);
}

static void send_with_data(struct side *side)
{
	struct node *node = side->node;

	for (size_t i = 0; i < protocol_count(node); i++) {
		struct buffer *out = buffer_filled(node, protocol_sizes[i], i);

		peer_sync(side->other);
		SEND(node, out, .flags = FI_REMOTE_CQ_DATA, .data = cq_data_of(node, CQ_DATA + i));
		expect_done(node->tx_cq, out);
	}
}

static void receive_with_data(struct side *side)
{
	struct node *node = side->node;

	for (size_t i = 0; i < protocol_count(node); i++) {
		struct buffer *in = await_message(side, protocol_sizes[i]);
		struct entry entry = expect_done(node->rx_cq, in);

		CHECK_HAS(entry.flags, FI_REMOTE_CQ_DATA);
		CHECK_EQ(entry.data, cq_data_of(node, CQ_DATA + i));
		CHECK_PATTERN(in->data, in->len, i);
		if (node_is(node, UNCONNECTED))
			CHECK_EQ(entry.source, node->peer);
	}
}

TEST(cq_data_and_the_source_arrive, .kinds = EVERY_KIND, .env = "")
{
	converse(&(struct setup){ .caps = test_kind & UNCONNECTED ? FI_SOURCE : 0 }, send_with_data,
		 receive_with_data);
}

static uint64_t tag_of(size_t index)
{
	return 0xa1b2c3d4e5f60700 + index;
}

static void send_tagged(struct side *side)
{
	for (size_t i = 0; i < COUNT_OF(protocol_sizes); i++)
		post_tsend(side->node, buffer_filled(side->node, protocol_sizes[i], i), tag_of(i));
	expect_many(side->node->tx_cq, COUNT_OF(protocol_sizes));
}

/* Every other receive is too short. */
static void receive_tagged_backwards(struct side *side)
{
	struct node *node = side->node;

	CHECK_EQ(await_unexpected(node, tag_of(COUNT_OF(protocol_sizes) - 1)).len, RENDEZVOUS);
	for (size_t i = COUNT_OF(protocol_sizes); i--;) {
		size_t missing = (i + side->connects) % 2 ? 5 : 0;
		struct buffer *in = buffer_new(node, protocol_sizes[i] - missing);
		struct entry entry;

		post_trecv(node, in, tag_of(i));
		entry = expect_error(node->rx_cq, in, missing ? FI_ETRUNC : 0);
		CHECK_EQ(entry.tag, tag_of(i));
		CHECK_EQ(entry.olen, missing);
		CHECK_PATTERN(in->data, in->len, i);
	}
}

TEST(tagged_messages_wait_match_and_truncate, .kinds = MATCHING, .env = "")
{
	converse(&(struct setup){ 0 }, send_tagged, receive_tagged_backwards);
}

static const uint64_t levels[] = { FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE,
				   FI_MATCH_COMPLETE };

static size_t level_count(const struct node *node)
{
	return node_is(node, MATCHING) ? COUNT_OF(levels) : node_is(node, PLAIN) ? 3 : 2;
}

static void send_at_each_level(struct side *side)
{
	struct node *node = side->node;

	for (size_t level = 0; level < level_count(node); level++) {
		for (size_t i = 0; i < protocol_count(node); i++) {
			struct buffer *out = buffer_filled(node, protocol_sizes[i], level);

			peer_sync(side->other);
			SEND(node, out, .flags = levels[level]);
			expect_done(node->tx_cq, out);
		}
	}
}

static void receive_at_each_level(struct side *side)
{
	for (size_t level = 0; level < level_count(side->node); level++) {
		for (size_t i = 0; i < protocol_count(side->node); i++) {
			struct buffer *in = await_message(side, protocol_sizes[i]);

			CHECK_EQ(expect_done(side->node->rx_cq, in).len, in->len);
			CHECK_PATTERN(in->data, in->len, level);
		}
	}
}

TEST(sends_complete_at_each_level, .kinds = EVERY_KIND, .env = "")
{
	converse(&(struct setup){ 0 }, send_at_each_level, receive_at_each_level);
}

static void send_before_any_receive(struct side *side)
{
	struct node *node = side->node;
	struct buffer *matched = buffer_filled(node, 8, 1), *delivered = buffer_filled(node, 8, 2);

	SEND(node, matched, .flags = FI_MATCH_COMPLETE);
	SEND(node, delivered, .flags = FI_DELIVERY_COMPLETE);
	expect_done(node->tx_cq, delivered);
	expect_quiet(node->tx_cq);
	peer_sync(side->other);
	expect_done(node->tx_cq, matched);
}

static void receive_late(struct side *side)
{
	peer_sync(side->other);
	recv_pattern(side->node, 8, 1);
	recv_pattern(side->node, 8, 2);
}

TEST(only_match_complete_waits_for_the_receive, .kinds = MATCHING, .env = "")
{
	converse(&(struct setup){ 0 }, send_before_any_receive, receive_late);
}

static void flood(struct side *side)
{
	for (uint64_t i = 0; i < FLOOD; i++)
		POST(fi_inject(side->node->ep, &i, sizeof(i), side->node->peer));
}

static void absorb_flood(struct side *side)
{
	struct buffer *in = buffer_new(side->node, FLOOD * sizeof(uint64_t));

	for (size_t i = 0; i < FLOOD; i++)
		RECV(side->node, in, SLOT(i, sizeof(uint64_t)));
	expect_many(side->node->rx_cq, FLOOD);
	for (size_t i = 0; i < FLOOD; i++)
		CHECK_EQ(words(in)[i], i);
}

TEST(credits_come_back_during_a_flood, .kinds = MATCHING, .env = "")
{
	converse(&(struct setup){ 0 }, flood, absorb_flood);
}

static void send_all_sorts(struct side *side)
{
	if (!side->released)
		CHECK(!device_has_srqs());
	send_each_size(side);
	flood(side);
}

static void receive_all_sorts(struct side *side)
{
	receive_each_size(side);
	absorb_flood(side);
}

/* The release doesn't count our few buffers, and must never hear of them. */
TEST(the_release_reaches_a_device_with_no_srq, .kinds = MATCHING, .env = "")
{
	current_quirks = "no-srq";
	converse(&(struct setup){ 0 }, send_all_sorts, receive_all_sorts);
}
