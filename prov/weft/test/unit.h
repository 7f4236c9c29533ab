/* What every unit test includes: cmocka, and a seeded source of random numbers. */
#ifndef WEFT_TEST_UNIT_H
#define WEFT_TEST_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Makes a program of the tests listed, each as cmocka_unit_test(name). */
#define UNIT_MAIN(...) \
	int main(void) \
	{ \
		const struct CMUnitTest tests[] = { __VA_ARGS__ }; \
\
		return cmocka_run_group_tests(tests, NULL, NULL) != 0; \
	}

/* In place of cmocka_unit_test, for a program that has its own set_up and tear_down. */
#define unit_with_fixture(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* The next number below `bound` in the sequence that *seed stands for. */
static inline uint64_t unit_random(uint64_t *seed, uint64_t bound)
{
	*seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*seed >> 33) % bound;
}

#endif
