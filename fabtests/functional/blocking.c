/* Sleeping instead of polling: blocking reads, wait descriptors and automatic progress. */
#include <poll.h>
#include <sys/epoll.h>
#include <time.h>

#include "support.h"

enum { LONG_WAIT_MS = 60000, PAUSE_MICROSECONDS = 100000 };

static double processor_seconds(void)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static void sleep_for(struct fid_cq *cq, const void *context)
{
	struct fi_cq_tagged_entry entry;

	CHECK_EQ(fi_cq_sread(cq, &entry, 1, NULL, LONG_WAIT_MS), 1);
	CHECK_EQ(entry.op_context, context);
}

/* libfabric report 5788. */
TEST(blocking_read_without_a_wait_object_is_an_error, .kinds = EVERY_KIND)
{
	struct node *node = NODE(.wait = FI_WAIT_NONE);
	struct fid *fid = &node->rx_cq->fid;
	struct fi_cq_tagged_entry entry;
	int fd;

	CHECK_REFUSED(fi_cq_sread(node->rx_cq, &entry, 1, NULL, -1));
	CHECK_REFUSED(fi_control(fid, FI_GETWAIT, &fd));
	CHECK_REFUSED(fi_trywait(node->fabric, &fid, 1));
}

TEST(blocking_read_times_out_without_spinning, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.wait = FI_WAIT_UNSPEC);
	struct fi_cq_tagged_entry entry;
	double start, used;

	transfer(pair.a, pair.b, 8);
	CHECK_ERR(fi_cq_sread(pair.b->rx_cq, &entry, 1, NULL, 0), FI_EAGAIN);
	CHECK_ERR(fi_cq_sread(pair.b->rx_cq, &entry, 1, NULL, 10), FI_EAGAIN);
	start = seconds_now();
	used = processor_seconds();
	CHECK_ERR(fi_cq_sread(pair.b->rx_cq, &entry, 1, NULL, 400), FI_EAGAIN);
	CHECK(seconds_now() - start >= 0.399);
	CHECK(processor_seconds() - used < (seconds_now() - start) / 2);
}

static void signal_soon(void *cq)
{
	usleep(PAUSE_MICROSECONDS);
	CHECK_OK(fi_cq_signal(cq));
}

TEST(signal_ends_an_endless_wait, .threading = FI_THREAD_SAFE)
{
	struct node *node = NODE(.wait = FI_WAIT_FD);
	pthread_t helper = thread_start(signal_soon, node->rx_cq);
	struct fi_cq_tagged_entry entry;
	ssize_t ret = fi_cq_sread(node->rx_cq, &entry, 1, NULL, -1);

	CHECK(ret == -FI_EAGAIN || ret == -FI_ECANCELED);
	thread_join(helper);
}

static size_t largest_size(void)
{
	return test_kind == DGRAM ? ONE_PIECE : RENDEZVOUS;
}

static void echo_asleep(struct peer *parent, void *arg)
{
	struct node *node = NODE(.wait = FI_WAIT_UNSPEC);
	struct buffer *buffer = buffer_new(node, largest_size());

	peer_connect(parent, node);
	post_recv(node, buffer);
	peer_sync(parent);
	for (size_t len = 2; len <= buffer->len; len *= 10) {
		sleep_for(node->rx_cq, buffer);
		SEND(node, buffer, .len = len);
		sleep_for(node->tx_cq, buffer);
		post_recv(node, buffer);
		peer_put(parent, &len, 1);
	}
	peer_sync(parent);
}

TEST(both_ends_sleep_through_first_contact_and_rendezvous, .kinds = EVERY_KIND)
{
	struct peer *child = peer_fork(echo_asleep, NULL);
	struct node *node = NODE(.wait = FI_WAIT_FD);
	char ready;

	peer_connect(child, node);
	peer_sync(child);
	for (size_t len = 2; len <= largest_size(); len *= 10) {
		struct buffer *out = buffer_filled(node, len, len), *in = buffer_new(node, len);

		post_recv(node, in);
		post_send(node, out);
		sleep_for(node->tx_cq, out);
		sleep_for(node->rx_cq, in);
		CHECK_PATTERN(in->data, len, len);
		peer_get(child, &ready, 1);
	}
	peer_sync(child);
}

TEST(blocking_read_wakes_for_an_error, .kinds = CONNECTED)
{
	struct pair pair = PAIR(.caps = FI_RMA, .wait = FI_WAIT_FD);
	struct buffer remote = *buffer_exposed(pair.b, 8, ACCESS_LOCAL);
	struct fi_cq_tagged_entry entry;

	post_write(pair.a, buffer_new(pair.a, 8), &remote);
	CHECK_ERR(fi_cq_sread(pair.a->tx_cq, &entry, 1, NULL, LONG_WAIT_MS), FI_EAVAIL);
}

struct sleeper {
	struct fid_cq *cq;
	size_t count;
};

static void sleep_for_many(void *arg)
{
	const struct sleeper *sleeper = arg;

	for (size_t i = 0; i < sleeper->count; i++)
		sleep_for(sleeper->cq, CONTEXT(i + 1));
}

TEST(threads_asleep_on_two_queues_each_get_their_own, .kinds = RELIABLE,
     .threading = FI_THREAD_SAFE)
{
	enum { COUNT = 100 };
	struct pair pair = PAIR(.wait = FI_WAIT_UNSPEC);
	struct buffer *in = buffer_new(pair.a, (size_t)COUNT * 8),
		      *out = buffer_new(pair.a, in->len);
	pthread_t receiver =
		thread_start(sleep_for_many, &(struct sleeper){ pair.a->rx_cq, COUNT });
	pthread_t sender = thread_start(sleep_for_many, &(struct sleeper){ pair.a->tx_cq, COUNT });

	pair.a->paused = true;
	for (size_t i = 0; i < COUNT; i++) {
		RECV(pair.a, in, SLOT(i, 8));
		SEND(pair.a, out, SLOT(i, 8));
		post_recv(pair.b, buffer_new(pair.b, 8));
		next_done(pair.b->rx_cq);
		send_pattern(pair.b, 8, i);
	}
	thread_join(receiver);
	thread_join(sender);
}

/* Arms the object, and returns once its descriptor stays quiet. */
static int arm(struct node *node, struct fid *fid)
{
	struct pollfd wait = { .events = POLLIN };

	CHECK_OK(fi_control(fid, FI_GETWAIT, &wait.fd));
	WAIT_UNTIL(!fi_trywait(node->fabric, &fid, 1) && !poll(&wait, 1, 20));
	return wait.fd;
}

TEST(descriptor_wakes_for_each_message, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.wait = FI_WAIT_FD);
	struct fid *fid = &pair.b->rx_cq->fid;

	transfer(pair.a, pair.b, 8);
	for (int round = 0; round < 3; round++) {
		struct buffer *in = buffer_new(pair.b, 8);
		struct pollfd wait = { .events = POLLIN };

		post_recv(pair.b, in);
		wait.fd = arm(pair.b, fid);
		pair.b->paused = true;
		send_pattern(pair.a, 8, 1);
		CHECK_EQ(poll(&wait, 1, LONG_WAIT_MS), 1);
		WAIT_UNTIL(fi_trywait(pair.b->fabric, &fid, 1) == -FI_EAGAIN);
		CHECK_ERR(fi_trywait(pair.b->fabric, &fid, 1), FI_EAGAIN);
		expect_done(pair.b->rx_cq, in);
		pair.b->paused = false;
	}
}

TEST(counter_descriptor_wakes_for_a_message, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.wait = FI_WAIT_FD, .counters = true);
	struct pollfd wait = { .events = POLLIN };

	transfer(pair.a, pair.b, 8);
	post_recv(pair.b, buffer_new(pair.b, 8));
	CHECK_EQ(fi_cntr_read(pair.b->rx_cntr), 1);
	wait.fd = arm(pair.b, &pair.b->rx_cntr->fid);
	pair.b->paused = true;
	send_pattern(pair.a, 8, 1);
	CHECK_EQ(poll(&wait, 1, LONG_WAIT_MS), 1);
	WAIT_UNTIL(fi_cntr_read(pair.b->rx_cntr) == 2);
}

static void call_on(void *address)
{
	struct node *caller = NODE();

	node_dial(caller, address);
	send_pattern(caller, 8, 1);
}

/* Mercury report 306. */
TEST(first_contact_wakes_the_right_descriptor, .kinds = UNCONNECTED)
{
	enum { SLEEPERS = 4, CALLED = 2 };
	int poller = epoll_create1(0);
	struct node *nodes[SLEEPERS];
	struct address address;
	struct entry entry;
	pthread_t caller;

	for (uint32_t i = 0; i < SLEEPERS; i++) {
		struct epoll_event watch = { .events = EPOLLIN, .data.u32 = i };

		nodes[i] = NODE(.wait = FI_WAIT_FD);
		post_recv(nodes[i], buffer_new(nodes[i], 8));
		CHECK_OK(epoll_ctl(poller, EPOLL_CTL_ADD, arm(nodes[i], &nodes[i]->rx_cq->fid),
				   &watch));
		nodes[i]->paused = true;
	}
	address = node_address(nodes[CALLED]);
	caller = thread_start(call_on, &address);
	while (!cq_take(nodes[CALLED]->rx_cq, &entry)) {
		struct fid *fid = &nodes[CALLED]->rx_cq->fid;
		struct epoll_event woken;

		if (fi_trywait(nodes[CALLED]->fabric, &fid, 1))
			continue;
		CHECK_EQ(epoll_wait(poller, &woken, 1, LONG_WAIT_MS), 1);
		CHECK_EQ(woken.data.u32, CALLED);
	}
	CHECK(!entry.err && entry.len == 8);
	nodes[CALLED]->paused = false;
	thread_join(caller);
	close(poller);
}

TEST(automatic_progress_serves_an_idle_target, .kinds = MATCHING)
{
	struct node *target = NODE(.caps = FI_ATOMIC, .progress = FI_PROGRESS_AUTO);
	struct node *node = node_add_client(
		target, &(struct setup){ .caps = FI_ATOMIC, .tx_flags = FI_DELIVERY_COMPLETE });
	struct buffer *word = buffer_exposed(target, 4, ACCESS_ALL);
	const float step = 1.5F;
	float old;

	target->paused = true;
	for (size_t len = 10; len < MIB; len *= 30) {
		struct buffer *in = buffer_new(target, len);

		post_recv(target, in);
		send_pattern(node, len, 1);
		CHECK_PATTERN(in->data, len, 1);
	}
	for (int i = 0; i < 2; i++) {
		POST(fi_fetch_atomic(node->ep, &step, 1, NULL, &old, NULL, node->peer, word->addr,
				     word->key, FI_FLOAT, FI_SUM, NULL));
		next_done(node->tx_cq);
		CHECK(old == (float)i * step);
	}
}

TEST(automatic_progress_serves_an_idle_sender, .kinds = MATCHING)
{
	enum { COUNT = 60 };
	struct node *receiver = NODE();
	struct node *sender =
		node_add_client(receiver, &(struct setup){ .progress = FI_PROGRESS_AUTO,
							   .threading = FI_THREAD_DOMAIN });

	sender->paused = true;
	for (size_t i = 0; i < COUNT; i++)
		post_send(sender, buffer_filled(sender, i % 10 ? SEVERAL_PIECES : RENDEZVOUS, i));
	for (size_t i = 0; i < COUNT; i++)
		recv_pattern(receiver, i % 10 ? SEVERAL_PIECES : RENDEZVOUS, i);
	expect_many(sender->tx_cq, COUNT);
}

TEST(automatic_progress_wakes_a_sleeper_and_then_rests, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.progress = FI_PROGRESS_AUTO, .wait = FI_WAIT_FD);
	struct buffer *in = buffer_new(pair.b, largest_size()), *out = buffer_new(pair.a, in->len);
	double start, used;

	for (int round = 0; round < 10; round++) {
		post_recv(pair.b, in);
		post_send(pair.a, out);
		sleep_for(pair.b->rx_cq, in);
		sleep_for(pair.a->tx_cq, out);
	}
	start = seconds_now();
	used = processor_seconds();
	usleep(3 * PAUSE_MICROSECONDS);
	CHECK(processor_seconds() - used < (seconds_now() - start) / 2);
}
