/* Credits and the cap on unexpected messages: a flood is bounded, and nothing deadlocks. */
#include "../model/model.h"
#include "base/settings.h"
#include "proto/flow.h"

enum { FLOOD = 3 * WEFT_CREDITS, LEN = 100, CAP_MESSAGES = 20, PATIENCE = 400 };

/* Sends until the count is reached, or the sender has been refused for a long time. */
static void flood(int from, int to, size_t count)
{
	for (int refusals = 0; count && refusals < PATIENCE;) {
		uint64_t tag = mock_random(3);

		if ((mock_chance(50) ? message_inject : message_send)(from, to, LEN, tag,
								      FI_TAGGED)) {
			count--;
			refusals = 0;
		} else {
			refusals++;
		}
		if (refusals || mock_chance(30))
			world_turn();
	}
}

static void open_and_flood(void)
{
	weft_settings.unexpected_max = MOCK_PICK(0, CAP_MESSAGES * LEN);
	world_open(3);
	world_connect(0, 1);
	flood(0, 1, FLOOD);
	world_rest();
}

SEEDED(a_flood_stops_at_the_cap_and_one_round_of_credits, 30)
{
	open_and_flood();
	assert_in_range(world.nodes[1].unexpected_count, WEFT_CREDITS - WEFT_CREDIT_BATCH,
			CAP_MESSAGES + WEFT_CREDITS);
	assert_int_equal(node_stats(1).unexpected_peak_messages, world.nodes[1].unexpected_count);
	world_drain();
	world_close();
}

SEEDED(a_peer_that_is_held_back_holds_up_no_other, 30)
{
	struct op *receive;

	open_and_flood();
	receive = message_receive(1, 2, LONGEST, 7, 0, FI_TAGGED);
	message_send(2, 1, mock_random(LONGEST), 7, FI_TAGGED);
	world_rest();
	assert_true(receive->ended);
	world_drain();
	world_close();
}

SEEDED(a_peer_with_no_credit_still_answers, 30)
{
	struct op *send;

	open_and_flood();
	message_receive(0, 1, LONGEST, 7, 0, FI_TAGGED);
	send = message_send(1, 0, mock_random(LONGEST), 7, FI_TAGGED | FI_DELIVERY_COMPLETE);
	world_rest();
	assert_true(send->ended);
	world_drain();
	world_close();
}

SEEDED(receiving_a_peers_messages_lets_it_send_while_another_fills_the_cap, 30)
{
	size_t received = 0;

	open_and_flood();
	flood(2, 1, FLOOD);
	each_op (op) {
		if (op->kind == OP_SEND && op->node == 2 && !op->discarded) {
			message_receive(1, 2, LEN, 0, UINT64_MAX, FI_TAGGED);
			received++;
			world_turn();
		}
	}
	world_rest();
	assert_int_not_equal(received, 0);
	each_op (op)
		assert_true(op->kind != OP_RECV || op->ended);
	world_drain();
	world_close();
}

SEEDED(the_receive_that_frees_credits_sends_them, 30)
{
	struct node *receiver = &world.nodes[1];
	size_t *sent = &mock.requests[MOCK_DEVICE][1][0], before;

	mock.odds.full = 0;
	mock.traits[MOCK_DEVICE].lazy = false;
	open_and_flood();
	before = *sent;
	while (receiver->unexpected_count)
		message_receive(1, 0, LEN, 0, UINT64_MAX, FI_TAGGED);
	while (*sent == before && mock_step())
		;
	assert_int_not_equal(*sent, before);
	world_drain();
	world_close();
}

SEEDED(floods_in_both_directions_never_deadlock, 30)
{
	weft_settings.unexpected_max = MOCK_PICK(0, 10000);
	world_open(2);
	world_play(&(struct mix){ .sends = 20,
				  .receives = MOCK_PICK(1, 6),
				  .peeks = 1,
				  .rma = 2,
				  .atomics = 2,
				  .long_messages = 3 },
		   1500);
	world_drain();
	world_close();
}

SEEDED(accepted_messages_arrive_with_no_further_call_by_their_sender, 100)
{
	world_open(2);
	if (mock_chance(50))
		world_connect(0, 1);
	for (int i = 0; i < 40; i++) {
		if (mock_chance(50))
			message_inject(0, 1, mock_random(EAGER_LEAST), 0, FI_MSG);
		else
			message_send(0, 1, mock_random(EAGER_LEAST), 0,
				     FI_MSG | MOCK_PICK(0, FI_MORE));
	}
	world.nodes[0].computing = true;
	world_rest();
	each_op (op)
		assert_true(op->kind != OP_SEND || op->discarded || op->fate >= UNEXPECTED);
	world_drain();
	world_close();
}

UNIT_MAIN(seeded_test(a_flood_stops_at_the_cap_and_one_round_of_credits),
	  seeded_test(a_peer_that_is_held_back_holds_up_no_other),
	  seeded_test(a_peer_with_no_credit_still_answers),
	  seeded_test(receiving_a_peers_messages_lets_it_send_while_another_fills_the_cap),
	  seeded_test(the_receive_that_frees_credits_sends_them),
	  seeded_test(floods_in_both_directions_never_deadlock),
	  seeded_test(accepted_messages_arrive_with_no_further_call_by_their_sender))
