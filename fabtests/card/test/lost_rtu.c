/* Connections that data establishes, since the requester's last message is lost or late. */
#include "support.h"

/* The model would repeat the lost message only after the test has given up. */
#define NEVER_REPEATED "--lose-rtu --resend-ms 1000000"

static const enum kind connected_kinds[] = { PLAIN, FRAMED };

/* `a` has asked, and has been answered. `b` still waits. */
static struct pair half_connect(enum kind kind)
{
	struct address address;
	struct event request;
	struct pair pair;

	test_kind = kind;
	pair = (struct pair){ .a = NODE(.caps = FI_RMA), .b = NODE(.caps = FI_RMA) };
	address = node_address(pair.b);
	node_dial(pair.a, &address);
	request = expect_event(pair.b, FI_CONNREQ);
	node_open_ep(pair.b, request.info);
	fi_freeinfo(request.info);
	CHECK_OK(fi_accept(pair.b->ep, NULL, 0));
	expect_event(pair.a, FI_CONNECTED);
	return pair;
}

static struct pair establish_by_write(struct pair pair)
{
	post_write(pair.a, buffer_new(pair.a, 8), buffer_exposed(pair.b, 8, ACCESS_ALL));
	next_done(pair.a->tx_cq);
	expect_event(pair.b, FI_CONNECTED);
	return pair;
}

static void expect_no_event(struct node *node)
{
	struct event event;

	progress_for(0.2);
	CHECK(!eq_take(node, &event));
}

TEST(data_establishes_a_connection_whose_last_message_was_lost, .env = ON_DEVICE)
{
	struct pair pair;

	ON_CARD(NEVER_REPEATED);
	pair = PAIR();
	transfer(pair.a, pair.b, 8);
	transfer(pair.b, pair.a, 8);
	CHECK_EQ(node_stats(pair.b).connects, 1);
	CHECK_EQ(card_count("lost_messages"), 1);
}

TEST(a_write_establishes_a_connected_endpoint_too, .env = ON_DEVICE)
{
	ON_CARD(NEVER_REPEATED);
	for (size_t i = 0; i < COUNT_OF(connected_kinds); i++) {
		struct pair pair = half_connect(connected_kinds[i]);

		expect_no_event(pair.b);
		establish_by_write(pair);
		transfer(pair.b, pair.a, 8);
		nodes_close_all();
	}
}

TEST(either_end_of_such_a_connection_hears_the_other_shut_down, .env = ON_DEVICE)
{
	ON_CARD(NEVER_REPEATED);
	for (size_t i = 0; i < 2 * COUNT_OF(connected_kinds); i++) {
		struct pair pair = establish_by_write(half_connect(connected_kinds[i / 2]));

		CHECK_OK(fi_shutdown((i % 2 ? pair.a : pair.b)->ep, 0));
		expect_event(i % 2 ? pair.b : pair.a, FI_SHUTDOWN);
		nodes_close_all();
	}
}

TEST(a_send_that_such_an_end_abandons_is_reset_and_not_refused, .env = ON_DEVICE)
{
	struct buffer *out;
	struct pair pair;

	ON_CARD(NEVER_REPEATED);
	pair = PAIR();
	transfer(pair.a, pair.b, 8);
	transfer(pair.b, pair.a, 8);
	out = buffer_filled(pair.a, 1024 * KIB, 1);
	post_send(pair.a, out);
	expect_quiet(pair.a->tx_cq);
	node_close(pair.b);
	expect_error(pair.a->tx_cq, out, FI_ECONNRESET);
}

/* Returns once the model has sent so many messages, and the ends have had time to hear of them. */
static void outlast(struct pair pair, uint64_t messages)
{
	transfer(pair.a, pair.b, 8);
	transfer(pair.b, pair.a, 8);
	WAIT_UNTIL(card_count("connection_messages") >= messages);
	progress_for(0.5);
	transfer(pair.b, pair.a, 8);
	transfer(pair.a, pair.b, 8);
	CHECK_EQ(node_stats(pair.b).connects, 1);
	CHECK_EQ(card_count("connection_messages"), messages);
}

TEST(the_late_message_connects_nothing_twice, .env = ON_DEVICE)
{
	ON_CARD("--lose-rtu --resend-ms 1000");
	outlast(PAIR(), 2 + 2);
}

TEST(the_connection_outlives_the_kernels_wait_for_that_message, .env = ON_DEVICE)
{
	ON_CARD("--lose-rtu=16 --resend-ms 200");
	outlast(PAIR(), 2 + 16);
}
