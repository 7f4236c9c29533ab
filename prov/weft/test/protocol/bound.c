/* The bound on connections: who is closed, who waits, and what outlives a channel. */
#include "../model/model.h"
#include "base/settings.h"
#include "endpoint/rdm/endpoint.h"
#include "proto/flow.h"

#define NUMBERED (FI_TAGGED | FI_REMOTE_CQ_DATA)

static void open_bounded(int nodes, int64_t bound)
{
	weft_settings.max_connections = bound;
	mock.odds.lost_request = 0;
	world_open(nodes);
}

static void wait_ms(int64_t ms)
{
	for (int64_t end = weft_now_ms() + ms; weft_now_ms() < end; mock_advance(WEFT_TICK_MS / 4))
		for (int i = 0; i < 20; i++)
			world_turn();
}

static void await_end(const struct op *op)
{
	for (int turns = 0; !op->ended; turns++) {
		mock_require(turns < 100000, "operation %d never ends", op->id);
		world_turn();
	}
}

static bool has_peers(int node)
{
	return !weft_list_empty(&weft_rdm_of(weft_ep_of(&world.nodes[node].ep->fid))->peers);
}

/* Has node 0, whose bound is 1, give up its connection to node 1 for one to node 2. */
static void crowd_out(void)
{
	uint64_t before = node_stats(1).idle_closes;

	for (int turns = 0; node_stats(1).idle_closes == before || mock_channels(0, 1); turns++) {
		mock_require(turns < 100000, "the connection is never closed");
		if (turns % 1000 == 0)
			message_send(0, 2, 0, 99, NUMBERED);
		world_turn();
	}
}

SEEDED(the_longest_idle_is_closed_and_nothing_is_kept_of_it, 100)
{
	int spared = 1 + (int)mock_random(2), victim = 3 - spared;

	open_bounded(MOCK_NODES, 2);
	world_connect(0, 1);
	world_connect(0, 2);
	if (mock_chance(50))
		world_connect(0, spared);
	else
		world_connect(spared, 0);
	world_connect(0, 3);
	assert_int_equal(mock_channels(0, spared) + mock_channels(0, 3), 2);
	assert_int_equal(node_stats(0).connections, 2);
	assert_int_equal(node_stats(0).idle_closes, 1);
	assert_false(has_peers(victim));
	world_close();
}

static struct op *leave_an_offer(void)
{
	struct op *send;

	open_bounded(3, 1);
	send = message_send(0, 1, LONGEST, 0, NUMBERED);
	while (send->fate != UNEXPECTED)
		world_turn();
	crowd_out();
	assert_false(send->ended);
	return send;
}

SEEDED(an_offer_waits_for_its_receive_through_many_connections, 50)
{
	struct op *send = leave_an_offer();

	for (uint64_t left = mock_random(4); left; left--) {
		wait_ms(weft_peer_timeout_ms() / 2);
		message_send(0, 2, 0, 99, NUMBERED);
	}
	/* Its sender need make no call. */
	world.nodes[0].computing = mock_chance(50);
	await_end(message_receive(1, 0, MOCK_PICK(0, 100, LONGEST), 0, 0, FI_TAGGED));
	world_drain();
	assert_int_equal(send->err, 0);
	assert_int_equal(mock.warnings, 0);
	world_close();
}

SEEDED(an_offer_with_no_connection_fails_in_the_peer_timeout_if_its_peer_has_gone, 30)
{
	struct op *send = leave_an_offer();

	node_close(1);
	wait_ms(weft_peer_timeout_ms() + WEFT_TICK_MS);
	assert_int_not_equal(send->err, 0);
	world_recover();
	world_close();
}

SEEDED(an_offer_with_no_connection_fails_at_the_end_that_outlives_a_restart, 60)
{
	struct op *op = leave_an_offer(), *later;
	int gone = (int)mock_random(2);

	node_close(gone);
	node_reopen(gone);
	if (!gone)
		op = message_receive(1, 0, LONGEST, 0, 0, FI_TAGGED);
	later = mock_chance(50) ? message_send(0, 1, 8, 1, NUMBERED) :
				  message_send(1, 0, 8, 1, NUMBERED);
	await_end(op);
	await_end(later);
	assert_int_not_equal(op->err, 0);
	assert_int_equal(later->err, 0);
	world_recover();
	world_close();
}

static void flood_from(int node)
{
	for (int refusals = 0; refusals < 200; world_turn())
		refusals = message_inject(node, 1, 8, 0, NUMBERED) ? 0 : refusals + 1;
}

SEEDED(connecting_again_gives_a_sender_that_is_held_back_no_more_credit, 20)
{
	weft_settings.unexpected_max = 0;
	open_bounded(3, 1024);
	flood_from(0);
	for (uint64_t closes = 1; closes <= 3; closes++) {
		node_reinsert(1, 0);
		while (node_stats(1).idle_closes < closes)
			world_turn();
		flood_from(0);
		world_rest();
		assert_int_equal(world.nodes[1].unexpected_count, WEFT_CREDITS);
	}
	world_drain();
	world_close();
}

static void have_1_dismiss_0(void)
{
	uint64_t before = node_stats(0).idle_closes;

	node_reinsert(1, 0);
	while (node_stats(0).idle_closes == before)
		world_turn();
}

/* Node 0 holds a credit of node 1's, so it keeps that peer though it has nothing to send. */
SEEDED(a_sender_that_was_held_back_and_cancelled_all_can_send_again, 20)
{
	struct op *first;

	weft_settings.unexpected_max = 0;
	open_bounded(2, 1024);
	message_send(1, 0, 8, 0, NUMBERED);
	flood_from(0);
	have_1_dismiss_0();
	first = message_send(0, 1, 8, 0, NUMBERED);
	world_rest();
	have_1_dismiss_0();
	op_cancel(message_send(0, 1, 8, 0, NUMBERED));
	op_cancel(first);
	world_rest();
	while (world.nodes[1].unexpected_count)
		message_receive(1, 0, 8, 0, 0, FI_TAGGED);
	await_end(message_send(0, 1, 8, 0, NUMBERED));
	world_drain();
	world_close();
}

/* Node 1 takes nothing, so that connection is never idle, and there is memory for no other. */
SEEDED(a_connection_that_waits_for_credit_starves_no_other, 20)
{
	weft_settings.unexpected_max = 0;
	mock.most_pairs[0] = 1;
	open_bounded(3, 1024);
	flood_from(0);
	message_send(0, 1, 8, 0, NUMBERED);
	await_end(mock_chance(50) ? message_send(0, 2, 8, 0, NUMBERED) :
				    message_send(2, 0, 8, 0, NUMBERED));
	world_drain();
	world_close();
}

/* Each would otherwise push the other out as soon as it had been pushed out itself. */
SEEDED(senders_that_are_held_back_connect_again_only_at_ticks, 10)
{
	enum { TICKS = 20 };
	uint64_t before;

	weft_settings.unexpected_max = 0;
	mock.odds = (struct mock_odds){ 0 };
	open_bounded(3, 1);
	flood_from(0);
	flood_from(2);
	message_send(0, 1, 8, 0, NUMBERED);
	message_send(2, 1, 8, 0, NUMBERED);
	before = node_stats(1).connects;
	for (int tick = 0; tick < TICKS; tick++) {
		for (int i = 0; i < 1000; i++) {
			mock_step();
			node_poll(i % 3);
		}
		mock_advance(WEFT_TICK_MS);
	}
	assert_in_range(node_stats(1).connects - before, 1, 2 * TICKS + 4);
	world_close();
}

SEEDED(a_stopped_peer_keeps_its_connection_and_holds_up_no_other, 50)
{
	mock.traits[MOCK_DEVICE].caps.buffers = 0; /* a stopped peer would give none back */
	open_bounded(MOCK_NODES, 1);
	world_connect(0, 1);
	mock.stopped[1] = mock.frozen[1] = world.nodes[1].computing = true;
	await_end(message_send(0, 2, 8, 0, NUMBERED));
	await_end(message_send(0, 3, 8, 0, NUMBERED));
	wait_ms(2 * weft_peer_timeout_ms());
	await_end(message_send(0, 1, 8, 0, NUMBERED));
	assert_int_equal(node_stats(0).connections, 2);
	mock.stopped[1] = mock.frozen[1] = false;
	world_drain();
	assert_int_equal(node_stats(0).connections, 1);
	world_close();
}

SEEDED(requests_to_stopped_peers_share_their_memory_with_others, 30)
{
	struct op *send;

	mock.most_pairs[0] = MOCK_PICK(1, 2);
	open_bounded(MOCK_NODES, 1024);
	for (int node = 1; node <= 2; node++) {
		mock.stopped[node] = mock.frozen[node] = world.nodes[node].computing = true;
		message_send(0, node, 8, 0, NUMBERED);
	}
	wait_ms((int64_t)mock_random(2 * (uint64_t)weft_peer_timeout_ms()));
	send = mock_chance(50) ? message_send(0, 3, 8, 0, NUMBERED) :
				 message_send(3, 0, 8, 0, NUMBERED);
	wait_ms(2 * weft_peer_timeout_ms());
	assert_true(send->ended);
	for (int node = 1; node <= 2; node++)
		mock.stopped[node] = mock.frozen[node] = false;
	world_drain();
	assert_int_equal(mock.warnings, 0);
	world_close();
}

SEEDED(a_peer_that_is_short_of_resources_is_reported_as_that, 20)
{
	struct op *send;

	open_bounded(2, 1024);
	mock.no_pairs[1] = true;
	world_harm(0, 1);
	send = message_send(0, 1, 8, 0, NUMBERED);
	await_end(send);
	assert_int_equal(send->err, FI_ENOMEM);
	mock.no_pairs[1] = false;
	world_recover();
	world_close();
}

static fi_addr_t insert_stranger(struct node *node, size_t number)
{
	union weft_addr name;
	fi_addr_t addr;

	assert_int_equal(weft_addr_set(&name, node->info->src_addr, node->info->src_addrlen), 0);
	weft_addr_set_port(&name, (uint16_t)(10000 + number));
	assert_int_equal(fi_av_insert(node->av, &name, 1, &addr, 0, NULL), 1);
	return addr;
}

/* Phantoms can't close by agreement, just as the first release can't. */
SEEDED(a_storm_has_few_requests_in_flight_and_goes_over_the_bound_if_it_must, 3)
{
	enum { PEERS = 1000 };
	struct node *node = &world.nodes[0];
	size_t waits = 0;

	mock_allow_phantoms();
	open_bounded(1, (int64_t)MOCK_PICK(4, 1024));
	for (size_t i = 0; i < PEERS; i++) {
		fi_addr_t addr = insert_stranger(node, i);
		ssize_t result;

		for (; (result = fi_inject(node->ep, "", 0, addr)) == -FI_EAGAIN; waits++)
			mock_step();
		assert_int_equal(result, 0);
		assert_in_range(mock.calls - node_stats(0).connects, 0, 64);
	}
	world_rest();
	assert_int_not_equal(waits, 0);
	assert_int_equal(node_stats(0).connections, PEERS);
	world_close();
}

SEEDED(requests_that_are_refused_grow_rarer, 10)
{
	open_bounded(2, 1024);
	node_close(1);
	await_end(message_send(0, 1, 8, 0, NUMBERED));
	assert_in_range(mock.calls, 10, weft_peer_timeout_ms() / WEFT_TICK_MS * 5 / 6);
	world_close();
}

UNIT_MAIN(seeded_test(the_longest_idle_is_closed_and_nothing_is_kept_of_it),
	  seeded_test(an_offer_waits_for_its_receive_through_many_connections),
	  seeded_test(an_offer_with_no_connection_fails_in_the_peer_timeout_if_its_peer_has_gone),
	  seeded_test(an_offer_with_no_connection_fails_at_the_end_that_outlives_a_restart),
	  seeded_test(connecting_again_gives_a_sender_that_is_held_back_no_more_credit),
	  seeded_test(a_sender_that_was_held_back_and_cancelled_all_can_send_again),
	  seeded_test(a_connection_that_waits_for_credit_starves_no_other),
	  seeded_test(senders_that_are_held_back_connect_again_only_at_ticks),
	  seeded_test(a_stopped_peer_keeps_its_connection_and_holds_up_no_other),
	  seeded_test(requests_to_stopped_peers_share_their_memory_with_others),
	  seeded_test(a_peer_that_is_short_of_resources_is_reported_as_that),
	  seeded_test(a_storm_has_few_requests_in_flight_and_goes_over_the_bound_if_it_must),
	  seeded_test(requests_that_are_refused_grow_rarer))
