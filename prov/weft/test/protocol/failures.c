/*
 * Failures at any moment. The model checks that every operation ends once, that only the victim's
 * fail, that messages keep their order across a reconnection, and that all works again afterwards.
 */
#include "../model/model.h"
#include "base/settings.h"

static struct mix open_for_traffic(void)
{
	if (mock_chance(30)) {
		mock_add_local();
		mock.hosts[1] = 0;
	}
	world_open(3);
	return (struct mix){ .sends = 20,
			     .receives = 16,
			     .multi_receives = 1,
			     .peeks = 2,
			     .cancels = 1,
			     .rma = 6,
			     .atomics = 4,
			     .reinserts = 1,
			     .fences = 3,
			     .long_messages = 30,
			     .victim = (int)mock_random(3) };
}

static void play_and_recover(const struct mix *mix)
{
	world_play(mix, 120);
	world_recover();
	world_close();
}

SEEDED(a_broken_channel_fails_only_its_own_operations, 200)
{
	struct mix mix = open_for_traffic();

	mix.cuts = MOCK_PICK(1, 5);
	play_and_recover(&mix);
}

SEEDED(a_refused_post_or_a_wrong_key_fails_only_its_own_connection, 200)
{
	struct mix mix = open_for_traffic();

	mix.refusals = mix.wrong_keys = 1;
	play_and_recover(&mix);
}

SEEDED(a_packet_that_breaks_the_protocol_drops_only_its_sender, 200)
{
	struct mix mix = open_for_traffic();

	mix.forgeries = MOCK_PICK(1, 4);
	play_and_recover(&mix);
}

SEEDED(a_peer_that_restarts_is_reached_again, 200)
{
	struct mix mix = open_for_traffic();

	mix.restarts = MOCK_PICK(1, 4);
	play_and_recover(&mix);
}

SEEDED(messages_to_oneself_keep_their_order_across_a_reconnection, 300)
{
	world_open(1);
	play_and_recover(&(struct mix){ .sends = 20, .receives = 10, .cuts = 2, .refusals = 1 });
}

SEEDED(closing_at_any_moment_gives_everything_back, 300)
{
	struct mix mix = open_for_traffic();

	mix.cuts = MOCK_PICK(0, 3);
	world_play(&mix, (unsigned)mock_random(80));
	world_close();
}

SEEDED(closing_delivers_the_injects_that_were_accepted, 200)
{
	world_open(2);
	if (mock_chance(50))
		world_connect(0, 1);
	for (uint64_t left = 1 + mock_random(40); left; left--) {
		message_inject(0, 1, mock_random(EAGER_LEAST), 0, FI_MSG | FI_REMOTE_CQ_DATA);
		if (mock_chance(20))
			world_turn();
	}
	node_close(0);
	world_rest();
	each_op (op)
		assert_true(!op->silent || op->fate == UNEXPECTED);
	world_close();
}

SEEDED(a_send_that_waits_on_a_vanished_peer_fails, 100)
{
	struct op *send;

	world_open(2);
	send = message_send(0, 1, LONGEST, 0, FI_MSG);
	world_rest();
	assert_false(send->ended);
	world_harm(0, 1);
	mock_cut(0, 1);
	for (int64_t end = weft_now_ms() + weft_peer_timeout_ms(); weft_now_ms() < end;)
		world_rest();
	assert_int_not_equal(send->err, 0);
	world_recover();
	world_close();
}

UNIT_MAIN(seeded_test(a_broken_channel_fails_only_its_own_operations),
	  seeded_test(a_refused_post_or_a_wrong_key_fails_only_its_own_connection),
	  seeded_test(a_packet_that_breaks_the_protocol_drops_only_its_sender),
	  seeded_test(a_peer_that_restarts_is_reached_again),
	  seeded_test(messages_to_oneself_keep_their_order_across_a_reconnection),
	  seeded_test(closing_at_any_moment_gives_everything_back),
	  seeded_test(closing_delivers_the_injects_that_were_accepted),
	  seeded_test(a_send_that_waits_on_a_vanished_peer_fails))
