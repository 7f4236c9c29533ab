/* Tag matching: masks, order, sources, peek, claim, discard and cancel. */
#include "support.h"

static const size_t protocols[] = { 8, ONE_PIECE, SEVERAL_PIECES, RENDEZVOUS };

/* Sends the pattern for the tag. */
static struct buffer *send_tag(struct node *node, size_t len, uint64_t tag)
{
	struct buffer *out = buffer_filled(node, len, tag);

	post_tsend(node, out, tag);
	return out;
}

static void expect_tag(struct node *node, struct buffer *in, uint64_t tag)
{
	struct entry entry = expect_done(node->rx_cq, in);

	CHECK_EQ(entry.tag, tag);
	CHECK_EQ(entry.len, in->len);
	CHECK_PATTERN(in->data, in->len, tag);
}

static void receive_tag(struct node *node, size_t len, uint64_t tag)
{
	struct buffer *in = buffer_new(node, len);

	post_trecv(node, in, tag);
	expect_tag(node, in, tag);
}

static void probe(struct node *node, uint64_t tag, uint64_t flags, void *context)
{
	struct fi_msg_tagged msg = { .addr = FI_ADDR_UNSPEC, .tag = tag, .context = context };

	POST(fi_trecvmsg(node->ep, &msg, flags));
}

static void expect_absent(struct node *node, uint64_t tag)
{
	probe(node, tag, FI_PEEK, node);
	expect_error(node->rx_cq, node, FI_ENOMSG);
}

TEST(every_bit_of_the_tag_counts, .kinds = MATCHING)
{
	struct pair pair = PAIR();
	struct buffer *in[64];

	for (int bit = 0; bit < 64; bit++)
		post_trecv(pair.b, in[bit] = buffer_new(pair.b, 8), 1ULL << bit);
	for (int bit = 63; bit >= 0; bit--) {
		send_tag(pair.a, 8, 1ULL << bit);
		expect_tag(pair.b, in[bit], 1ULL << bit);
	}
}

TEST(ignored_bits_match_anything, .kinds = MATCHING)
{
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, 8);

	RECV(pair.b, in, .flags = FI_TAGGED, .tag = 0x12ff, .ignore = 0xf0000000000000ff);
	send_tag(pair.a, 8, 0x1334);
	send_tag(pair.a, 8, 0xa000000000001234);
	expect_tag(pair.b, in, 0xa000000000001234);
	receive_tag(pair.b, 8, 0x1334);
}

TEST(exact_and_masked_receives_match_in_posting_order, .kinds = MATCHING)
{
	struct pair pair = PAIR();
	struct buffer *in[6];

	for (size_t i = 0; i < COUNT_OF(in); i++)
		RECV(pair.b, in[i] = buffer_new(pair.b, 8), .flags = FI_TAGGED, .tag = 5,
		     .ignore = i % 3 == 1 ? ~0ULL : 0);
	for (size_t i = 0; i < COUNT_OF(in); i++) {
		send_tag(pair.a, 8, 5);
		expect_tag(pair.b, in[i], 5);
	}
}

TEST(wildcard_takes_the_oldest_unexpected_message, .kinds = MATCHING)
{
	struct pair pair = PAIR();

	for (size_t i = 0; i < COUNT_OF(protocols); i++)
		send_tag(pair.a, protocols[3 - i], 9 - i);
	await_unexpected(pair.b, 6);
	for (size_t i = 0; i < COUNT_OF(protocols); i++) {
		struct buffer *in = buffer_new(pair.b, protocols[3 - i]);

		RECV(pair.b, in, .flags = FI_TAGGED, .ignore = ~0ULL);
		expect_tag(pair.b, in, 9 - i);
	}
	expect_many(pair.a->tx_cq, COUNT_OF(protocols));
}

TEST(tagged_and_untagged_never_match_each_other, .kinds = MATCHING)
{
	struct pair pair = PAIR();
	struct buffer *any_tag = buffer_new(pair.b, 8), *untagged = buffer_new(pair.b, 8);

	RECV(pair.b, any_tag, .flags = FI_TAGGED, .ignore = ~0ULL);
	send_pattern(pair.a, 8, 1);
	send_tag(pair.a, 8, 0);
	expect_tag(pair.b, any_tag, 0);
	recv_pattern(pair.b, 8, 1);
	post_recv(pair.b, untagged);
	send_tag(pair.a, 8, 0);
	await_unexpected(pair.b, 0);
	expect_quiet(pair.b->rx_cq);
}

TEST(peek_describes_a_message_and_leaves_it, .kinds = MATCHING)
{
	struct pair pair = PAIR(.caps = test_kind == RDM ? FI_SOURCE : 0);

	for (size_t i = 0; i < COUNT_OF(protocols); i++) {
		struct entry entry;

		expect_absent(pair.b, i);
		SEND(pair.a, buffer_filled(pair.a, protocols[i], i), .tag = i, .data = 77,
		     .flags = FI_TAGGED | FI_REMOTE_CQ_DATA);
		entry = await_unexpected(pair.b, i);
		CHECK_HAS(entry.flags, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA);
		CHECK(entry.len == protocols[i] && entry.tag == i && entry.data == 77);
		CHECK(test_kind != RDM || entry.source == pair.b->peer);
		receive_tag(pair.b, protocols[i], i);
		expect_absent(pair.b, i);
	}
}

TEST(claimed_message_goes_only_to_its_claimant, .kinds = MATCHING)
{
	struct pair pair = PAIR();

	for (size_t i = 0; i < COUNT_OF(protocols); i++) {
		struct buffer *in = buffer_new(pair.b, protocols[i]),
			      *rival = buffer_new(pair.b, 4);
		struct fi_context claim;

		send_tag(pair.a, protocols[i], i);
		await_unexpected(pair.b, i);
		probe(pair.b, i, FI_PEEK | FI_CLAIM, &claim);
		CHECK_EQ(expect_done(pair.b->rx_cq, &claim).len, protocols[i]);
		expect_absent(pair.b, i);
		post_trecv(pair.b, rival, i);
		RECV(pair.b, in, .flags = FI_TAGGED | FI_CLAIM, .tag = i, .context = &claim);
		CHECK_EQ(expect_done(pair.b->rx_cq, &claim).len, protocols[i]);
		CHECK_PATTERN(in->data, in->len, i);
		send_tag(pair.a, 4, i);
		expect_tag(pair.b, rival, i);
		expect_many(pair.a->tx_cq, 2);
	}
}

TEST(discarded_message_is_gone_and_its_send_completes, .kinds = MATCHING)
{
	struct pair pair = PAIR();

	for (size_t i = 0; i < 2 * COUNT_OF(protocols); i++) {
		struct buffer *out = send_tag(pair.a, protocols[i / 2], i);
		struct fi_context claim;

		await_unexpected(pair.b, i);
		if (i % 2) {
			probe(pair.b, i, FI_PEEK | FI_CLAIM, &claim);
			expect_done(pair.b->rx_cq, &claim);
		}
		probe(pair.b, i, (i % 2 ? FI_CLAIM : FI_PEEK) | FI_DISCARD, &claim);
		expect_done(pair.b->rx_cq, &claim);
		expect_done(pair.a->tx_cq, out);
		expect_absent(pair.b, i);
	}
	transfer(pair.a, pair.b, 8);
}

TEST(senseless_claims_are_refused, .kinds = MATCHING)
{
	struct pair pair = PAIR();
	struct fi_msg_tagged msg = { .addr = FI_ADDR_UNSPEC };

	CHECK_REFUSED(fi_trecvmsg(pair.b->ep, &msg, FI_CLAIM));
	CHECK_REFUSED(fi_trecvmsg(pair.b->ep, &msg, FI_PEEK | FI_CLAIM));
	CHECK_REFUSED(fi_trecvmsg(pair.b->ep, &msg, FI_DISCARD));
}

TEST(closing_frees_unexpected_and_claimed_messages, .kinds = MATCHING)
{
	struct pair pair = PAIR();
	struct fi_context claim;
	struct buffer *out;

	send_tag(pair.a, SEVERAL_PIECES, 1);
	send_tag(pair.a, 8, 2);
	expect_many(pair.a->tx_cq, 2);
	out = send_tag(pair.a, RENDEZVOUS, 3);
	await_unexpected(pair.b, 3);
	probe(pair.b, 2, FI_PEEK | FI_CLAIM, &claim);
	expect_done(pair.b->rx_cq, &claim);
	node_close(pair.b);
	CHECK_EQ(next_entry(pair.a->tx_cq).context, out);
}

TEST(cancelled_receive_is_reported_and_matches_no_more, .kinds = MATCHING)
{
	static const struct op receives[] = { { .flags = 0 },
					      { .flags = FI_TAGGED, .tag = 4 },
					      { .flags = FI_TAGGED, .ignore = 0xf } };
	struct pair pair = PAIR();

	for (size_t i = 0; i < COUNT_OF(receives); i++) {
		struct buffer *doomed = buffer_new(pair.b, 8), *kept = buffer_new(pair.b, 8);

		POST(try_recv(pair.b, doomed, &receives[i]));
		POST(try_recv(pair.b, kept, &receives[i]));
		CHECK_OK(fi_cancel(&pair.b->ep->fid, doomed));
		CHECK_HAS(expect_error(pair.b->rx_cq, doomed, FI_ECANCELED).flags,
			  FI_RECV | (receives[i].flags ?: FI_MSG));
		SEND(pair.a, buffer_filled(pair.a, 8, 1), .flags = receives[i].flags, .tag = 4);
		expect_done(pair.b->rx_cq, kept);
		CHECK_ZEROS(doomed->data, 8);
		fi_cancel(&pair.b->ep->fid, kept);
		fi_cancel(&pair.b->ep->fid, doomed);
	}
	expect_quiet(pair.b->rx_cq);
}

TEST(receive_held_by_the_device_cannot_be_cancelled, .kinds = PLAIN | DGRAM, .not_on_iwarp = PLAIN)
{
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, 8);

	post_recv(pair.b, in);
	CHECK_ERR(fi_cancel(&pair.b->ep->fid, in), FI_EBUSY);
	CHECK_OK(fi_cancel(&pair.b->ep->fid, &pair));
	send_pattern(pair.a, 8, 1);
	expect_done(pair.b->rx_cq, in);
}

/* libfabric report 3196. */
TEST(directed_receive_matches_only_its_source, .kinds = RDM)
{
	struct node *node = NODE(.caps = FI_DIRECTED_RECV | FI_SOURCE);
	struct node *a = node_add_client(node, &node->setup);
	fi_addr_t from_a = node->peer;
	struct node *b = node_add_client(node, &node->setup);

	for (int round = 0; round < 4; round++) {
		struct buffer *in = buffer_new(node, 8);
		uint64_t class = round % 2 ? FI_TAGGED : 0;
		bool late = round < 2;

		if (!late)
			RECV(node, in, .flags = class, .addr = &from_a);
		SEND(b, buffer_filled(b, 8, 2), .flags = class | FI_DELIVERY_COMPLETE);
		next_done(b->tx_cq);
		SEND(a, buffer_filled(a, 8, 1), .flags = class | FI_DELIVERY_COMPLETE);
		next_done(a->tx_cq);
		if (late)
			RECV(node, in, .flags = class, .addr = &from_a);
		CHECK_EQ(expect_done(node->rx_cq, in).source, from_a);
		CHECK_PATTERN(in->data, 8, 1);
		RECV(node, in, .flags = class);
		CHECK_EQ(expect_done(node->rx_cq, in).source, node->peer);
		CHECK_PATTERN(in->data, 8, 2);
	}
}

/* libfabric report 3196. */
TEST(message_from_a_source_inserted_later_matches_it, .kinds = RDM)
{
	struct node *node = NODE(.caps = FI_DIRECTED_RECV | FI_SOURCE), *early = NODE();
	struct address address = node_address(node);
	struct buffer *in = buffer_new(node, 8);

	node_dial(early, &address);
	send_tag(early, 8, 1);
	CHECK_EQ(await_unexpected(node, 1).source, FI_ADDR_NOTAVAIL);
	address = node_address(early);
	node_dial(node, &address);
	RECV(node, in, .flags = FI_TAGGED, .tag = 1, .addr = &node->peer);
	CHECK_EQ(expect_done(node->rx_cq, in).source, node->peer);
}

TEST(source_of_a_receive_is_ignored_without_directed_recv, .kinds = RDM)
{
	struct pair pair = PAIR();
	struct node *other = node_add_client(pair.b, &pair.b->setup);
	struct buffer *in = buffer_new(pair.b, 8);

	RECV(pair.b, in, .addr = &pair.b->peer);
	send_pattern(pair.a, 8, 1);
	expect_done(pair.b->rx_cq, in);
	transfer(other, pair.b, 8);
}

TEST(messages_are_found_among_thousands, .kinds = RDM)
{
	enum { COUNT = 1000, STRIDE = 617 };
	struct pair pair = PAIR(.rx_size = COUNT);
	struct buffer *in = buffer_new(pair.b, COUNT * sizeof(uint64_t));

	for (uint64_t i = 0; i < COUNT; i++)
		RECV(pair.b, in, SLOT(i, sizeof(i)), .flags = FI_TAGGED, .tag = i << 32);
	for (uint64_t i = 0; i < (uint64_t)2 * COUNT; i++) {
		uint64_t number = i * STRIDE % COUNT;

		POST(fi_tinject(pair.a->ep, &number, 8, pair.a->peer, number << 32 | i / COUNT));
	}
	expect_many(pair.b->rx_cq, COUNT);
	for (uint64_t i = 0; i < COUNT; i++) {
		CHECK_EQ(words(in)[i], i);
		RECV(pair.b, in, .len = 8, .flags = FI_TAGGED, .tag = i << 32 | 1);
		next_done(pair.b->rx_cq);
		CHECK_EQ(words(in)[0], i);
	}
}
