/*
 * Several rails. The model checks every byte, and that no buffer is handed back while a request, a
 * window or a region on any rail covers it. The mock checks each key against its own device.
 */
#include "../model/model.h"
#include "base/settings.h"
#include "wire/packet.h"

enum { HALF = LONGEST / 2, TRIES = 200 };

static const struct mix everything = { .sends = 20,
				       .receives = 16,
				       .multi_receives = 1,
				       .peeks = 3,
				       .cancels = 1,
				       .rma = 3,
				       .atomics = 2,
				       .fences = 3,
				       .long_messages = 80 };

static uint64_t runs, spread;

/* The eager size sets the shortest message that is spread. */
static void open_nodes(int count)
{
	weft_settings.rails = MOCK_RAILS;
	world_open(count);
	weft_settings.eager_size = EAGER_LEAST;
}

static void open_at_random(int count)
{
	for (int node = 0; node < count; node++)
		mock.further_ports[node] = MOCK_PICK(0, 1, 1, 2, 2, 2);
	if (mock_chance(80))
		mock.odds.no_pin = MOCK_PICK(0, 0, 3);
	open_nodes(count);
}

/* With nothing that would keep a part from its rail. */
static void open_two(size_t sender_ports, size_t receiver_ports)
{
	mock.further_ports[0] = sender_ports;
	mock.further_ports[1] = receiver_ports;
	mock.odds.no_pin = mock.odds.lost_request = 0;
	open_nodes(2);
	weft_settings.copy_size = 0;
}

static uint64_t further_bytes(int node)
{
	struct fi_weft_stats stats = node_stats(node);

	return stats.rail_bytes[1] + stats.rail_bytes[2];
}

static void finish(void)
{
	runs++;
	each_node (node)
		spread += node->ep && further_bytes(node->id);
	world_close();
}

/* A property that had nothing spread would show nothing. */
#define SPREADING(name, count) \
	static void name##_once(void); \
	static void name(void **state) \
	{ \
		runs = spread = 0; \
		mock_each_seed(count, name##_once); \
		assert_true(spread >= runs / 10); \
	} \
	static void name##_once(void)

static struct op *send_long(int from, int to)
{
	return message_send(from, to, LONGEST, 0, FI_MSG | FI_REMOTE_CQ_DATA);
}

/* Returns how much of it went over further rails. */
static uint64_t move_long(int from, int to)
{
	uint64_t before = further_bytes(to);

	send_long(from, to);
	world_drain();
	return further_bytes(to) - before;
}

static void await_rail(int from, int to)
{
	for (int tries = 0; !move_long(from, to); tries++)
		assert_true(tries < TRIES);
}

SPREADING(traffic_of_every_kind_sees_nothing_of_the_rails, 150)
{
	if (mock_chance(20)) {
		mock_add_local();
		mock.hosts[1] = 0;
		mock.odds.lost_request = 0;
	}
	open_at_random(3);
	world_play(&everything, 160);
	world_drain();
	assert_int_equal(mock.warnings, 0);
	finish();
}

SPREADING(a_further_rail_that_fails_at_any_moment_costs_no_operation, 150)
{
	open_at_random(2);
	for (int round = 0; round < 20; round++) {
		world_play(&everything, (unsigned)mock_random(20));
		mock_cut_further((int)mock_random(2));
		mock_advance((int)MOCK_PICK(0, 300, 1000));
	}
	world_drain();
	finish();
}

SPREADING(closing_by_agreement_takes_the_branches_with_it, 150)
{
	struct mix mix = everything;

	mix.reinserts = MOCK_PICK(0, 3);
	weft_settings.max_connections = (int64_t)MOCK_PICK(2, 3, 4, 1024);
	weft_settings.peer_timeout = 600;
	for (int node = 0; node < MOCK_NODES; node++)
		mock.most_pairs[node] = MOCK_PICK(0, 0, 2);
	mix.to_others = true;
	open_at_random((int)MOCK_PICK(2, MOCK_NODES));
	world_play(&mix, 200);
	world_drain();
	finish();
}

SPREADING(a_first_rail_that_fails_harms_only_its_own_peer, 150)
{
	struct mix mix = everything;

	open_at_random(3);
	world_play(&mix, 60);
	mix.victim = (int)mock_random(3);
	mix.cuts = MOCK_PICK(0, 1);
	mix.restarts = mix.refusals = mix.forgeries = MOCK_PICK(0, 1);
	world_play(&mix, 100);
	world_recover();
	finish();
}

SPREADING(closing_at_any_moment_gives_everything_back, 150)
{
	open_at_random(2);
	world_play(&everything, (unsigned)mock_random(120));
	finish();
}

SEEDED(the_end_with_fewer_ports_decides_how_many_equal_parts_there_are, 60)
{
	size_t sender = mock_random(MOCK_RAILS), receiver = mock_random(MOCK_RAILS);
	size_t parts = 1 + weft_min(sender, receiver);
	struct fi_weft_stats stats;

	open_two(sender, receiver);
	message_send(0, 1, 4 * EAGER_LEAST - 1, 0, FI_MSG);
	world_drain();
	assert_int_equal(mock_channels(0, 1), 1);
	assert_int_equal(move_long(0, 1), 0);
	assert_int_equal(mock_channels(0, 1), parts);
	assert_int_equal(move_long(0, 1), LONGEST - LONGEST / parts);
	stats = node_stats(1);
	assert_int_equal(stats.rails, 1 + receiver);
	assert_int_equal(stats.rail_bytes[0] + further_bytes(1), stats.received.bytes);
	assert_int_equal(node_stats(0).stripes.bytes, further_bytes(1));
	assert_int_equal(node_stats(0).connections, parts);
	world_close();
}

SEEDED(the_part_of_a_lost_rail_comes_over_the_first_until_it_is_back, 60)
{
	int end = (int)mock_random(2);

	open_two(1, 1);
	await_rail(0, 1);
	send_long(0, 1);
	world_rest();
	mock.further_down[end] = true;
	mock_cut_further(end);
	world_drain();
	assert_int_equal(further_bytes(1), HALF);
	assert_int_equal(move_long(0, 1), 0);
	mock.further_down[end] = false;
	await_rail(0, 1);
	assert_int_equal(node_stats(1).connects, 1);
	world_close();
}

/* Whichever end is not told, the other's next long message mends it. */
SEEDED(an_idle_rail_that_was_lost_comes_back, 60)
{
	open_two(1, 1);
	await_rail(0, 1);
	mock_cut_further(0);
	world_rest();
	await_rail(0, 1);
	world_close();
}

SEEDED(branches_take_only_the_room_that_connections_leave, 40)
{
	weft_settings.max_connections = 2;
	for (int node = 0; node < 3; node++)
		mock.further_ports[node] = 1;
	mock.odds.no_pin = mock.odds.lost_request = 0;
	open_nodes(3);
	weft_settings.copy_size = 0;
	await_rail(0, 1);
	assert_int_equal(node_stats(0).connections, 2);
	world_connect(0, 2);
	assert_int_equal(move_long(0, 1), 0);
	assert_int_equal(move_long(0, 1), 0);
	assert_int_equal(node_stats(0).connections, 2);
	assert_int_equal(node_stats(0).idle_closes, 0);
	world_close();
}

static void spoil_tickets(int from, int to, const uint8_t *data, size_t len)
{
	if (weft_packet_type(data) == WEFT_PACKET_RAIL)
		((uint8_t *)data)[WEFT_HEADER_BYTES - 1] ^= 1;
	matcher_on_packet(from, to, data, len);
}

SEEDED(a_request_with_a_wrong_ticket_gets_no_branch, 20)
{
	size_t calls;

	open_two(1, 1);
	mock.on_packet = spoil_tickets;
	world_connect(0, 1);
	calls = mock.calls;
	for (int i = 0; i < 3; i++)
		assert_int_equal(move_long(0, 1), 0);
	assert_true(mock.calls > calls);
	assert_int_equal(node_stats(0).peak_connections, 1);
	world_close();
}

UNIT_MAIN(seeded_test(traffic_of_every_kind_sees_nothing_of_the_rails),
	  seeded_test(a_further_rail_that_fails_at_any_moment_costs_no_operation),
	  seeded_test(closing_by_agreement_takes_the_branches_with_it),
	  seeded_test(a_first_rail_that_fails_harms_only_its_own_peer),
	  seeded_test(closing_at_any_moment_gives_everything_back),
	  seeded_test(the_end_with_fewer_ports_decides_how_many_equal_parts_there_are),
	  seeded_test(the_part_of_a_lost_rail_comes_over_the_first_until_it_is_back),
	  seeded_test(an_idle_rail_that_was_lost_comes_back),
	  seeded_test(branches_take_only_the_room_that_connections_leave),
	  seeded_test(a_request_with_a_wrong_ticket_gets_no_branch))
