/* What weft asks of a card for its connections and regions: ECE, timers and relaxed ordering. */
#include "../../faults/support/support.h"
#include "crowd.h"
#include "support.h"

enum { ACK_537_MS = 17, RNR_160_US = 8 };

static void answer_on_second_host(struct peer *parent, void *arg)
{
	struct node *node;

	move_to_host(1);
	node = NODE();
	peer_connect(parent, node);
	recv_pattern(node, 8, 1);
	send_pattern(node, 8, 2);
	peer_sync(parent);
}

/* On RDM the first host asks, and on MSG the second. The model fails a run whose ends disagree. */
static void connect_both_ways(void)
{
	static const enum kind kinds[] = { RDM, PLAIN };
	struct peer *children[COUNT_OF(kinds)];

	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		test_kind = kinds[i];
		children[i] = peer_fork(answer_on_second_host, NULL);
	}
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		struct node *node = NODE(.kind = kinds[i]);

		peer_connect(children[i], node);
		send_pattern(node, 8, 1);
		recv_pattern(node, 8, 2);
		peer_sync(children[i]);
	}
}

TEST(both_ends_take_the_ece_options_that_they_share, .env = ON_DEVICE)
{
	ON_CARD("--hosts 2 --ece 2");
	connect_both_ways();
	CHECK_EQ(card_count("ece_agreements"), 4);
}

TEST(neither_end_takes_any_if_one_lacks_ece, .env = ON_DEVICE)
{
	ON_CARD("--hosts 2 --ece 1");
	connect_both_ways();
	CHECK_EQ(card_count("ece_agreements"), 0);
}

static struct shim_timers timers_of_a_connection(void)
{
	struct pair pair = PAIR();

	transfer(pair.a, pair.b, 8);
	return shim_last_timers();
}

TEST(a_long_peer_timeout_lengthens_no_timer, .env = ON_DEVICE "FI_WEFT_PEER_TIMEOUT=600")
{
	struct shim_timers timers;

	ON_CARD("");
	timers = timers_of_a_connection();
	CHECK_EQ(timers.ack_timeout, ACK_537_MS);
	CHECK_EQ(timers.rnr_delay, RNR_160_US);
}

TEST(a_short_peer_timeout_still_shortens_the_ack_timeout, .env = ON_DEVICE "FI_WEFT_PEER_TIMEOUT=4")
{
	ON_CARD("");
	CHECK_EQ(timers_of_a_connection().ack_timeout, ACK_537_MS - 2);
}

TEST(ordering_is_relaxed_only_where_no_peer_writes, .env = ON_DEVICE)
{
	const size_t len = 256 * KIB;
	struct pair pair;
	size_t before;

	ON_CARD("");
	pair = PAIR(.caps = FI_RMA);
	CHECK_GE(shim_relaxed_bytes(), 4 * MIB); /* the packet buffers */
	before = shim_relaxed_bytes();
	transfer(pair.a, pair.b, len);
	CHECK_GE(shim_relaxed_bytes(), before + 2 * len);

	before = shim_relaxed_bytes();
	buffer_exposed(pair.a, len, ACCESS_ALL);
	buffer_exposed(pair.a, len, FI_RECV); /* a key to write it may be lent */
	CHECK_EQ(shim_relaxed_bytes(), before);
	buffer_exposed(pair.a, len, FI_SEND | FI_REMOTE_READ);
	CHECK_EQ(shim_relaxed_bytes(), before + len);

	/* A driver that refuses the flag is asked again without it. */
	shim_fail(SHIM_CALL, 1, EOPNOTSUPP);
	buffer_exposed(pair.a, len, FI_SEND);
	CHECK(!strcmp(shim_failed(SHIM_CALL), "ibv_reg_mr"));
}
