/* Peers that are killed, absent or merely silent. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>

#include "support/support.h"

/* The shorter timeout has to end a wait before the default would. */
static const double default_timeout = 15;

/* For every case of this program. Any shorter, and a busy machine is taken for a dead peer. */
__attribute__((constructor)) static void shorten_the_timeout(void)
{
	setenv("FI_WEFT_PEER_TIMEOUT", "4", 0);
}

#define TRANSMITTING .caps = WORKOUT_CAPS, .tx_flags = FI_TRANSMIT_COMPLETE

/* Connects, takes one message, and then never calls libfabric again. */
static void victim(struct peer *parent, void *arg)
{
	struct node *node = NODE(TRANSMITTING);

	peer_connect(parent, node);
	window_put(parent, node, EACH_OPERATION_SIZE);
	recv_pattern(node, 8, 1);
	peer_sync(parent);
	node->paused = true;
	peer_sync(parent);
	pause();
}

static struct peer *meet_victim(struct node *node, struct window *window)
{
	struct peer *child = peer_fork(victim, NULL);

	peer_connect(child, node);
	*window = window_get(child);
	send_pattern(node, 8, 1);
	peer_sync(child);
	peer_sync(child);
	return child;
}

static void expect_all_to_fail(struct node *node, struct outcomes *outcomes, double start)
{
	outcomes_await(outcomes, node->tx_cq);
	printf("# after %.1f s: \"%s\" first, \"%s\" last\n", seconds_now() - start,
	       fi_strerror(outcomes->err[1]), fi_strerror(outcomes->err[outcomes->posted]));
	CHECK_EQ(outcomes->failed, outcomes->posted);
	CHECK(seconds_now() - start < default_timeout);
}

static void expect_each_operation_to_fail(struct node *node, struct window window)
{
	struct outcomes outcomes = { 0 };
	double start = seconds_now();

	post_each_operation(node, window, &outcomes);
	expect_all_to_fail(node, &outcomes, start);
}

TEST(operations_on_a_killed_peer_fail_once_each, .kinds = RELIABLE)
{
	struct node *node = NODE(TRANSMITTING);
	struct window window;

	peer_kill(meet_victim(node, &window));
	expect_each_operation_to_fail(node, window);
	/* By now the provider knows of the death. */
	expect_each_operation_to_fail(node, window);
	if (node_is(node, CONNECTED))
		expect_event(node, FI_SHUTDOWN);
}

TEST(sends_waiting_for_a_peer_fail_when_it_is_killed, .kinds = RELIABLE)
{
	struct node *node = NODE(TRANSMITTING, .counters = true);
	struct buffer *out = buffer_new(node, MIB);
	struct outcomes outcomes = { 0 };
	struct window window;
	struct peer *child = meet_victim(node, &window);

	for (int i = 0; i < 20; i++)
		outcomes_add(&outcomes, RETRY(fi_send(node->ep, out->data, out->len, out->desc,
						      node->peer, NEXT_CONTEXT(&outcomes))));
	expect_quiet(node->tx_cq);
	peer_kill(child);
	expect_all_to_fail(node, &outcomes, seconds_now());
	CHECK_EQ(fi_cntr_readerr(node->tx_cntr), 20);
	CHECK_EQ(fi_cntr_read(node->tx_cntr), 1);
}

static void kill_soon(void *child)
{
	usleep(300 * 1000);
	CHECK_EQ(kill(((struct peer *)child)->pid, SIGKILL), 0);
}

TEST(a_sleeper_wakes_when_its_peer_is_killed, .kinds = RELIABLE)
{
	struct node *node = NODE(TRANSMITTING, .wait = FI_WAIT_UNSPEC);
	struct buffer *out = buffer_new(node, MIB);
	struct fi_cq_tagged_entry entry;
	struct window window;
	struct peer *child = meet_victim(node, &window);
	pthread_t killer;

	post_send(node, out);
	killer = thread_start(kill_soon, child);
	CHECK_ERR(fi_cq_sread(node->tx_cq, &entry, 1, NULL, -1), FI_EAVAIL);
	CHECK_EQ(next_entry(node->tx_cq).context, out);
	thread_join(killer);
	peer_kill(child);
}

TEST(injects_to_a_killed_peer_are_not_held_off_for_ever, .kinds = RELIABLE)
{
	struct node *node = NODE(TRANSMITTING, .counters = true);
	struct window window;
	ssize_t ret;

	peer_kill(meet_victim(node, &window));
	do {
		ret = RETRY(fi_inject(node->ep, "x", 1, node->peer));
	} while (!ret && !fi_cntr_readerr(node->tx_cntr));
	if (!ret)
		CHECK(next_entry(node->tx_cq).err);
}

/* The address of an endpoint that has closed. */
static struct address vacated_address(void)
{
	struct node *node = NODE();
	struct address address = node_address(node);

	node_close(node);
	return address;
}

/* An address on the guest's own link that no device has. */
static struct address unanswered_address(void)
{
	struct address address = { .len = sizeof(address.in),
				   .in = { .sin_family = AF_INET, .sin_port = htons(4000) } };

	need_guest();
	CHECK_EQ(inet_pton(AF_INET, "192.0.2.77", &address.in.sin_addr), 1);
	return address;
}

static void expect_unreachable(struct address address)
{
	struct node *node = NODE(TRANSMITTING);
	double start = seconds_now();
	struct event event;

	node_dial(node, &address);
	if (node_is(node, RDM)) {
		expect_each_operation_to_fail(node, (struct window){ 4096, 1 });
		return;
	}
	event = next_event(node);
	printf("# after %.1f s: \"%s\"\n", seconds_now() - start, fi_strerror(event.err));
	CHECK(event.err);
	CHECK_EQ(event.fid, &node->ep->fid);
	CHECK(seconds_now() - start < default_timeout);
	progress_for(0.1);
	CHECK(!eq_take(node, &event));
}

TEST(a_port_with_no_listener_gives_errors, .kinds = RELIABLE)
{
	expect_unreachable(vacated_address());
}

TEST(a_host_that_never_answers_gives_errors, .kinds = RELIABLE, .over = WITH_DEVICE)
{
	expect_unreachable(unanswered_address());
}

static void expect_datagram_to_fail(struct address address)
{
	struct node *node = NODE();
	struct buffer *out = buffer_new(node, 8);
	struct outcomes outcomes = { 0 };
	double start = seconds_now();

	node_dial(node, &address);
	outcomes_add(&outcomes, RETRY(fi_send(node->ep, out->data, out->len, out->desc, node->peer,
					      NEXT_CONTEXT(&outcomes))));
	expect_all_to_fail(node, &outcomes, start);
}

TEST(a_datagram_to_an_absent_peer_fails, .kinds = DGRAM)
{
	expect_datagram_to_fail(vacated_address());
	expect_datagram_to_fail(unanswered_address());
}

TEST(a_sleeper_wakes_at_the_deadline, .over = WITH_DEVICE)
{
	struct address address = unanswered_address();
	struct node *node = NODE(TRANSMITTING, .wait = FI_WAIT_UNSPEC);
	struct fi_cq_tagged_entry entry;

	node_dial(node, &address);
	post_send(node, buffer_new(node, 8));
	CHECK_ERR(fi_cq_sread(node->tx_cq, &entry, 1, NULL, -1), FI_EAVAIL);
}

TEST(sends_to_an_absent_peer_hold_up_no_other, .env = "FI_WEFT_PEER_TIMEOUT=600",
     .over = WITH_DEVICE)
{
	struct address address = unanswered_address();
	struct pair pair = PAIR(TRANSMITTING, .tx_size = 256);
	struct buffer *out = buffer_new(pair.a, 8);
	fi_addr_t absent;
	size_t queued = 0;

	CHECK_EQ(fi_av_insert(pair.a->av, &address.any, 1, &absent, 0, NULL), 1);
	while (queued < 4 * pair.a->info->tx_attr->size &&
	       !fi_send(pair.a->ep, out->data, out->len, out->desc, absent, out))
		queued++;
	CHECK(queued > 0);
	transfer(pair.a, pair.b, 8);
	transfer(pair.a, pair.b, MIB);
}

static const size_t huge = 64 * MIB;

static void send_huge(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	peer_connect(parent, node);
	peer_sync(parent);
	send_pattern(node, huge, 7);
	peer_sync(parent);
}

/* Returns false if the kill came too late: the device moves data while this process is not run. */
static bool kill_one_of_two_senders(void)
{
	struct peer *doomed = peer_fork(send_huge, NULL), *healthy = peer_fork(send_huge, NULL);
	struct node *first = NODE(.caps = test_kind == RDM ? FI_DIRECTED_RECV : 0);
	struct node *second = test_kind == RDM ? first : NODE(.beside = first);
	struct buffer *lost = buffer_new(first, huge), *kept = buffer_new(second, huge);
	fi_addr_t from_doomed = peer_connect(doomed, first);
	fi_addr_t from_healthy = peer_connect(healthy, second);
	struct entry entries[2];
	bool lost_is_last, cut_short;

	POST(fi_recv(first->ep, lost->data, huge, lost->desc, from_doomed, lost));
	POST(fi_recv(second->ep, kept->data, huge, kept->desc, from_healthy, kept));
	peer_sync(healthy);
	peer_sync(doomed);
	WAIT_UNTIL(*(volatile uint8_t *)view(lost->data));
	peer_kill(doomed);
	entries[0] = next_entry(first->rx_cq);
	entries[1] = next_entry(second->rx_cq);
	lost_is_last = entries[1].context == lost;
	CHECK_EQ(entries[lost_is_last].context, lost);
	CHECK_EQ(entries[!lost_is_last].context, kept);
	CHECK_EQ(entries[!lost_is_last].err, 0);
	CHECK_PATTERN(kept->data, huge, 7);
	cut_short = entries[lost_is_last].err;
	if (!cut_short)
		CHECK_PATTERN(lost->data, huge, 7);
	expect_quiet(first->rx_cq);
	expect_quiet(second->rx_cq);
	peer_sync(healthy);
	peer_join(healthy);
	nodes_close_all();
	return cut_short;
}

/* libfabric reports 6665 and 7287. */
TEST(a_client_dying_in_a_huge_transfer_harms_no_other, .kinds = RELIABLE, .seconds = 240)
{
	while (!kill_one_of_two_senders())
		printf("# the whole message arrived before the kill; trying again\n");
}

enum { BACKLOG = 400 }; /* more than the receiver has buffers or gives credits for */

static void keep_silent(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	peer_connect(parent, node);
	sleep(7);
	recv_pattern(node, MIB, 1);
	for (int i = 0; i < BACKLOG; i++)
		recv_pattern(node, 8, 2);
	peer_sync(parent);
}

/* On RDM the silence covers first contact too. */
TEST(a_silent_peer_is_not_declared_dead, .kinds = RELIABLE)
{
	struct peer *child = peer_fork(keep_silent, NULL);
	struct node *node = NODE(.tx_flags = FI_TRANSMIT_COMPLETE);
	struct buffer *small = buffer_filled(node, 8, 2);

	peer_connect(child, node);
	post_send(node, buffer_filled(node, MIB, 1));
	for (int i = 0; i < BACKLOG; i++)
		post_send(node, small);
	expect_many(node->tx_cq, BACKLOG + 1);
	peer_sync(child);
}
