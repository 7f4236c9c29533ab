/* Long messages over several ports. The model's ports are 192.0.2.1 and up, host by host. */
#include "config.h"

#include "../../faults/support/support.h"
#include "crowd.h"
#include "support.h"

/* With three ports, the first rail joins .1 to .2, and the second .2 to .3. */
#define THREE_PORTS "--ports 3"
#define ONLY_FIRST_RAIL "192.0.2.1"
#define ONLY_SECOND_RAIL "192.0.2.3"

#define LONG (4 * MIB)

static struct pair pair_on_two_rails(struct setup setup)
{
	struct pair pair;

	setup.address = "192.0.2.1";
	pair.a = node_open(&setup);
	setup.address = "192.0.2.2";
	pair.b = node_open(&setup);
	node_connect(pair.a, pair.b);
	return pair;
}

static uint64_t bytes_on(struct node *node, size_t rail)
{
	return node_stats(node).rail_bytes[rail];
}

/* Sends messages until that rail has carried part of one. */
static void await_rail(struct node *from, struct node *to, size_t rail)
{
	uint64_t before = bytes_on(to, rail);

	for (struct waiter waiter = { 0 }; bytes_on(to, rail) == before;) {
		waiter_step(&waiter, "a further rail");
		transfer(from, to, MIB);
	}
}

static void check_halves(struct node *from, struct node *to)
{
	struct fi_weft_stats before, after, sent;

	await_rail(from, to, 1);
	before = node_stats(to);
	sent = node_stats(from);
	transfer(from, to, LONG);
	after = node_stats(to);
	CHECK_EQ(after.rails, 2);
	CHECK_EQ(after.rail_bytes[0] - before.rail_bytes[0], LONG / 2);
	CHECK_EQ(after.rail_bytes[1] - before.rail_bytes[1], LONG / 2);
	CHECK_EQ(node_stats(from).stripes.bytes - sent.stripes.bytes, LONG / 2);
}

static void check_both_ways(void)
{
	struct pair pair = pair_on_two_rails((struct setup){ 0 });

	transfer(pair.a, pair.b, 200 * KIB);
	CHECK_EQ(card_count("queue_pairs"), 2);
	check_halves(pair.a, pair.b);
	check_halves(pair.b, pair.a);
	CHECK_EQ(node_stats(pair.a).connections, 3);
	for (size_t len = 256 * KIB - 1; len < 2 * LONG; len = len * 3 + 1)
		transfer(pair.a, pair.b, len);
	nodes_close_all();
	CHECK_EQ(card_count("queue_pairs"), 0);
}

TEST(two_rails_connect_on_first_need_and_carry_half_each, .env = ON_DEVICE)
{
	ON_CARD(THREE_PORTS " --reorder");
	check_both_ways();
}

TEST(two_rails_need_neither_srqs_nor_windows, .env = ON_DEVICE "FI_WEFT_COPY_SIZE=0")
{
	ON_CARD(THREE_PORTS " --no-srq --no-windows");
	check_both_ways();
}

static void check_one_rail(void)
{
	struct pair pair = PAIR();

	for (int i = 0; i < 4; i++)
		transfer(pair.a, pair.b, MIB);
	CHECK_EQ(node_stats(pair.b).rails, 1);
	CHECK_EQ(bytes_on(pair.b, 0), 4 * MIB);
	CHECK_EQ(card_count("queue_pairs"), 2);
}

TEST(the_setting_keeps_to_one_rail, .env = ON_DEVICE "FI_WEFT_RAILS=1")
{
	ON_CARD("--ports 2");
	check_one_rail();
}

TEST(a_device_that_is_not_allowed_is_no_rail, .env = ON_DEVICE "FI_WEFT_DEVICE=mlx5_1")
{
	ON_CARD("--ports 2");
	check_one_rail();
}

TEST(an_interface_that_is_not_allowed_is_no_rail, .env = ON_DEVICE "FI_WEFT_IFACE=ib1")
{
	ON_CARD("--ports 2");
	check_one_rail();
}

TEST(local_peers_use_no_rail, .env = "FI_WEFT_SHM=yes")
{
	struct pair pair;

	ON_CARD("--ports 2");
	pair = PAIR();
	transfer(pair.a, pair.b, LONG);
	transfer(pair.a, pair.b, LONG);
	CHECK_EQ(bytes_on(pair.b, 0) + bytes_on(pair.b, 1), 0);
	CHECK_EQ(card_count("queue_pairs"), 0);
}

/* Sends long messages until it is told to stop. */
static void send_from_another_host(struct peer *parent, void *rails)
{
	struct node *node;
	bool more;

	move_to_host(1);
	setenv("FI_WEFT_RAILS", rails, 1);
	node = NODE();
	peer_connect(parent, node);
	for (peer_get(parent, &more, sizeof(more)); more; peer_get(parent, &more, sizeof(more)))
		send_pattern(node, 12 * 128 * KIB, 1);
}

/* Waits for a message that comes in so many equal parts, and allows no further rail. */
static void expect_parts(struct peer *child, struct node *node, size_t parts)
{
	size_t len = 12 * 128 * KIB;
	struct fi_weft_stats before, after;
	struct waiter waiter = { 0 };

	peer_connect(child, node);
	for (int rounds = 0; rounds < 4;) {
		waiter_step(&waiter, "a message over every rail");
		before = node_stats(node);
		peer_put(child, &(bool){ true }, sizeof(bool));
		recv_pattern(node, len, 1);
		after = node_stats(node);
		rounds += after.rail_bytes[0] - before.rail_bytes[0] == len / parts;
		CHECK_LE(len / parts, after.rail_bytes[0] - before.rail_bytes[0]);
	}
	peer_put(child, &(bool){ false }, sizeof(bool));
	peer_join(child);
}

TEST(the_end_with_fewer_rails_decides, .env = ON_DEVICE "FI_WEFT_RAILS=4")
{
	static char *const settings[] = { "1", "2", "3", "8" };
	struct peer *children[COUNT_OF(settings)];
	struct node *node;

	ON_CARD("--hosts 2 --ports 5");
	for (size_t i = 0; i < COUNT_OF(settings); i++)
		children[i] = peer_fork(send_from_another_host, settings[i]);
	node = NODE();
	CHECK_EQ(node_stats(node).rails, 4);
	for (size_t i = 0; i < COUNT_OF(settings); i++)
		expect_parts(children[i], node, i + 1);
}

/* The offer and its stripe are at the receiver, and no read has begun, when the link goes. */
static struct buffer *offer_and_cut(struct pair pair, const char *option)
{
	struct buffer *in = buffer_new(pair.b, LONG);

	CHECK_EQ(node_stats(pair.b).unexpected_peak_messages, 0);
	post_send(pair.a, buffer_filled(pair.a, LONG, 7));
	WAIT_UNTIL(node_stats(pair.b).unexpected_peak_messages);
	card_control(option);
	post_recv(pair.b, in);
	return in;
}

TEST(a_lost_rail_costs_no_message_and_is_used_again, .env = ON_DEVICE "FI_WEFT_PEER_TIMEOUT=4")
{
	struct buffer *in;
	struct pair pair;
	uint64_t before;

	ON_CARD(THREE_PORTS);
	log_capture();
	pair = pair_on_two_rails((struct setup){ 0 });
	await_rail(pair.a, pair.b, 1);
	before = bytes_on(pair.b, 1);
	in = offer_and_cut(pair, "--link-down " ONLY_SECOND_RAIL);
	expect_done(pair.b->rx_cq, in);
	next_done(pair.a->tx_cq);
	CHECK_PATTERN(in->data, in->len, 7);
	CHECK_EQ(node_stats(pair.b).rail_failures, 1);
	CHECK_LOGGED("the rail from mlx5_2 to 192.0.2.2");
	transfer(pair.a, pair.b, LONG);
	CHECK_EQ(bytes_on(pair.b, 1), before);
	card_control("--link-up " ONLY_SECOND_RAIL);
	check_halves(pair.a, pair.b);
	CHECK_EQ(node_stats(pair.a).errors + node_stats(pair.b).errors, 0);
}

TEST(losing_the_first_rail_is_a_link_failure, .env = ON_DEVICE "FI_WEFT_PEER_TIMEOUT=4")
{
	struct pair pair;

	ON_CARD(THREE_PORTS);
	pair = pair_on_two_rails((struct setup){ 0 });
	await_rail(pair.a, pair.b, 1);
	offer_and_cut(pair, "--link-down " ONLY_FIRST_RAIL);
	CHECK(next_entry(pair.b->rx_cq).err);
	CHECK(next_entry(pair.a->tx_cq).err);
	card_control("--link-up " ONLY_FIRST_RAIL);
	check_halves(pair.a, pair.b);
}

static void sleep_for_completion(struct fid_cq *cq)
{
	struct fi_cq_tagged_entry entry;

	CHECK_EQ(fi_cq_sread(cq, &entry, 1, NULL, -1), 1);
}

/* Each end sleeps without a limit, so a completion on a further rail must wake it. */
static void exchange_asleep(struct peer *other, void *arg)
{
	struct node *node = NODE(.wait = FI_WAIT_FD, .one_cq = true);
	struct buffer *buffer = buffer_filled(node, LONG, 3);
	bool more = true;

	peer_connect(other, node);
	for (int spread = 0; more;) {
		uint64_t before = bytes_on(node, 1);

		(other->pid ? post_recv : post_send)(node, buffer);
		sleep_for_completion(node->tx_cq);
		spread += bytes_on(node, 1) > before;
		more = spread < 16;
		if (other->pid)
			peer_put(other, &more, sizeof(more));
		else
			peer_get(other, &more, sizeof(more));
	}
	CHECK_PATTERN(buffer->data, buffer->len, 3);
}

TEST(ends_that_sleep_are_woken_by_every_rail, .env = ON_DEVICE)
{
	ON_CARD("--ports 2 --reorder");
	exchange_asleep(peer_fork(exchange_asleep, NULL), NULL);
}

TEST(a_further_rail_keeps_within_its_share_of_locked_memory, .env = ON_DEVICE)
{
	struct pair pair;
	uint64_t before;

	ON_CARD("--ports 2");
	limit_pinning(8 * MIB);
	pair.a = NODE(.shared_rx = true);
	pair.b = NODE(.shared_rx = true, .beside = pair.a);
	node_connect(pair.a, pair.b);
	await_rail(pair.a, pair.b, 1);
	before = bytes_on(pair.b, 1);
	transfer(pair.a, pair.b, 3 * MIB);
	CHECK_EQ(bytes_on(pair.b, 1), before);
	CHECK_LE(node_stats(pair.a).pinned_bytes, pinned_now());
	CHECK_LE(pinned_now(), node_stats(pair.a).pinned_bytes + 128 * KIB);
}

TEST(the_caches_of_all_rails_together_keep_to_their_size,
     .env = ON_DEVICE "FI_WEFT_MR_CACHE_SIZE=6M")
{
	struct pair pair;
	uint64_t pinned;

	ON_CARD("--ports 2");
	pair = PAIR();
	transfer(pair.a, pair.b, 8);
	pinned = node_stats(pair.a).pinned_bytes;
	for (int i = 0; i < 12; i++)
		await_rail(pair.a, pair.b, 1);
	CHECK_GE(node_stats(pair.a).pinned_bytes, pinned + 4 * MIB);
	CHECK_LE(node_stats(pair.a).pinned_bytes, pinned + 6 * MIB + 64 * KIB);
}
