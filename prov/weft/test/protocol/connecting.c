/* Connecting: requests that cross, are lost or go unanswered, and the choice of transport. */
#include "../model/model.h"
#include "base/settings.h"
#include "proto/flow.h"

static void require_one_connection_each(void)
{
	each_node (node)
		each_node (other)
			assert_int_equal(mock_channels(node->id, other->id), node == other ? 2 : 1);
}

/* Each starts at a moment of its own, so that the requests cross in every way. */
static void all_send_to_all(void)
{
	uint64_t pace = MOCK_PICK(1, 2, 5);

	each_node (node) {
		each_node (other) {
			message_send(node->id, other->id, 8, 0, FI_MSG | FI_REMOTE_CQ_DATA);
			for (uint64_t turns = mock_random(pace); turns; turns--)
				world_turn();
			if (mock_chance(10))
				mock_advance(WEFT_TICK_MS);
		}
	}
	world_play(&(struct mix){ .sends = 1, .receives = 1, .long_messages = 10 }, 12);
	world_drain();
	require_one_connection_each();
}

SEEDED(crossing_requests_make_one_connection_and_lose_nothing, 1000)
{
	mock.odds.lost_request = MOCK_PICK(0, 20, 40);
	world_open((int)MOCK_PICK(2, 2, 3));
	all_send_to_all();
	assert_int_equal(mock.warnings, 0);
	world_close();
}

SEEDED(crossing_requests_are_settled_with_no_second_attempt, 200)
{
	mock.odds.lost_request = 0;
	world_open(2);
	message_send(0, 1, 8, 0, FI_MSG);
	message_send(1, 0, 8, 0, FI_MSG);
	while (mock_step())
		;
	assert_int_equal(node_stats(0).connects, 1);
	assert_int_equal(node_stats(1).connects, 1);
	assert_int_equal(mock.calls, 2);
	world_drain();
	world_close();
}

/* Credits or half a message that were carried over would show as a fault of the next connection. */
SEEDED(a_connection_lost_in_its_handshake_leaves_nothing_to_the_next, 100)
{
	world_open(2);
	message_send(0, 1, EAGER_LEAST, 0, FI_MSG);
	message_send(1, 0, EAGER_LEAST, 0, FI_MSG);
	while (!node_stats(0).connects && !node_stats(1).connects)
		world_turn();
	mock.stopped[0] = mock.stopped[1] = true;
	for (uint64_t turns = mock_random(20); turns; turns--)
		world_turn();
	world_harm(0, 1);
	mock_cut(0, 1);
	mock.stopped[0] = mock.stopped[1] = false;
	world_recover();
	each_node (node) {
		for (int i = 0; i < WEFT_CREDIT_BATCH; i++) {
			while (!message_inject(node->id, !node->id, 8, 0,
					       FI_MSG | FI_REMOTE_CQ_DATA))
				world_turn();
			world_turn();
		}
	}
	world_drain();
	world_close();
}

static void wait_ms(int64_t ms)
{
	for (int64_t end = weft_now_ms() + ms; weft_now_ms() < end; mock_advance(WEFT_TICK_MS / 2))
		for (int i = 0; i < 10; i++)
			world_turn();
}

SEEDED(a_peer_that_starts_late_is_reached, 50)
{
	struct op *send;

	world_open(2);
	node_close(1);
	send = message_send(0, 1, 8, 0, FI_MSG);
	wait_ms((int64_t)mock_random((uint64_t)weft_peer_timeout_ms() / 3));
	node_reopen(1);
	world_drain();
	assert_int_equal(send->err, 0);
	world_close();
}

SEEDED(a_peer_that_never_starts_fails_its_operations_in_the_peer_timeout, 30)
{
	struct op *send;

	world_open(2);
	node_close(1);
	send = message_send(0, 1, 8, 0, FI_MSG);
	wait_ms(weft_peer_timeout_ms() - 1000);
	assert_false(send->ended);
	wait_ms(2000);
	assert_true(send->ended);
	assert_int_not_equal(send->err, 0);
	world_recover();
	world_close();
}

SEEDED(a_stopped_peer_is_waited_for_beyond_the_peer_timeout, 30)
{
	mock.odds.lost_request = 0;
	world_open(2);
	mock.stopped[1] = world.nodes[1].computing = true;
	message_send(0, 1, 8, 0, FI_MSG);
	wait_ms(2 * weft_peer_timeout_ms());
	mock.stopped[1] = false;
	world_drain();
	world_close();
}

static void open_on_two_hosts(void)
{
	mock_add_local();
	mock.hosts[1] = mock.hosts[2] = 0;
	world_open(MOCK_NODES);
}

static void require_transport(int a, int b, enum mock_kind kind)
{
	enum mock_kind other = kind == MOCK_LOCAL ? MOCK_DEVICE : MOCK_LOCAL;

	assert_int_not_equal(mock.requests[kind][a][b], 0);
	assert_int_equal(mock.requests[other][a][b], 0);
}

SEEDED(peers_on_one_host_use_the_local_transport_and_others_the_device, 200)
{
	mock.odds.lost_request = 0;
	open_on_two_hosts();
	all_send_to_all();
	each_node (a)
		each_node (b)
			require_transport(a->id, b->id,
					  mock.hosts[a->id] == mock.hosts[b->id] ? MOCK_LOCAL :
										   MOCK_DEVICE);
	world_close();
}

SEEDED(the_device_carries_what_the_local_transport_cannot, 200)
{
	int lacking = (int)mock_random(3);

	mock.no_local[lacking] = true;
	open_on_two_hosts();
	all_send_to_all();
	require_transport(lacking, lacking, MOCK_DEVICE);
	world_close();
}

SEEDED(one_matcher_serves_local_and_remote_peers, 150)
{
	open_on_two_hosts();
	world_play(&(struct mix){ .sends = 10,
				  .receives = 8,
				  .multi_receives = 1,
				  .peeks = 1,
				  .rma = 4,
				  .atomics = 4,
				  .fences = 5,
				  .long_messages = 20 },
		   120);
	world_drain();
	world_close();
}

UNIT_MAIN(seeded_test(crossing_requests_make_one_connection_and_lose_nothing),
	  seeded_test(crossing_requests_are_settled_with_no_second_attempt),
	  seeded_test(a_connection_lost_in_its_handshake_leaves_nothing_to_the_next),
	  seeded_test(a_peer_that_starts_late_is_reached),
	  seeded_test(a_peer_that_never_starts_fails_its_operations_in_the_peer_timeout),
	  seeded_test(a_stopped_peer_is_waited_for_beyond_the_peer_timeout),
	  seeded_test(peers_on_one_host_use_the_local_transport_and_others_the_device),
	  seeded_test(the_device_carries_what_the_local_transport_cannot),
	  seeded_test(one_matcher_serves_local_and_remote_peers))
