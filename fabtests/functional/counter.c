/* Counters of local operations, and of remote ones with FI_RMA_EVENT. */
#include "support.h"

enum { LONG_WAIT_MS = 60000 };

static struct fid_cntr *bind_counter(struct node *node, uint64_t flags)
{
	struct fid_cntr *cntr = node_add_cntr(node);

	CHECK_OK(fi_ep_bind(node->ep, &cntr->fid, flags));
	return cntr;
}

static void expect_count(struct fid_cntr *cntr, uint64_t count)
{
	WAIT_UNTIL(fi_cntr_read(cntr) >= count);
	progress_for(0);
	CHECK_EQ(fi_cntr_read(cntr), count);
	CHECK_EQ(fi_cntr_readerr(cntr), 0);
}

TEST(values_can_be_set_and_added_to)
{
	struct fid_cntr *cntr = node_add_cntr(NODE(.wait = FI_WAIT_UNSPEC));

	CHECK_OK(fi_cntr_set(cntr, 1ULL << 40));
	CHECK_OK(fi_cntr_add(cntr, 2));
	CHECK_OK(fi_cntr_wait(cntr, (1ULL << 40) + 2, 0));
	CHECK_ERR(fi_cntr_wait(cntr, (1ULL << 40) + 3, 20), FI_ETIMEDOUT);
	CHECK_OK(fi_cntr_seterr(cntr, 7));
	CHECK_OK(fi_cntr_adderr(cntr, 3));
	CHECK_EQ(fi_cntr_read(cntr), (1ULL << 40) + 2);
	CHECK_EQ(fi_cntr_readerr(cntr), 10);
}

TEST(sends_injects_and_receives_are_counted, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.counters = true);
	size_t count = 0;

	for (const size_t *len = telling_sizes(pair.a); *len; len++, count++)
		transfer(pair.a, pair.b, *len);
	post_recv(pair.b, buffer_new(pair.b, 8));
	POST(fi_inject(pair.a->ep, "x", 1, pair.a->peer));
	TRACED(expect_count(pair.a->tx_cntr, count + 1));
	TRACED(expect_count(pair.b->rx_cntr, count + 1));
	TRACED(expect_count(pair.a->rx_cntr, 0));
	TRACED(expect_count(pair.b->tx_cntr, 0));
}

TEST(reading_a_counter_drives_progress, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.counters = true, .selective = true);

	post_recv(pair.b, buffer_new(pair.b, 8));
	post_send(pair.a, buffer_new(pair.a, 8));
	pair.a->paused = pair.b->paused = true;
	WAIT_UNTIL(fi_cntr_read(pair.a->tx_cntr) + fi_cntr_read(pair.b->rx_cntr) == 2);
}

static struct fid_cntr *sends, *writes, *reads;

static void bind_local_counters(struct node *node)
{
	sends = bind_counter(node, FI_SEND);
	writes = bind_counter(node, FI_WRITE);
	reads = bind_counter(node, FI_READ);
}

/* Three writes (one atomic, one injected), then two reads (one atomic). */
static void write_thrice_read_twice(struct node *node, const struct buffer *remote)
{
	struct buffer *local = buffer_new(node, remote->len);

	post_write(node, local, remote);
	POST(fi_atomic(node->ep, local->data, 1, local->desc, node->peer, remote->addr, remote->key,
		       FI_UINT64, FI_SUM, NULL));
	POST(fi_inject_write(node->ep, "x", 1, node->peer, remote->addr, remote->key));
	post_read(node, buffer_new(node, remote->len), remote);
	FETCH_ADD(node, buffer_new(node, 16), remote);
	expect_many(node->tx_cq, 4);
}

TEST(each_kind_of_operation_has_its_own_counter, .kinds = RELIABLE)
{
	struct node *target = NODE(.caps = FI_RMA | FI_ATOMIC);
	struct node *node = NODE(.caps = FI_RMA | FI_ATOMIC, .before_enable = bind_local_counters);

	node_connect(node, target);
	transfer(node, target, 8);
	write_thrice_read_twice(node, buffer_exposed(target, RENDEZVOUS, ACCESS_ALL));
	TRACED(expect_count(sends, 1));
	TRACED(expect_count(writes, 3));
	TRACED(expect_count(reads, 2));
}

static void bind_remote_counters(struct node *node)
{
	writes = bind_counter(node, FI_REMOTE_WRITE);
	reads = bind_counter(node, FI_REMOTE_READ);
}

static struct pair open_with_rma_events(void (*before_enable)(struct node *node))
{
	struct node *target =
		NODE(.caps = FI_RMA | FI_ATOMIC | FI_RMA_EVENT, .before_enable = before_enable);

	/* The initiator doesn't ask for events: it has to learn that the target wants them. */
	return (struct pair){
		node_add_client(target, &(struct setup){ .caps = FI_RMA | FI_ATOMIC }), target
	};
}

TEST(remote_accesses_are_counted_at_the_target, .kinds = MATCHING)
{
	struct pair pair = open_with_rma_events(bind_remote_counters);
	struct buffer *remote = buffer_exposed(pair.b, RENDEZVOUS, ACCESS_ALL);
	uint8_t one = 1, old;

	transfer(pair.a, pair.b, RENDEZVOUS);
	transfer(pair.b, pair.a, RENDEZVOUS);
	write_thrice_read_twice(pair.a, remote);
	TRACED(expect_count(writes, 3));
	TRACED(expect_count(reads, 2));

	/* A fetch counts as a read whether the device or, as here, the target runs it. */
	POST(fi_fetch_atomic(pair.a->ep, &one, 1, NULL, &old, NULL, pair.a->peer, remote->addr,
			     remote->key, FI_UINT8, FI_SUM, NULL));
	next_done(pair.a->tx_cq);
	TRACED(expect_count(writes, 3));
	TRACED(expect_count(reads, 3));
	expect_quiet(pair.b->rx_cq);
}

TEST(region_counter_counts_only_its_own_writes, .kinds = MATCHING)
{
	struct pair pair = open_with_rma_events(NULL);
	struct fid_cntr *cntr = node_add_cntr(pair.b);
	struct buffer *watched = buffer_exposed(pair.b, RENDEZVOUS, ACCESS_ALL);
	struct buffer *other = buffer_exposed(pair.b, RENDEZVOUS, ACCESS_ALL);

	CHECK_OK(fi_mr_bind(watched->mr, &cntr->fid, FI_REMOTE_WRITE));
	CHECK_OK(fi_mr_enable(watched->mr));
	CHECK_ERR(fi_close(&cntr->fid), FI_EBUSY);
	for (uint64_t round = 1; round <= 3; round++) {
		struct buffer *out = buffer_filled(pair.a, RENDEZVOUS, round);

		post_write(pair.a, out, other);
		post_write(pair.a, out, watched);
		WAIT_UNTIL(fi_cntr_read(cntr) == round);
		CHECK_PATTERN(watched->data, watched->len, round);
		expect_many(pair.a->tx_cq, 2);
	}
	FETCH_ADD(pair.a, buffer_new(pair.a, 16), watched);
	post_read(pair.a, buffer_new(pair.a, 8), watched);
	expect_many(pair.a->tx_cq, 2);
	TRACED(expect_count(cntr, 4));

	/* Nothing but the counter drives the target now. */
	post_write(pair.a, buffer_filled(pair.a, 8, 4), watched);
	CHECK_OK(fi_cntr_wait(cntr, 4, 30000));
}

static void send_soon(void *node)
{
	usleep(100000);
	send_pattern(node, 8, 1);
}

TEST(waiting_on_a_counter_wakes_for_a_message, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.counters = true, .wait = FI_WAIT_UNSPEC);
	pthread_t sender;

	transfer(pair.a, pair.b, 8);
	post_recv(pair.b, buffer_new(pair.b, 8));
	pair.a->paused = true;
	sender = thread_start(send_soon, pair.a);
	CHECK_OK(fi_cntr_wait(pair.b->rx_cntr, 2, LONG_WAIT_MS));
	thread_join(sender);
}

static void add_then_fail(void *cntr)
{
	usleep(100000);
	CHECK_OK(fi_cntr_add(cntr, 1));
	/* Until the waiter has seen one, since it may not have begun to wait. */
	while (fi_cntr_read(cntr) == 1) {
		usleep(100000);
		if (fi_cntr_read(cntr) == 1)
			CHECK_OK(fi_cntr_adderr(cntr, 1));
	}
}

TEST(waiting_on_a_counter_wakes_for_additions_and_errors, .threading = FI_THREAD_SAFE)
{
	struct fid_cntr *cntr = node_add_cntr(NODE(.wait = FI_WAIT_UNSPEC));
	pthread_t helper = thread_start(add_then_fail, cntr);
	int ret = fi_cntr_wait(cntr, 1, LONG_WAIT_MS);

	CHECK(!ret || fi_cntr_readerr(cntr));
	CHECK_ERR(fi_cntr_wait(cntr, 2, LONG_WAIT_MS), FI_EAVAIL);
	CHECK_OK(fi_cntr_add(cntr, 1));
	thread_join(helper);
}

TEST(counter_without_a_wait_object_is_polled_until_the_timeout)
{
	CHECK_ERR(fi_cntr_wait(node_add_cntr(NODE()), 1, 20), FI_ETIMEDOUT);
}

TEST(truncation_counts_as_an_error, .kinds = MATCHING)
{
	struct pair pair = PAIR(.counters = true);
	struct buffer *in = buffer_new(pair.b, 4);

	post_recv(pair.b, in);
	send_pattern(pair.a, 8, 1);
	expect_error(pair.b->rx_cq, in, FI_ETRUNC);
	CHECK_EQ(fi_cntr_readerr(pair.b->rx_cntr), 1);
	CHECK_EQ(fi_cntr_read(pair.b->rx_cntr), 0);
}
