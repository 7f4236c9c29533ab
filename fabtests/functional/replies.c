/* Replies that share a packet: each still ends its own operation, with its own outcome. */
#include "support.h"

enum { COUNT = 24 };

/* 32-bit integers are always the target CPU's. */
static void post_fetch_add(struct node *node, const struct buffer *remote, uint64_t key,
			   uint32_t *old, size_t number)
{
	static const uint32_t one = 1;

	POST(fi_fetch_atomic(node->ep, &one, 1, NULL, old, NULL, node->peer, remote->addr, key,
			     FI_UINT32, FI_SUM, CONTEXT(number + 1)));
}

/* Completions are not ordered: one that had to queue also waits for its own send to end. */
static void take_outcomes(struct node *node, int errors[COUNT])
{
	bool ended[COUNT] = { false };

	for (size_t i = 0; i < COUNT; i++) {
		struct entry entry = next_entry(node->tx_cq);
		size_t number = CONTEXT_NUMBER(entry.context) - 1;

		CHECK(number < COUNT && !ended[number]);
		ended[number] = true;
		errors[number] = entry.err;
	}
}

TEST(a_burst_of_atomics_gets_its_old_values_in_order, .kinds = MATCHING)
{
	struct pair pair = PAIR(.caps = FI_ATOMIC);
	struct buffer *remote = buffer_exposed(pair.b, 8, ACCESS_ALL);
	uint32_t old[COUNT];
	int errors[COUNT] = { 0 };

	transfer(pair.a, pair.b, 8);
	for (size_t i = 0; i < COUNT; i++)
		post_fetch_add(pair.a, remote, remote->key, &old[i], i);
	take_outcomes(pair.a, errors);
	for (size_t i = 0; i < COUNT; i++) {
		CHECK_EQ(errors[i], 0);
		CHECK_EQ(old[i], i);
	}
}

TEST(a_refusal_in_a_burst_fails_only_its_own_atomic, .kinds = MATCHING)
{
	struct pair pair = PAIR(.caps = FI_ATOMIC);
	struct buffer *remote = buffer_exposed(pair.b, 8, ACCESS_ALL);
	uint32_t old[COUNT], done = 0;
	int errors[COUNT] = { 0 };

	transfer(pair.a, pair.b, 8);
	for (size_t i = 0; i < COUNT; i++)
		post_fetch_add(pair.a, remote, remote->key + (i % 7 == 3), &old[i], i);
	take_outcomes(pair.a, errors);
	for (size_t i = 0; i < COUNT; i++) {
		CHECK_EQ(errors[i], i % 7 == 3 ? FI_EACCES : 0);
		if (errors[i])
			continue;
		CHECK_EQ(old[i], done++);
	}
}

TEST(messages_that_arrive_together_are_answered_together, .kinds = MATCHING, .over = VERBS)
{
	struct pair pair = PAIR();
	struct buffer *out = buffer_filled(pair.a, 8, 1);
	uint64_t before;

	transfer(pair.a, pair.b, 8);
	before = node_stats(pair.b).requests;
	pair.b->paused = true;
	for (size_t i = 0; i < COUNT; i++)
		SEND(pair.a, out, .flags = FI_DELIVERY_COMPLETE | FI_MORE,
		     .context = CONTEXT(i + 1));
	/* This one needs no reply, and its end shows that all are in the peer's memory. */
	SEND(pair.a, out, .context = CONTEXT(COUNT + 1));
	for (size_t i = 0; i <= COUNT; i++)
		if (CONTEXT_NUMBER(next_done(pair.a->tx_cq).context) == COUNT + 1)
			pair.b->paused = false;
	CHECK_LE(node_stats(pair.b).requests - before, COUNT / 2);
	for (size_t i = 0; i <= COUNT; i++)
		recv_pattern(pair.b, 8, 1);
}
