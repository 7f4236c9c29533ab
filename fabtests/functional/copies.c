/* What long messages ask of the device: requests, copies, and bounce buffers for those. */
#include "support.h"

TESTS_ARE_OVER(VERBS);

/* Sends the first `len` bytes, and returns how many posts and requests that took. */
static struct fi_weft_stats send_counted(struct pair pair, struct buffer *out, size_t len,
					 void *desc)
{
	struct fi_weft_stats before = node_stats(pair.a), after;
	struct buffer *in = buffer_new(pair.b, len);

	pattern_fill(out->data, len, len);
	post_recv(pair.b, in);
	POST(fi_send(pair.a->ep, out->data, len, desc, pair.a->peer, out));
	expect_done(pair.a->tx_cq, out);
	memset(out->data, 0, len);
	CHECK_EQ(expect_done(pair.b->rx_cq, in).len, len);
	CHECK_PATTERN(in->data, len, len);
	after = node_stats(pair.a);
	after.posts -= before.posts;
	after.requests -= before.requests;
	after.cache_hits -= before.cache_hits;
	after.cache_misses -= before.cache_misses;
	return after;
}

TEST(each_copied_piece_is_posted_before_the_next_is_copied)
{
	struct pair pair = PAIR();
	struct fi_weft_stats took;

	transfer(pair.a, pair.b, 8);
	took = send_counted(pair, buffer_new(pair.a, SEVERAL_PIECES), SEVERAL_PIECES, NULL);
	CHECK_GE(took.requests, 3);
	CHECK_EQ(took.posts, took.requests);
	CHECK_EQ(took.cache_hits + took.cache_misses, 0);
}

/* Pieces that need no copy go down in one post. */
TEST(a_buffer_with_a_descriptor_is_sent_in_place)
{
	struct pair pair = PAIR(.descriptors = true);
	struct buffer *out = buffer_exposed(pair.a, 64 * KIB, FI_SEND);
	struct fi_weft_stats took;

	transfer(pair.a, pair.b, 8);
	took = send_counted(pair, out, SEVERAL_PIECES, out->desc);
	CHECK_GE(took.requests, 3);
	CHECK_LE(took.posts, took.requests - 2);
	for (size_t len = 8 * KIB - 1; len < out->len; len = len * 2 + 1)
		for (size_t more = 0; more < 3; more++)
			send_counted(pair, out, MIN_OF(len + more, out->len), out->desc);
}

TEST(reads_and_writes_with_a_descriptor_need_no_bounce_buffer, .env = "FI_WEFT_RX_BUFFERS=16")
{
	enum { COUNT = 24, LEN = 12000 };
	struct pair pair = PAIR(.caps = FI_RMA, .descriptors = true);
	struct buffer *out = buffer_filled(pair.a, (size_t)COUNT * LEN, 1);
	struct buffer *in = buffer_new(pair.a, out->len);
	struct buffer *remote = buffer_exposed(pair.b, out->len, ACCESS_ALL);
	uint64_t at_rest;

	transfer(pair.a, pair.b, 8);
	at_rest = node_stats(pair.a).pinned_bytes;
	for (size_t i = 0; i < COUNT; i++)
		WRITE(pair.a, out, remote, SLOT(i, LEN), .remote_offset = i * LEN);
	expect_many(pair.a->tx_cq, COUNT);
	for (size_t i = 0; i < COUNT; i++)
		READ(pair.a, in, remote, SLOT(i, LEN), .remote_offset = i * LEN);
	expect_many(pair.a->tx_cq, COUNT);
	CHECK_PATTERN(in->data, in->len, 1);
	CHECK_LE(node_stats(pair.a).pinned_bytes, at_rest);
}

TEST(a_buffer_in_the_cache_is_sent_in_place)
{
	struct pair pair = PAIR();
	struct buffer *out = buffer_new(pair.a, RENDEZVOUS);
	struct fi_weft_stats took;

	send_counted(pair, out, RENDEZVOUS, NULL);
	if (!send_counted(pair, out, RENDEZVOUS, NULL).cache_hits)
		test_skip("registrations are not cached here");
	took = send_counted(pair, out, SEVERAL_PIECES, NULL);
	CHECK_EQ(took.cache_hits, 1);
	CHECK_GE(took.requests, 3);
	CHECK_LE(took.posts, took.requests - 2);
}

/* The sender posts a bind and an offer. Revoking the key again would crash Soft-RoCE's kernel. */
TEST(a_rendezvous_needs_no_request_to_revoke_its_key, .env = "FI_WEFT_COPY_SIZE=0")
{
	struct pair pair = PAIR(.descriptors = true);
	struct buffer *out = buffer_new(pair.a, RENDEZVOUS);
	uint64_t fewest = UINT64_MAX;

	/* A keepalive may come with some of them. */
	for (int round = 0; round < 5; round++) {
		uint64_t requests = send_counted(pair, out, RENDEZVOUS, out->desc).requests;

		fewest = MIN_OF(fewest, requests);
	}
	CHECK_LE(fewest, 2);
}

TEST(bounce_buffers_grow_with_a_burst_and_are_given_back, .kinds = MATCHING,
     .env = "FI_WEFT_RX_BUFFERS=16")
{
	enum { COUNT = 24, LEN = 12000 };
	struct pair pair = PAIR(.caps = FI_RMA);
	struct buffer *local = buffer_filled(pair.a, (size_t)COUNT * LEN, 1);
	struct buffer *remote = buffer_exposed(pair.b, local->len, ACCESS_ALL);
	uint64_t at_rest;

	transfer(pair.a, pair.b, 8);
	at_rest = node_stats(pair.a).pinned_bytes;
	for (size_t i = 0; i < COUNT; i++)
		WRITE(pair.a, local, remote, SLOT(i, LEN), .remote_offset = i * LEN);
	CHECK_GE(node_stats(pair.a).pinned_bytes, at_rest + LEN);
	expect_many(pair.a->tx_cq, COUNT);
	CHECK_PATTERN(remote->data, remote->len, 1);
	WAIT_UNTIL(usleep(10000) || node_stats(pair.a).pinned_bytes <= at_rest);
	transfer(pair.a, pair.b, SEVERAL_PIECES);
}
