/* FI_MORE chains, FI_FENCE, and queues that fill up. */
#include "support.h"

static uint64_t posts_by(struct node *node)
{
	return node_stats(node).posts;
}

/* On iWARP its atomics would be packets too, and more than the peer has buffers for. */
TEST(mixed_chain_goes_down_in_one_post, .kinds = RELIABLE, .over = VERBS, .not_on_iwarp = RELIABLE)
{
	enum { ROUNDS = 4, SIZE = 16 };
	struct pair pair = PAIR(.caps = FI_RMA | FI_ATOMIC);
	struct buffer *out = buffer_exposed(pair.a, (size_t)ROUNDS * SIZE, ACCESS_LOCAL);
	struct buffer *in = buffer_exposed(pair.a, out->len, ACCESS_LOCAL);
	struct buffer *adds = buffer_exposed(pair.a, out->len, ACCESS_LOCAL);
	struct buffer *sink = buffer_exposed(pair.b, out->len, ACCESS_ALL);
	struct buffer *source = buffer_exposed(pair.b, out->len, ACCESS_ALL);
	struct buffer *word = buffer_exposed(pair.b, 8, ACCESS_ALL);
	struct buffer *inbox = buffer_new(pair.b, out->len);
	uint64_t posts;

	pattern_fill(out->data, out->len, 1);
	pattern_fill(source->data, source->len, 2);
	transfer(pair.a, pair.b, 8);
	progress_for(0);
	posts = posts_by(pair.a);
	for (size_t i = 0; i < ROUNDS; i++) {
		words(adds)[2 * i] = 1;
		RECV(pair.b, inbox, SLOT(i, SIZE));
		WRITE(pair.a, out, sink, SLOT(i, SIZE), .remote_offset = i * SIZE,
		      .flags = FI_MORE);
		READ(pair.a, in, source, SLOT(i, SIZE), .remote_offset = i * SIZE,
		     .flags = FI_MORE);
		FETCH_ADD(pair.a, adds, word, SLOT(i, SIZE), .flags = FI_MORE);
		SEND(pair.a, out, SLOT(i, SIZE), .flags = i < ROUNDS - 1 ? FI_MORE : 0);
	}
	CHECK_EQ(posts_by(pair.a), posts + 1);
	CHECK_GE(node_stats(pair.a).longest_chain, 4 * ROUNDS);
	expect_many(pair.a->tx_cq, (size_t)4 * ROUNDS);
	expect_many(pair.b->rx_cq, ROUNDS);
	CHECK_PATTERN(sink->data, sink->len, 1);
	CHECK_PATTERN(inbox->data, inbox->len, 1);
	CHECK_PATTERN(in->data, in->len, 2);
	CHECK_EQ(words(word)[0], ROUNDS);
}

TEST(progress_flushes_an_unfinished_chain, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, 8), *out = buffer_filled(pair.a, 8, 1);

	transfer(pair.a, pair.b, 8);
	RECV(pair.b, in, .flags = FI_MORE);
	SEND(pair.a, out, .flags = FI_MORE);
	expect_done(pair.b->rx_cq, in);
	expect_done(pair.a->tx_cq, out);
	CHECK_PATTERN(in->data, 8, 1);
}

TEST(a_refused_call_flushes_the_chain, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, 8), *out = buffer_new(pair.a, MIB);

	transfer(pair.a, pair.b, 8);
	post_recv(pair.b, in);
	pair.a->paused = true;
	SEND(pair.a, out, .len = 8, .flags = FI_MORE);
	CHECK_REFUSED(try_send(pair.a, out, OP(.flags = FI_INJECT | FI_MORE)));
	expect_done(pair.b->rx_cq, in);
}

TEST(chained_injects_keep_their_own_data, .kinds = EVERY_KIND)
{
	enum { COUNT = 100, SIZE = 32 };
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, (size_t)COUNT * SIZE),
		      *out = buffer_new(pair.a, SIZE);

	transfer(pair.a, pair.b, 8);
	for (size_t i = 0; i < COUNT; i++)
		RECV(pair.b, in, SLOT(i, SIZE), .flags = i < COUNT - 1 ? FI_MORE : 0);
	for (size_t i = 0; i < COUNT; i++) {
		pattern_fill(out->data, SIZE, i);
		SEND(pair.a, out, .flags = FI_INJECT | (i < COUNT - 1 ? FI_MORE : 0));
	}
	expect_many(pair.b->rx_cq, COUNT);
	for (size_t i = 0; i < COUNT; i++)
		CHECK_PATTERN(in->data + i * SIZE, SIZE, i);
}

TEST(a_chain_may_change_its_destination, .kinds = UNCONNECTED)
{
	struct node *sender = NODE(), *targets[3];
	fi_addr_t addrs[COUNT_OF(targets)];

	for (size_t i = 0; i < COUNT_OF(targets); i++) {
		targets[i] = node_add_client(sender, &sender->setup);
		addrs[i] = sender->peer;
		transfer(sender, targets[i], 8);
		post_recv(targets[i], buffer_new(targets[i], 100));
	}
	sender->paused = true;
	for (size_t i = 0; i < COUNT_OF(targets); i++)
		SEND(sender, buffer_new(sender, 10 + i), .addr = &addrs[i],
		     .flags = i < COUNT_OF(targets) - 1 ? FI_MORE : 0);
	for (size_t i = 0; i < COUNT_OF(targets); i++)
		CHECK_EQ(next_done(targets[i]->rx_cq).len, 10 + i);
}

TEST(fenced_write_waits_for_an_earlier_read, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA | FI_FENCE);
	struct buffer *remote = buffer_exposed(pair.b, RENDEZVOUS, ACCESS_ALL);
	struct buffer *in = buffer_new(pair.a, RENDEZVOUS), *out = buffer_filled(pair.a, 64, 99);

	for (uint64_t round = 0; round < 6; round++) {
		pattern_fill(remote->data, remote->len, round);
		READ(pair.a, in, remote, .flags = round % 2 ? FI_MORE : 0);
		WRITE(pair.a, out, remote, .remote_offset = RENDEZVOUS - 64,
		      .flags = FI_FENCE | FI_DELIVERY_COMPLETE);
		expect_done(pair.a->tx_cq, in);
		expect_done(pair.a->tx_cq, out);
		CHECK_PATTERN(in->data, in->len, round);
		CHECK_PATTERN(remote->data + RENDEZVOUS - 64, 64, 99);
	}
}

TEST(fenced_read_sees_what_the_target_did_for_earlier_operations, .kinds = MATCHING)
{
	struct pair pair = PAIR(.caps = FI_RMA | FI_ATOMIC | FI_FENCE);
	struct buffer *remote = buffer_exposed(pair.b, RENDEZVOUS, ACCESS_ALL);
	struct buffer *in = buffer_new(pair.a, RENDEZVOUS);
	const uint32_t five = 5;

	transfer(pair.a, pair.b, 8);
	pair.b->paused = true;
	POST(fi_atomic(pair.a->ep, &five, 1, NULL, pair.a->peer, remote->addr, remote->key,
		       FI_UINT32, FI_SUM, NULL));
	READ(pair.a, in, remote, .len = 4, .flags = FI_FENCE);
	progress_for(0.05);
	pair.b->paused = false;
	expect_many(pair.a->tx_cq, 2);
	CHECK_EQ(*(uint32_t *)view(in->data), 5);

	post_recv(pair.b, remote);
	post_send(pair.a, buffer_filled(pair.a, RENDEZVOUS, 1));
	READ(pair.a, in, remote, .flags = FI_FENCE);
	expect_many(pair.a->tx_cq, 2);
	CHECK_PATTERN(in->data, in->len, 1);
}

TEST(fence_holds_back_later_operations_too, .kinds = MATCHING)
{
	struct pair pair = PAIR(.caps = FI_FENCE);
	struct buffer *first = buffer_new(pair.b, 8), *second = buffer_new(pair.b, 8);
	struct buffer *slow = buffer_new(pair.b, RENDEZVOUS);

	post_trecv(pair.b, first, 2);
	post_trecv(pair.b, second, 3);
	post_tsend(pair.a, buffer_new(pair.a, RENDEZVOUS), 1);
	SEND(pair.a, buffer_new(pair.a, 8), .tag = 2, .flags = FI_TAGGED | FI_FENCE);
	post_tsend(pair.a, buffer_new(pair.a, 8), 3);
	await_unexpected(pair.b, 1);
	expect_quiet(pair.b->rx_cq);
	post_trecv(pair.b, slow, 1);
	expect_done(pair.b->rx_cq, slow);
	expect_done(pair.b->rx_cq, first);
	expect_done(pair.b->rx_cq, second);
	expect_many(pair.a->tx_cq, 3);
}

/* libfabric report 10150. */
TEST(injects_reclaim_slots_with_only_the_receive_queue_read, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.tx_size = 32);
	size_t count = 10 * pair.a->info->tx_attr->size, sent = 0;
	struct buffer *in = buffer_new(pair.b, sizeof(sent));

	pair.a->paused = true;
	for (size_t received = 0; received < count; received++) {
		struct waiter waiter = { 0 };
		struct entry entry;

		post_recv(pair.b, in);
		while (!cq_take(pair.b->rx_cq, &entry)) {
			while (sent < count &&
			       !fi_inject(pair.a->ep, &sent, sizeof(sent), pair.a->peer))
				sent++;
			CHECK(!cq_take(pair.a->rx_cq, &entry));
			waiter_step(&waiter, "an injected message");
		}
		CHECK_EQ(entry.err, 0);
		CHECK_EQ(words(in)[0], received);
	}
	expect_quiet(pair.a->tx_cq);
}

TEST(full_send_queue_returns_eagain_and_recovers, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.tx_size = 16);
	struct buffer *out = buffer_filled(pair.a, 100, 1);
	size_t accepted = 0;
	ssize_t ret;

	transfer(pair.a, pair.b, 8);
	while (!(ret = try_send(pair.a, out, OP())))
		CHECK_LE(++accepted, 100000);
	CHECK_ERR(ret, FI_EAGAIN);
	CHECK_GE(accepted, pair.a->info->tx_attr->size);
	for (size_t i = 0; i < accepted; i++)
		recv_pattern(pair.b, 100, 1);
	expect_many(pair.a->tx_cq, accepted);
	transfer(pair.a, pair.b, 8);
}

TEST(full_receive_queue_returns_eagain_and_recovers, .kinds = PLAIN | DGRAM, .not_on_iwarp = PLAIN)
{
	struct pair pair = PAIR(.rx_size = 16);
	struct buffer *in = buffer_new(pair.b, 8);
	size_t accepted = 0;
	ssize_t ret;

	while (!(ret = try_recv(pair.b, in, OP())))
		CHECK_LE(++accepted, 100000);
	CHECK_ERR(ret, FI_EAGAIN);
	CHECK_GE(accepted, pair.b->info->rx_attr->size);
	CHECK_EQ(node_stats(pair.b).again_receive_queue, 1);
	send_pattern(pair.a, 8, 1);
	expect_done(pair.b->rx_cq, in);
	CHECK_OK(try_recv(pair.b, in, OP()));
}

TEST(unreported_writes_never_clog_the_queue, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA, .tx_size = 16, .selective = true);
	struct buffer *remote = buffer_exposed(pair.b, (size_t)500 * 8, ACCESS_ALL);
	struct buffer *out = buffer_filled(pair.a, remote->len, 1);

	for (size_t i = 0; i < 500; i++)
		WRITE(pair.a, out, remote, SLOT(i, 8), .remote_offset = i * 8,
		      .flags = i < 499 ? FI_MORE : FI_COMPLETION | FI_DELIVERY_COMPLETE | FI_FENCE);
	expect_done(pair.a->tx_cq, CONTEXT(500));
	CHECK_PATTERN(remote->data, remote->len, 1);
}
