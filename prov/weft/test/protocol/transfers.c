/* Rendezvous in each form, reads, writes, atomics and fences, against the model. */
#include "../model/model.h"
#include "base/settings.h"

static void play(int nodes, struct mix mix)
{
	world_open(nodes);
	world_play(&mix, 80);
	world_drain();
	assert_int_equal(mock.warnings, 0);
}

static struct fi_weft_stats send_long_messages(bool windows, unsigned no_pin)
{
	struct fi_weft_stats stats;

	mock.traits[MOCK_DEVICE].caps.windows = windows;
	mock.odds.no_pin = no_pin;
	mock.odds.no_window = 0;
	world_open(2);
	/* Or every message of a run might be cheaper to copy. */
	weft_settings.copy_size = 0;
	world_play(&(struct mix){ .sends = 10, .receives = 10, .long_messages = 90 }, 80);
	world_drain();
	message_send(0, 1, LONGEST, 0, FI_MSG | FI_REMOTE_CQ_DATA);
	world_drain();
	assert_int_equal(mock.warnings, 0);
	stats = node_stats(0);
	world_close();
	return stats;
}

SEEDED(long_messages_are_read_through_windows, 50)
{
	assert_int_not_equal(send_long_messages(true, 0).rendezvous.messages, 0);
}

SEEDED(long_messages_are_read_from_regions_of_their_own_without_windows, 50)
{
	assert_int_not_equal(send_long_messages(false, 0).rendezvous.messages, 0);
}

SEEDED(long_messages_are_pulled_in_chunks_when_nothing_can_be_pinned, 50)
{
	struct fi_weft_stats stats = send_long_messages(mock_chance(50), 100);

	assert_int_equal(stats.rendezvous.messages, 0);
	assert_int_not_equal(stats.copied.messages, 0);
}

SEEDED(reads_and_writes_keep_their_order, 150)
{
	play(2, (struct mix){ .rma = 1 });
	world_close();
}

SEEDED(atomics_take_effect_once_on_the_device_or_the_cpu, 150)
{
	play(3, (struct mix){ .atomics = 1 });
	world_close();
}

SEEDED(nothing_passes_a_fence, 200)
{
	play(2, (struct mix){ .sends = 8,
			      .receives = 10,
			      .rma = 6,
			      .atomics = 3,
			      .fences = 20,
			      .long_messages = 10 });
	world_close();
}

SEEDED(a_fenced_write_needs_no_call_by_its_target, 100)
{
	struct op *message;

	world_open(2);
	world.nodes[1].computing = true;
	message = message_send(0, 1, 8, 0, FI_MSG);
	access_rma(0, 1, FI_FENCE);
	world_rest();
	assert_int_equal(message->fate, UNEXPECTED);
	each_op (op)
		assert_true(op->ended);
	world_drain();
	world_close();
}

UNIT_MAIN(seeded_test(long_messages_are_read_through_windows),
	  seeded_test(long_messages_are_read_from_regions_of_their_own_without_windows),
	  seeded_test(long_messages_are_pulled_in_chunks_when_nothing_can_be_pinned),
	  seeded_test(reads_and_writes_keep_their_order),
	  seeded_test(atomics_take_effect_once_on_the_device_or_the_cpu),
	  seeded_test(nothing_passes_a_fence),
	  seeded_test(a_fenced_write_needs_no_call_by_its_target))
