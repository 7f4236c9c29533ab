/* Two devices, and a link between them that loses packets, goes down and comes back. */
#include <stdio.h>

#include "support/support.h"

TESTS_ARE_OVER(VERBS);

/*
 * At the switch, as when a cable is pulled. Taking the device's own interface down would make
 * Soft-RoCE fail its management queue pair, after which no program can connect through it.
 */
#define UNPLUG "ip link set to-va down; while grep -q ACTIVE " PORT_STATE "; do sleep 0.1; done"
#define PLUG "ip link set to-va up"
#define PORT_STATE "/sys/class/infiniband/rxe1/ports/1/state"

static struct pair pair_across(void)
{
	struct setup setup = { .caps = test_kind == DGRAM ? 0 : WORKOUT_CAPS,
			       .tx_flags = FI_TRANSMIT_COMPLETE,
			       .address = ADDRESS_A };
	struct pair pair = { .a = node_open(&setup) };

	setup.address = ADDRESS_B;
	pair.b = node_open(&setup);
	CHECK(strcmp(pair.a->info->domain_attr->name, pair.b->info->domain_attr->name) != 0);
	node_connect(pair.a, pair.b);
	return pair;
}

static void send_long_messages_together(struct pair pair)
{
	struct buffer *in[8];

	for (size_t i = 0; i < COUNT_OF(in); i++) {
		in[i] = buffer_new(pair.b, 70 * KIB);
		post_recv(pair.b, in[i]);
		post_send(pair.a, buffer_filled(pair.a, in[i]->len, i));
	}
	expect_many(pair.a->tx_cq, COUNT_OF(in));
	expect_many(pair.b->rx_cq, COUNT_OF(in));
	for (size_t i = 0; i < COUNT_OF(in); i++)
		CHECK_PATTERN(in[i]->data, in[i]->len, i);
}

static void lose_packets(void)
{
	struct pair pair = pair_across();
	struct buffer *target = buffer_exposed(pair.b, 8, ACCESS_ALL);
	struct buffer *one = buffer_new(pair.a, 8);

	/* Connect first: the kernel repeats a lost request only after this program's timeout. */
	transfer(pair.a, pair.b, 8);
	shell("for link in va vb; do tc qdisc add dev $link root netem loss 5%; done");
	for (size_t len = 1; len < 200 * KIB; len *= 7) {
		transfer(pair.a, pair.b, len);
		transfer(pair.b, pair.a, len);
	}
	send_long_messages_together(pair);
	*(uint64_t *)one->data = 1;
	for (int i = 0; i < 100; i++)
		POST(fi_atomic(pair.a->ep, one->data, 1, one->desc, pair.a->peer, target->addr,
			       target->key, FI_UINT64, FI_SUM, one));
	expect_many(pair.a->tx_cq, 100);
	WAIT_UNTIL(*(volatile uint64_t *)target->data >= 100);
	transfer(pair.a, pair.b, 8);
	CHECK_EQ(*(uint64_t *)target->data, 100);
	shell("tc -s qdisc show | grep -q 'dropped [1-9]'");
}

TEST(loss_changes_no_result, .kinds = RELIABLE)
{
	with_two_devices(lose_packets);
}

static void expect_errors(struct pair pair, const char *cut)
{
	struct buffer *target = buffer_exposed(pair.b, EACH_OPERATION_SIZE, ACCESS_ALL);
	struct outcomes outcomes = { 0 };
	double start;

	transfer(pair.a, pair.b, 8);
	shell(cut);
	start = seconds_now();
	post_each_operation(pair.a, (struct window){ target->addr, target->key }, &outcomes);
	outcomes_await(&outcomes, pair.a->tx_cq);
	printf("# after %.1f s: \"%s\" first, \"%s\" last\n", seconds_now() - start,
	       fi_strerror(outcomes.err[1]), fi_strerror(outcomes.err[outcomes.posted]));
	CHECK_EQ(outcomes.failed, outcomes.posted);
}

static void transfer_tagged(struct pair pair)
{
	struct buffer *in = buffer_new(pair.b, 8), *out = buffer_filled(pair.a, 8, 1);

	post_trecv(pair.b, in, 1);
	post_tsend(pair.a, out, 1);
	expect_done(pair.a->tx_cq, out);
	expect_done(pair.b->rx_cq, in);
	CHECK_PATTERN(in->data, 8, 1);
}

static void interrupt_link(const char *cut, const char *mend)
{
	struct pair pair = pair_across();

	expect_errors(pair, cut);
	shell(mend);
	await_ports();
	if (test_kind & CONNECTED) {
		expect_event(pair.a, FI_SHUTDOWN);
		pair = pair_across();
	}
	/* TCP may yet deliver the sends that failed, and only a tag tells ours from them. */
	if (test_kind == RDM && device_is_iwarp())
		transfer_tagged(pair);
	else
		transfer(pair.a, pair.b, 8);
	transfer(pair.b, pair.a, 200 * KIB);
}

static void take_link_down(void)
{
	log_capture();
	interrupt_link(UNPLUG, PLUG);
	/* Soft-iWARP raises no event for a lost link. */
	if (device_is_iwarp())
		return;
	CHECK_LOGGED("rxe1");
	CHECK_LOGGED("port");
}

TEST(a_link_going_down_gives_errors_and_coming_up_gives_service, .kinds = PLAIN | RDM)
{
	with_two_devices(take_link_down);
}

static void take_interface_down(void)
{
	expect_errors(pair_across(), "ip link set va down");
}

TEST(an_interface_going_down_gives_errors, .kinds = PLAIN | RDM)
{
	with_two_devices(take_interface_down);
}

#define CUT "for link in va vb; do tc qdisc add dev $link root netem loss 100%; done"

static void cut_link_silently(void)
{
	interrupt_link(CUT, "for link in va vb; do tc qdisc del dev $link root; done");
}

TEST(a_silently_cut_link_gives_errors_and_mending_it_gives_service, .kinds = PLAIN | RDM)
{
	with_two_devices(cut_link_silently);
}

/* The device has nothing to retry here: the request arrived, and the answer is what is missing. */
static void cut_link_under_a_waiting_send(void)
{
	struct pair pair = pair_across();
	struct buffer *out = buffer_new(pair.a, MIB);
	struct entry entry;

	transfer(pair.a, pair.b, 8);
	post_send(pair.a, out);
	expect_quiet(pair.a->tx_cq);
	shell(CUT);
	entry = next_entry(pair.a->tx_cq);
	CHECK_EQ(entry.context, out);
	CHECK(entry.err);
}

TEST(a_send_waiting_for_its_receive_fails_when_the_link_is_cut, .kinds = RELIABLE)
{
	with_two_devices(cut_link_under_a_waiting_send);
}

/* Every inject has been acknowledged, so nothing is left on the device to time out. */
static void cut_link_under_a_sender_without_credit(void)
{
	struct pair pair = pair_across();
	struct entry entry;

	transfer(pair.a, pair.b, 8);
	pair.b->paused = true;
	while (!node_stats(pair.a).again_credit) {
		fi_inject(pair.a->ep, "x", 1, pair.a->peer);
		progress_all();
	}
	expect_quiet(pair.a->tx_cq);
	shell(CUT);
	CHECK_OK(RETRY(fi_inject(pair.a->ep, "x", 1, pair.a->peer)));
	entry = next_entry(pair.a->tx_cq);
	CHECK(entry.err);
}

TEST(a_sender_without_credit_learns_that_the_link_is_cut, .env = "FI_WEFT_RX_BUFFERS=512")
{
	with_two_devices(cut_link_under_a_sender_without_credit);
}

static void send_datagrams_across(void)
{
	struct pair pair = pair_across();
	struct buffer *out = buffer_new(pair.a, 8), *in = buffer_new(pair.b, 8);
	struct outcomes outcomes = { 0 };

	transfer(pair.a, pair.b, 8);
	shell(UNPLUG);
	outcomes_add(&outcomes, RETRY(fi_send(pair.a->ep, out->data, out->len, out->desc,
					      pair.a->peer, NEXT_CONTEXT(&outcomes))));
	outcomes_await(&outcomes, pair.a->tx_cq);
	shell(PLUG);
	await_ports();
	/* The first datagram may yet arrive, and others be lost while the neighbour is sought. */
	pattern_fill(out->data, out->len, 1);
	post_recv(pair.b, in);
	for (struct waiter waiter = { 0 }; memcmp(in->data, out->data, out->len) != 0;) {
		struct entry entry;

		waiter_step(&waiter, "a datagram");
		post_send(pair.a, out);
		expect_done(pair.a->tx_cq, out);
		if (cq_take(pair.b->rx_cq, &entry))
			post_recv(pair.b, in);
	}
}

TEST(datagrams_flow_again_once_the_link_is_up, .kinds = DGRAM)
{
	with_two_devices(send_datagrams_across);
}

static void list_with_ports_down(void)
{
	struct fi_info *hints = setup_hints(&(struct setup){ 0 }), *list;

	shell(UNPLUG);
	log_capture();
	CHECK_OK(fi_getinfo(test_api_version(), NULL, NULL, 0, hints, &list));
	CHECK(!strcmp(list->domain_attr->name, device_is_iwarp() ? "siw0" : "rxe0"));
	for (struct fi_info *info = list; info; info = info->next)
		CHECK(strcmp(info->domain_attr->name, "rxe1") != 0);
	fi_freeinfo(list);

	log_forget();
	hints->domain_attr->name = strdup("rxe1");
	CHECK_ERR(fi_getinfo(test_api_version(), NULL, NULL, 0, hints, &list), FI_ENODATA);
	CHECK_LOGGED("rxe1");
	CHECK_LOGGED("port");

	shell(PLUG);
	await_ports();
	CHECK_OK(fi_getinfo(test_api_version(), NULL, NULL, 0, hints, &list));
	fi_freeinfo(list);
	fi_freeinfo(hints);
}

/* libfabric report 5149. */
TEST(a_port_that_is_down_is_named_and_the_live_one_listed)
{
	with_two_devices(list_with_ports_down);
}
