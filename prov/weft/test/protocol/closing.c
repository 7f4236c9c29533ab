/* Closing by agreement, which races with everything else. The model checks that nobody sees it. */
#include "../model/model.h"
#include "base/settings.h"
#include <stdlib.h>

static const struct mix everything = { .sends = 20,
				       .receives = 12,
				       .multi_receives = 1,
				       .peeks = 3,
				       .cancels = 1,
				       .rma = 6,
				       .atomics = 4,
				       .reinserts = 2,
				       .fences = 4,
				       .long_messages = 30 };

static uint64_t closes;

/* An offer that waits has its connection made again now and then, which would never let us rest. */
static void open_bounded(int nodes, int64_t bound)
{
	weft_settings.max_connections = bound;
	weft_settings.peer_timeout = 600;
	world_open(nodes);
}

static void finish(void)
{
	each_node (node)
		closes += node->ep ? node_stats(node->id).idle_closes : 0;
	world_close();
}

/* A property that had no connection closed would show nothing. */
#define CLOSING(name, count) \
	static void name##_once(void); \
	static void name(void **state) \
	{ \
		closes = 0; \
		mock_each_seed(count, name##_once); \
		assert_true(closes >= (getenv("WEFT_TEST_SEED") ? 0 : (count))); \
	} \
	static void name##_once(void)

CLOSING(traffic_of_every_kind_sees_nothing_of_a_bound, 200)
{
	if (mock_chance(30))
		weft_settings.unexpected_max = MOCK_PICK(0, 20000);
	open_bounded(MOCK_NODES, (int64_t)MOCK_PICK(1, 1, 2));
	world_play(&everything, 160);
	world_drain();
	assert_int_equal(mock.warnings, 0);
	finish();
}

CLOSING(traffic_of_every_kind_sees_nothing_of_a_want_of_memory, 200)
{
	struct mix mix = everything;

	mix.to_others = true;
	for (int node = 0; node < MOCK_NODES; node++)
		mock.most_pairs[node] = MOCK_PICK(1, 2, 2, 0);
	open_bounded(MOCK_NODES, 1024);
	world_play(&mix, 120);
	world_drain();
	assert_int_equal(mock.warnings, 0);
	finish();
}

CLOSING(closing_races_with_both_ends_on_either_transport, 300)
{
	struct mix mix = everything;

	mix.reinserts = MOCK_PICK(10, 40);
	if (mock_chance(30)) {
		mock_add_local();
		mock.hosts[1] = 0;
		mock.odds.lost_request = 0;
	}
	open_bounded(2, 1024);
	world_play(&mix, 160);
	world_drain();
	assert_int_equal(mock.warnings, 0);
	finish();
}

CLOSING(failures_while_closing_harm_only_their_own_peer, 300)
{
	struct mix mix = everything;

	mix.victim = (int)mock_random(MOCK_NODES);
	mix.cuts = MOCK_PICK(0, 1, 4);
	mix.restarts = MOCK_PICK(0, 1);
	mix.refusals = mix.forgeries = MOCK_PICK(0, 1);
	weft_settings.max_connections = 1;
	weft_settings.peer_timeout = 60;
	world_open(MOCK_NODES);
	world_play(&mix, 120);
	world_recover();
	finish();
}

CLOSING(an_endpoint_closed_at_any_moment_gives_everything_back, 200)
{
	open_bounded(MOCK_NODES, 1);
	world_play(&everything, (unsigned)mock_random(160));
	finish();
}

UNIT_MAIN(seeded_test(traffic_of_every_kind_sees_nothing_of_a_bound),
	  seeded_test(traffic_of_every_kind_sees_nothing_of_a_want_of_memory),
	  seeded_test(closing_races_with_both_ends_on_either_transport),
	  seeded_test(failures_while_closing_harm_only_their_own_peer),
	  seeded_test(an_endpoint_closed_at_any_moment_gives_everything_back))
