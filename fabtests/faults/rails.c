/* A second rail between two devices whose link is cut. The first is on the guest's own device. */
#include "support/support.h"

TESTS_ARE_OVER(VERBS);

/* Inside the switch, so that neither device is told. */
#define CUT "ip link set to-vb nomaster"
#define MEND "tc qdisc del dev va root; ip link set to-vb master switch"
/* Half a message then takes seconds, with no gap long enough for a retry. */
#define SLOW "tc qdisc add dev va root netem rate 1mbit limit 10000"
#define AWAIT_BACKLOG "until tc -s qdisc show dev va | grep -qE 'backlog .* [0-9]{2,}p'; do :; done"

#define LEN MIB

static void send_on_request(struct peer *parent, void *arg)
{
	struct node *node;
	uint64_t seed;

	setenv("FI_WEFT_DEVICE", "rxe0,siw0,rxe1", 1);
	node = NODE();
	peer_connect(parent, node);
	for (peer_get(parent, &seed, sizeof(seed)); seed; peer_get(parent, &seed, sizeof(seed)))
		send_pattern(node, LEN, seed);
}

struct ends {
	struct peer *sender;
	struct node *node;
	struct buffer *in;
	uint64_t seed;
};

static struct ends open_ends(void)
{
	struct ends ends = { .sender = peer_fork(send_on_request, NULL) };

	setenv("FI_WEFT_DEVICE", "rxe0,siw0,rxe2", 1);
	ends.node = NODE();
	ends.in = buffer_new(ends.node, LEN);
	CHECK_EQ(node_stats(ends.node).rails, 2);
	peer_connect(ends.sender, ends.node);
	return ends;
}

static void close_ends(struct ends *ends)
{
	peer_put(ends->sender, &(uint64_t){ 0 }, sizeof(uint64_t));
	peer_join(ends->sender);
}

static void start_message(struct ends *ends)
{
	ends->seed++;
	post_recv(ends->node, ends->in);
	peer_put(ends->sender, &ends->seed, sizeof(ends->seed));
}

static void finish_message(struct ends *ends)
{
	expect_done(ends->node->rx_cq, ends->in);
	CHECK_PATTERN(ends->in->data, LEN, ends->seed);
}

/* Returns how much of it came over the second rail. */
static uint64_t move_message(struct ends *ends)
{
	uint64_t before = node_stats(ends->node).rail_bytes[1];

	start_message(ends);
	finish_message(ends);
	return node_stats(ends->node).rail_bytes[1] - before;
}

static void cut_in_mid_transfer(void)
{
	struct ends ends = open_ends();
	uint64_t posts;

	WAIT_UNTIL(move_message(&ends) == LEN / 2);
	shell(SLOW);
	posts = node_stats(ends.node).requests;
	start_message(&ends);
	WAIT_UNTIL(node_stats(ends.node).requests > posts);
	shell(AWAIT_BACKLOG "\n" CUT);
	finish_message(&ends);
	CHECK_EQ(node_stats(ends.node).rail_failures, 1);
	CHECK_EQ(move_message(&ends), 0);
	shell(MEND);
	WAIT_UNTIL(move_message(&ends) == LEN / 2);
	close_ends(&ends);
}

TEST(a_rail_that_is_cut_in_mid_transfer_costs_no_message_and_is_used_again, .env = "",
     .seconds = 240)
{
	with_two_devices(cut_in_mid_transfer);
}

static void never_connect(void)
{
	struct ends ends;

	shell(CUT);
	ends = open_ends();
	for (int i = 0; i < 4; i++)
		CHECK_EQ(move_message(&ends), 0);
	CHECK_EQ(node_stats(ends.node).rail_failures, 0);
	close_ends(&ends);
}

TEST(a_rail_that_cannot_reach_the_peer_is_left_out, .env = "")
{
	with_two_devices(never_connect);
}
