/*
 * Measures work without a clock. A test's sources, with those of the provider that it lists, are
 * compiled to count each basic block that they enter.
 */
#ifndef WEFT_TEST_STEPS_H
#define WEFT_TEST_STEPS_H

#include "unit.h"

enum { FEW = 100, MANY = 10000 };

extern uint64_t unit_steps;

/* `cost` returns the steps that some fixed work takes beside that many other things. */
static inline void assert_flat(uint64_t (*cost)(size_t others))
{
	uint64_t few = cost(FEW), many = cost(MANY);

	assert_int_not_equal(few, 0);
	assert_in_range(many, 1, 2 * few);
}

#endif
