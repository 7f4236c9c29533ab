/* FI_MULTI_RECV: many messages packed into one buffer. */
#include "support.h"

static size_t minimum = 100;

static void set_minimum(struct node *node)
{
	size_t found = 0, len = sizeof(found);

	CHECK_OK(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &minimum, len));
	CHECK_OK(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &found, &len));
	CHECK_EQ(found, minimum);
}

#define MULTI_RECV_PAIR(...) PAIR(.caps = FI_MULTI_RECV, .before_enable = set_minimum, __VA_ARGS__)

/* The release comes with the last message or in an entry of its own. */
static void expect_release(struct node *node, struct buffer *in, const struct entry *last)
{
	if (!(last->flags & FI_MULTI_RECV))
		CHECK_EQ(expect_done(node->rx_cq, in).flags, FI_MULTI_RECV);
}

/* Four messages of 256 bytes leave less than the minimum of a 1,100-byte buffer. */
static void expect_four_packed(struct node *node, struct buffer *in, size_t first_seed)
{
	struct entry entry;

	for (size_t i = 0; i < 4; i++) {
		entry = expect_done(node->rx_cq, in);
		CHECK_HAS(entry.flags, FI_RECV | FI_MSG);
		CHECK(i == 3 || !(entry.flags & FI_MULTI_RECV));
		CHECK_EQ(entry.buf, in->data + i * 256);
		CHECK_EQ(entry.len, 256);
		CHECK_PATTERN(entry.buf, 256, first_seed + i);
	}
	expect_release(node, in, &entry);
}

TEST(messages_are_packed_until_the_minimum, .kinds = MATCHING)
{
	struct pair pair = MULTI_RECV_PAIR();
	struct buffer *first = buffer_new(pair.b, 1100), *second = buffer_new(pair.b, 1100);

	RECV(pair.b, first, .flags = FI_MULTI_RECV);
	RECV(pair.b, second, .flags = FI_MULTI_RECV);
	for (size_t i = 0; i < 9; i++)
		send_pattern(pair.a, 256, i);
	expect_four_packed(pair.b, first, 0);
	expect_four_packed(pair.b, second, 4);
	recv_pattern(pair.b, 256, 8);
}

TEST(waiting_messages_fill_a_new_buffer, .kinds = MATCHING)
{
	struct pair pair =
		MULTI_RECV_PAIR(.tx_flags = FI_DELIVERY_COMPLETE, .rx_flags = FI_MULTI_RECV);

	for (size_t i = 0; i < 8; i++)
		send_pattern(pair.a, 256, i);
	for (size_t i = 0; i < 8; i += 4) {
		struct buffer *in = buffer_new(pair.b, 1100);

		post_recv(pair.b, in);
		expect_four_packed(pair.b, in, i);
	}
}

TEST(release_is_reported_on_a_selective_queue, .kinds = MATCHING)
{
	struct pair pair = MULTI_RECV_PAIR(.selective = true, .tx_flags = FI_COMPLETION);
	struct buffer *in = buffer_new(pair.b, 1100);

	RECV(pair.b, in, .flags = FI_MULTI_RECV);
	for (size_t i = 0; i < 4; i++)
		send_pattern(pair.a, 256, i);
	CHECK_HAS(expect_done(pair.b->rx_cq, in).flags, FI_MULTI_RECV);
	CHECK_PATTERN(in->data + 768, 256, 3);
	expect_quiet(pair.b->rx_cq);
}

TEST(message_longer_than_the_whole_buffer_is_truncated, .kinds = MATCHING)
{
	struct pair pair = MULTI_RECV_PAIR();
	struct buffer *in = buffer_new(pair.b, 500);
	struct entry entry;

	RECV(pair.b, in, .flags = FI_MULTI_RECV);
	send_pattern(pair.a, 600, 1);
	entry = expect_error(pair.b->rx_cq, in, FI_ETRUNC);
	CHECK_EQ(entry.olen, 100);
	CHECK_PATTERN(in->data, 500, 1);
	expect_release(pair.b, in, &entry);
	transfer(pair.a, pair.b, 8);
}

TEST(partly_filled_buffer_can_be_cancelled, .kinds = MATCHING)
{
	struct pair pair = MULTI_RECV_PAIR();
	struct buffer *in = buffer_new(pair.b, 1100);

	RECV(pair.b, in, .flags = FI_MULTI_RECV);
	send_pattern(pair.a, 256, 1);
	expect_done(pair.b->rx_cq, in);
	CHECK_OK(fi_cancel(&pair.b->ep->fid, in));
	expect_error(pair.b->rx_cq, in, FI_ECANCELED);
	transfer(pair.a, pair.b, 8);
}

static size_t size_of_message(size_t number)
{
	static const size_t sizes[] = { 9, RENDEZVOUS / 2, 700, SEVERAL_PIECES, 64, 5001, 0 };

	return sizes[number % COUNT_OF(sizes)];
}

/* libfabric report 5599. Clearing a released buffer exposes any message that comes after. */
TEST(three_senders_fill_two_buffers_with_mixed_sizes, .kinds = RDM)
{
	enum { SENDERS = 3, MESSAGES = 30 * SENDERS };
	struct node *node, *senders[SENDERS];
	bool seen[MESSAGES] = { false };
	size_t releases = 0;

	minimum = RENDEZVOUS / 2;
	node = NODE(.caps = FI_MULTI_RECV, .before_enable = set_minimum);
	for (size_t i = 0; i < 2; i++)
		RECV(node, buffer_new(node, 3 * minimum), .flags = FI_MULTI_RECV);
	for (size_t i = 0; i < SENDERS; i++)
		senders[i] = node_add_client(node, &(struct setup){ 0 });
	for (size_t i = 0; i < MESSAGES; i++)
		SEND(senders[i % SENDERS],
		     buffer_filled(senders[i % SENDERS], size_of_message(i), i),
		     .flags = FI_REMOTE_CQ_DATA, .data = i);

	for (size_t received = 0; received < MESSAGES;) {
		struct entry entry = next_done(node->rx_cq);
		struct buffer *in = entry.context;

		if (entry.flags & FI_RECV) {
			CHECK(entry.data < MESSAGES && !seen[entry.data]);
			CHECK_EQ(entry.len, size_of_message(entry.data));
			CHECK_LE((uint8_t *)entry.buf + entry.len, in->data + in->len);
			CHECK_GE(entry.buf, in->data);
			CHECK_PATTERN(entry.buf, entry.len, entry.data);
			seen[entry.data] = true;
			received++;
		}
		if (entry.flags & FI_MULTI_RECV) {
			memset(view(in->data), 0, in->len);
			in->len = 0; /* so that a second release, or a late message, fails above */
			RECV(node, buffer_new(node, 3 * minimum), .flags = FI_MULTI_RECV);
			releases++;
		}
	}
	CHECK(releases >= 4 && releases <= 8);
	for (size_t i = 0; i < SENDERS; i++)
		expect_many(senders[i]->tx_cq, MESSAGES / SENDERS);
}
