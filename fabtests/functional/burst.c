/* Bursts of the simplest calls, read in batches: the provider's short ways, with and without locks.
 */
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

TEST(writes_and_fetches_complete_in_order, .kinds = RELIABLE)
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

TEST(error_keeps_its_place_among_the_completions, .kinds = RELIABLE)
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
