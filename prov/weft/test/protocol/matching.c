/* Matching and order, against the model, with nothing going wrong but delays and shortages. */
#include "../model/model.h"

static void play(int nodes, struct mix mix)
{
	world_open(nodes);
	world_play(&mix, 120);
	world_drain();
	assert_int_equal(mock.warnings, 0);
	world_close();
}

SEEDED(messages_match_the_oldest_receive_that_suits_them, 150)
{
	play(3, (struct mix){ .sends = 10, .receives = MOCK_PICK(3, 10, 20), .long_messages = 10 });
}

SEEDED(multi_receive_buffers_fill_in_order_and_are_released_once, 150)
{
	play(3, (struct mix){ .sends = 12,
			      .receives = 2,
			      .multi_receives = 2,
			      .cancels = 1,
			      .long_messages = 15 });
}

SEEDED(peeks_claims_and_discards_find_the_oldest_message, 150)
{
	play(2, (struct mix){ .sends = 10, .receives = 2, .peeks = 8, .long_messages = 20 });
}

SEEDED(a_cancelled_operation_ends_once_and_disturbs_no_other, 150)
{
	play(2,
	     (struct mix){
		     .sends = 10, .receives = 8, .cancels = 6, .fences = 10, .long_messages = 30 });
}

SEEDED(removing_and_inserting_an_address_keeps_its_messages_in_order, 150)
{
	play(3, (struct mix){ .sends = 10, .receives = 6, .reinserts = 4, .long_messages = 15 });
}

UNIT_MAIN(seeded_test(messages_match_the_oldest_receive_that_suits_them),
	  seeded_test(multi_receive_buffers_fill_in_order_and_are_released_once),
	  seeded_test(peeks_claims_and_discards_find_the_oldest_message),
	  seeded_test(a_cancelled_operation_ends_once_and_disturbs_no_other),
	  seeded_test(removing_and_inserting_an_address_keeps_its_messages_in_order))
