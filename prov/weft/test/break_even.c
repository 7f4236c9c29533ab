/* Checks the size up to which copying is taken to be cheaper than registering. */
#include "mem/break_even.h"
#include "unit.h"

#define SIZE_AT(...) weft_break_even_of(&(struct weft_costs){ __VA_ARGS__ })

static void the_two_costs_are_equal_at_that_size(void **state)
{
	/* 40 + 20 for each MiB, against twice 50 for each MiB. */
	assert_int_equal(SIZE_AT(40000, 60000, 50000), 512 << 10);
	assert_int_equal(SIZE_AT(10000, 30000, 50000), 128 << 10);
}

static void senseless_or_extreme_costs_stay_in_range(void **state)
{
	assert_int_equal(SIZE_AT(0, 0, 0), 0);
	assert_int_equal(SIZE_AT(50000, 40000, 50000), 512 << 10);
	assert_int_equal(SIZE_AT(1000, 101000, 50000), WEFT_BREAK_EVEN_MAX);
	assert_int_equal(SIZE_AT(10000000000, 10000000000, 1), WEFT_BREAK_EVEN_MAX);
}

UNIT_MAIN(cmocka_unit_test(the_two_costs_are_equal_at_that_size),
	  cmocka_unit_test(senseless_or_extreme_costs_stay_in_range))
