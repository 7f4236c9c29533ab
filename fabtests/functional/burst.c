/* Bursts of the simplest calls, read in batches: the short ways, with and without locks. */
#include "support.h"

enum { COUNT = 300, KINDS_OF_CALL = 4, BATCH = 7 };

/* Reads contexts first..last, in that order, from a CQ of any format. */
static void expect_run(struct fid_cq *cq, size_t entry_size, size_t first, size_t last)
{
	struct fi_cq_tagged_entry batch[BATCH];

	while (first <= last) {
		ssize_t count = RETRY(fi_cq_read(cq, batch, MIN_OF(BATCH, last + 1 - first)));

		CHECK_GE(count, 1);
		for (ssize_t i = 0; i < count; i++)
			CHECK_EQ(*(void **)((char *)batch + i * entry_size), first++);
	}
}

static void send_burst(enum fi_threading threading, enum fi_cq_format format, size_t entry_size)
{
	struct pair pair = PAIR(.threading = threading, .format = format, .rx_size = 2 * COUNT);
	struct buffer *out = buffer_filled(pair.a, (size_t)2 * COUNT * 8, 1);
	struct buffer *in = buffer_new(pair.b, out->len);

	for (size_t i = 0; i < (size_t)2 * COUNT; i++)
		POST(fi_recv(pair.b->ep, &words(in)[i], 8, in->desc, FI_ADDR_UNSPEC,
			     CONTEXT(i + 1)));
	for (size_t i = 0; i < COUNT; i++) {
		POST(fi_inject(pair.a->ep, &words(out)[2 * i], 8, pair.a->peer));
		POST(fi_send(pair.a->ep, &words(out)[2 * i + 1], 8, out->desc, pair.a->peer,
			     CONTEXT(i + 1)));
	}
	TRACED(expect_run(pair.a->tx_cq, entry_size, 1, COUNT));
	TRACED(expect_run(pair.b->rx_cq, entry_size, 1, (size_t)2 * COUNT));
	CHECK_PATTERN(in->data, in->len, 1);
	expect_quiet(pair.a->tx_cq);
}

TEST(sends_and_injects_complete_in_order, .kinds = RELIABLE)
{
	send_burst(FI_THREAD_DOMAIN, FI_CQ_FORMAT_CONTEXT, sizeof(struct fi_cq_entry));
	send_burst(FI_THREAD_DOMAIN, FI_CQ_FORMAT_TAGGED, sizeof(struct fi_cq_tagged_entry));
	send_burst(FI_THREAD_SAFE, FI_CQ_FORMAT_MSG, sizeof(struct fi_cq_msg_entry));
}

TEST(bursts_on_a_shared_context_reach_each_endpoints_own_cq, .kinds = CONNECTED)
{
	enum { EACH = 60 };
	struct setup setup = { .threading = FI_THREAD_DOMAIN, .shared_rx = true };
	struct pair first = { NODE(), node_open(&setup) }, second = { NODE(), NULL };
	struct buffer *in = buffer_new(first.b, (size_t)2 * EACH * 8);

	setup.beside = first.b;
	second.b = node_open(&setup);
	node_connect(first.a, first.b);
	node_connect(second.a, second.b);
	for (size_t i = 0; i < (size_t)2 * EACH; i++)
		RECV(first.b, in, SLOT(i, 8));
	first.b->paused = second.b->paused = true;
	for (uint64_t i = 0; i < (uint64_t)2 * EACH; i++)
		POST(fi_inject((i / 5 % 2 ? second : first).a->ep, &i, sizeof(i), 0));
	for (uint64_t i = 0; i < (uint64_t)2 * EACH; i++) {
		struct entry entry = next_done((i / 5 % 2 ? second : first).b->rx_cq);

		CHECK_EQ(entry.len, sizeof(i));
		CHECK_EQ(words(in)[CONTEXT_NUMBER(entry.context) - 1], i);
	}
}

TEST(tagged_burst_keeps_tags_data_and_lengths, .kinds = MATCHING)
{
	struct pair pair = PAIR(.threading = FI_THREAD_DOMAIN);
	struct buffer *in = buffer_new(pair.b, (size_t)COUNT * COUNT);
	struct buffer *out = buffer_filled(pair.a, COUNT, 1);
	struct fid_ep *ep = pair.a->ep;

	for (size_t i = 0; i < COUNT; i++)
		POST(fi_trecv(pair.b->ep, in->data + i * COUNT, COUNT, NULL, FI_ADDR_UNSPEC, i, 0,
			      CONTEXT(i)));
	for (size_t i = 0; i < COUNT; i += KINDS_OF_CALL) {
		POST(fi_tinject(ep, out->data, i, pair.a->peer, i));
		POST(fi_tinjectdata(ep, out->data, i + 1, ~(i + 1), pair.a->peer, i + 1));
		POST(fi_tsend(ep, out->data, i + 2, NULL, pair.a->peer, i + 2, NULL));
		POST(fi_tsenddata(ep, out->data, i + 3, NULL, ~(i + 3), pair.a->peer, i + 3, NULL));
	}
	for (size_t i = 0; i < COUNT; i++) {
		struct fi_cq_tagged_entry entry;

		CHECK_EQ(RETRY(fi_cq_read(pair.b->rx_cq, &entry, 1)), 1);
		CHECK(entry.op_context == CONTEXT(i) && entry.tag == i && entry.len == i);
		CHECK_EQ(entry.flags, FI_RECV | FI_TAGGED | (i % 2 ? FI_REMOTE_CQ_DATA : 0));
		CHECK(i % 2 == 0 || entry.data == ~i);
		CHECK_PATTERN(in->data + i * COUNT, i, 1);
		CHECK_ZEROS(in->data + i * COUNT + i, COUNT - i);
	}
	expect_many(pair.a->tx_cq, COUNT / 2);
}

/* Only plain MSG promises that where the target's CPU does the atomics. */
TEST(writes_and_fetches_complete_in_order, .kinds = RELIABLE, .not_on_iwarp = MATCHING)
{
	struct pair pair = PAIR(.caps = FI_RMA | FI_ATOMIC, .threading = FI_THREAD_DOMAIN);
	struct buffer *target = buffer_exposed(pair.b, (size_t)2 * COUNT * 8, ACCESS_ALL);
	struct buffer *word = buffer_exposed(pair.b, 8, ACCESS_ALL);
	struct buffer *out = buffer_filled(pair.a, target->len, 1);
	struct buffer *old = buffer_new(pair.a, (size_t)(COUNT + 1) * 8);
	struct node *node = pair.a;

	words(old)[COUNT] = 1;
	for (size_t i = 0; i < (size_t)2 * COUNT; i += 2) {
		POST(fi_inject_write(node->ep, &words(out)[i], 8, node->peer, target->addr + 8 * i,
				     target->key));
		POST(fi_write(node->ep, &words(out)[i + 1], 8, out->desc, node->peer,
			      target->addr + 8 * i + 8, target->key, CONTEXT(i + 1)));
		POST(fi_fetch_atomic(node->ep, &words(old)[COUNT], 1, old->desc, &words(old)[i / 2],
				     old->desc, node->peer, word->addr, word->key, FI_UINT64,
				     FI_SUM, CONTEXT(i + 2)));
	}
	TRACED(expect_run(node->tx_cq, sizeof(struct fi_cq_tagged_entry), 1, (size_t)2 * COUNT));
	CHECK_PATTERN(target->data, target->len, 1);
	for (size_t i = 0; i < COUNT; i++)
		CHECK_EQ(words(old)[i], i);
}

/* Runs of like operations, in chains of any length, of which a random part ask for an entry. */
TEST(random_chains_report_just_what_was_asked_in_order, .kinds = RELIABLE)
{
	enum { TOTAL = 3 * COUNT };
	struct pair pair = PAIR(.caps = FI_RMA, .threading = FI_THREAD_DOMAIN, .selective = true,
				.rx_size = TOTAL);
	struct buffer *in = buffer_exposed(pair.b, (size_t)TOTAL * 8, ACCESS_ALL);
	struct buffer *word = buffer_new(pair.a, 8);
	size_t asked = 0, sends = 0;
	uint64_t random = 1, flags = 0;
	bool send = false;

	for (size_t i = 0; i < TOTAL; i++) {
		bool last = i == TOTAL - 1;
		struct op op = { .remote_offset = 8 * i };

		if (random_next(&random) % 12 == 0) {
			send = random_next(&random) % 2;
			flags = random_next(&random) % 4 ? FI_COMPLETION : 0;
		}
		op.flags = FI_INJECT | (last ? FI_COMPLETION : flags);
		op.flags |= !last && random_next(&random) % 30 ? FI_MORE : 0;
		op.context = op.flags & FI_COMPLETION ? CONTEXT(++asked) : CONTEXT(TOTAL + 1);
		words(word)[0] = ~i;
		sends += send;
		if (send)
			RECV(pair.b, in, .offset = 8 * i, .len = 8, .flags = FI_COMPLETION,
			     .context = CONTEXT(sends));
		POST(send ? try_send(pair.a, word, &op) : try_write(pair.a, word, in, &op));
	}
	TRACED(expect_run(pair.a->tx_cq, sizeof(struct fi_cq_tagged_entry), 1, asked));
	TRACED(expect_run(pair.b->rx_cq, sizeof(struct fi_cq_tagged_entry), 1, sends));
	for (size_t i = 0; i < TOTAL; i++)
		CHECK_EQ(words(in)[i], ~i);
	expect_quiet(pair.a->tx_cq);
}

/* iWARP may end the connection before it has acknowledged the good ones. */
TEST(error_keeps_its_place_among_the_completions, .kinds = RELIABLE, .not_on_iwarp = RELIABLE)
{
	enum { GOOD = 10 };
	struct pair pair = PAIR(.caps = FI_RMA, .threading = FI_THREAD_DOMAIN);
	struct buffer *target = buffer_exposed(pair.b, 8, ACCESS_ALL), *out = buffer_new(pair.a, 8);
	struct fi_cq_tagged_entry entry;

	transfer(pair.a, pair.b, 8);
	for (size_t i = 1; i <= GOOD + 1; i++)
		POST(fi_write(pair.a->ep, out->data, 8, out->desc, pair.a->peer, target->addr,
			      i <= GOOD ? target->key : target->key ^ 0x55, CONTEXT(i)));
	WAIT_UNTIL(node_stats(pair.a).errors);
	TRACED(expect_run(pair.a->tx_cq, sizeof(entry), 1, GOOD));
	CHECK_ERR(fi_cq_read(pair.a->tx_cq, &entry, 1), FI_EAVAIL);
	expect_error(pair.a->tx_cq, CONTEXT(GOOD + 1), FI_EACCES);
}
