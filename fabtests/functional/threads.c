/* The threading models. */
#include <stdatomic.h>

#include "support.h"

enum { THREADS = 4, EACH = 100, TOTAL = THREADS * EACH, SIZE = 48 };

/* Threads that all post to, and all read from, one pair of endpoints. */
struct crowd {
	struct pair pair;
	struct buffer *out, *in;
	atomic_size_t next_slot;
	atomic_int sends[TOTAL], receives[TOTAL];
};

static void tally(struct fid_cq *cq, struct fid_cq *other, atomic_int *counts)
{
	struct entry entry;

	WAIT_UNTIL((fi_cq_read(other, NULL, 0), cq_take(cq, &entry)));
	CHECK(!entry.err && CONTEXT_NUMBER(entry.context) - 1 < TOTAL);
	CHECK_EQ(atomic_fetch_add(&counts[CONTEXT_NUMBER(entry.context) - 1], 1), 0);
}

static void join_the_crowd(void *arg)
{
	struct crowd *crowd = arg;
	struct pair pair = crowd->pair;

	for (size_t i = 0; i < EACH; i++) {
		size_t slot = atomic_fetch_add(&crowd->next_slot, 1);

		pattern_fill(crowd->out->data + slot * SIZE, SIZE, slot);
		*(uint64_t *)(crowd->out->data + slot * SIZE) = slot;
		RECV(pair.b, crowd->in, SLOT(slot, SIZE));
		SEND(pair.a, crowd->out, SLOT(slot, SIZE));
		tally(pair.a->tx_cq, pair.b->rx_cq, crowd->sends);
		tally(pair.b->rx_cq, pair.a->tx_cq, crowd->receives);
	}
}

TEST(threads_share_endpoints_and_queues, .kinds = EVERY_KIND)
{
	static struct crowd crowd;
	bool arrived[TOTAL] = { false };
	pthread_t threads[THREADS];

	crowd.pair = PAIR(.threading = FI_THREAD_SAFE, .counters = true);
	crowd.out = buffer_new(crowd.pair.a, (size_t)TOTAL * SIZE);
	crowd.in = buffer_new(crowd.pair.b, (size_t)TOTAL * SIZE);
	for (size_t i = 0; i < THREADS; i++)
		threads[i] = thread_start(join_the_crowd, &crowd);
	for (size_t i = 0; i < THREADS; i++)
		thread_join(threads[i]);
	for (size_t i = 0; i < TOTAL; i++) {
		const uint8_t *message = crowd.in->data + i * SIZE;
		uint64_t slot = *(const uint64_t *)message;

		CHECK(slot < TOTAL && !arrived[slot]);
		CHECK(!memcmp(message, crowd.out->data + slot * SIZE, SIZE));
		arrived[slot] = true;
	}
	CHECK_EQ(fi_cntr_read(crowd.pair.a->tx_cntr), TOTAL);
	CHECK_EQ(fi_cntr_read(crowd.pair.b->rx_cntr), TOTAL);
}

static void work(struct pair pair)
{
	for (const size_t *len = telling_sizes(pair.a); *len; len++)
		transfer(pair.a, pair.b, *len);
	stream(pair.b, pair.a, 100, SIZE);
}

static void work_in_own_domains(void *arg)
{
	work(PAIR(.threading = FI_THREAD_DOMAIN));
}

static void run_threads(void (*body)(void *arg), void *arg)
{
	pthread_t threads[THREADS - 1];

	for (size_t i = 0; i < COUNT_OF(threads); i++)
		threads[i] = thread_start(body, arg);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		thread_join(threads[i]);
}

TEST(threads_with_a_domain_each_need_no_locks, .kinds = EVERY_KIND)
{
	run_threads(work_in_own_domains, NULL);
}

static void work_beside(void *node)
{
	work(PAIR(.beside = node, .threading = ((struct node *)node)->setup.threading));
}

TEST(threads_open_their_own_endpoints_in_one_domain, .kinds = EVERY_KIND)
{
	run_threads(work_beside, NODE(.threading = FI_THREAD_SAFE, .no_endpoint = true));
}

TEST(completion_threading_allows_the_same, .kinds = PLAIN | RDM)
{
	run_threads(work_beside, NODE(.threading = FI_THREAD_COMPLETION, .no_endpoint = true));
}
