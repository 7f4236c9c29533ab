/* Checks the atomic operations against the manual's definitions. */
#include "base/arith.h"
#include "base/compat.h"
#include "unit.h"
#include <complex.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

static void each_operation_follows_the_manual(void **state)
{
	static const struct {
		unsigned op;
		int16_t target, operand, compare, after;
	} cases[] = {
		{ FI_MIN, 3, -4, 0, -4 },	 { FI_MAX, 3, -4, 0, 3 },
		{ FI_SUM, 32767, 1, 0, -32768 }, { WEFT_DIFF, 3, 5, 0, -2 },
		{ FI_PROD, -3, 5, 0, -15 },	 { FI_LOR, 0, 8, 0, 1 },
		{ FI_LAND, 4, 8, 0, 1 },	 { FI_LXOR, 4, 8, 0, 0 },
		{ FI_BOR, 5, 6, 0, 7 },		 { FI_BAND, 5, 6, 0, 4 },
		{ FI_BXOR, 5, 6, 0, 3 },	 { FI_ATOMIC_READ, 5, 6, 0, 5 },
		{ FI_ATOMIC_WRITE, 5, 6, 0, 6 }, { FI_MSWAP, 12, 3, 6, 10 },
		{ FI_CSWAP, 5, 9, 5, 9 },	 { FI_CSWAP, 5, 9, 4, 5 },
		{ FI_CSWAP_NE, 5, 9, 4, 9 },	 { FI_CSWAP_NE, 5, 9, 5, 5 },
		{ FI_CSWAP_LE, 5, 9, 5, 9 },	 { FI_CSWAP_LE, 5, 9, 6, 5 },
		{ FI_CSWAP_LT, 5, 9, 4, 9 },	 { FI_CSWAP_LT, 5, 9, 5, 5 },
		{ FI_CSWAP_GE, 5, 9, 5, 9 },	 { FI_CSWAP_GE, 5, 9, 4, 5 },
		{ FI_CSWAP_GT, 5, 9, 6, 9 },	 { FI_CSWAP_GT, 5, 9, 5, 5 },
	};

	for (size_t i = 0; i < weft_count(cases); i++) {
		int16_t target = cases[i].target, old;

		weft_arith_apply(FI_INT16, cases[i].op, &target, &cases[i].operand,
				 &cases[i].compare, &old, 1);
		assert_int_equal(old, cases[i].target);
		assert_int_equal(target, cases[i].after);
	}
}

static void each_family_has_its_own_arithmetic(void **state)
{
	uint8_t byte = 200;
	long double real = 1.5L;
	double complex product = 1 + 2 * I;

	weft_arith_combine(FI_UINT8, FI_MAX, &byte, &(uint8_t){ 100 }, 1);
	assert_int_equal(byte, 200);
	weft_arith_combine(FI_INT8, FI_MAX, &byte, &(uint8_t){ 100 }, 1);
	assert_int_equal(byte, 100);
	weft_arith_combine(FI_LONG_DOUBLE, FI_SUM, &real, &(long double){ 0.25L }, 1);
	assert_true(real == 1.75L);
	weft_arith_combine(FI_DOUBLE_COMPLEX, FI_PROD, &product, &(double complex){ 3 + 4 * I }, 1);
	assert_true(product == -5 + 10 * I);
#ifdef __SIZEOF_INT128__
	__uint128_t wide = UINT64_MAX;

	weft_arith_combine(WEFT_UINT128, FI_SUM, &wide, &(__uint128_t){ 1 }, 1);
	assert_true(wide == (__uint128_t)1 << 64);
#endif
}

static void only_defined_combinations_are_valid(void **state)
{
	assert_true(weft_arith_valid(FI_UINT32, FI_MSWAP, WEFT_ATOMIC_COMPARE));
	assert_true(weft_arith_valid(FI_FLOAT_COMPLEX, FI_ATOMIC_READ, WEFT_ATOMIC_FETCH));
	assert_false(weft_arith_valid(FI_UINT32, FI_ATOMIC_READ, WEFT_ATOMIC_PLAIN));
	assert_false(weft_arith_valid(FI_UINT32, FI_CSWAP, WEFT_ATOMIC_FETCH));
	assert_false(weft_arith_valid(FI_UINT32, FI_SUM, WEFT_ATOMIC_COMPARE));
	assert_false(weft_arith_valid(FI_DOUBLE, FI_BOR, WEFT_ATOMIC_PLAIN));
	assert_false(weft_arith_valid(FI_DOUBLE_COMPLEX, FI_MIN, WEFT_ATOMIC_PLAIN));
	assert_false(weft_arith_valid(FI_VOID, FI_SUM, WEFT_ATOMIC_PLAIN));
	assert_false(weft_arith_valid(FI_UINT32, FI_NOOP, WEFT_ATOMIC_PLAIN));
}

static void unchanged_elements_are_not_written(void **state)
{
	uint64_t *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t one = 1, old = 7;

	assert_ptr_not_equal(page, MAP_FAILED);
	weft_arith_apply(FI_UINT64, FI_ATOMIC_READ, page, NULL, NULL, &old, 1);
	weft_arith_apply(FI_UINT64, FI_CSWAP, page, &one, &one, NULL, 1);
	assert_int_equal(old, 0);
	munmap(page, 4096);
}

enum { ELEMENTS = 1200, ROUNDS = 500, THREADS = 4 };

/* The elements are unaligned, and some straddle a page. */
static char shared[1 + ELEMENTS * sizeof(uint64_t)];

static void *add_ones(void *arg)
{
	size_t first = *(size_t *)arg;
	uint64_t ones[ELEMENTS];

	for (size_t i = 0; i < ELEMENTS; i++)
		ones[i] = 1;
	for (size_t round = 0; round < ROUNDS; round++)
		weft_arith_apply(FI_UINT64, FI_SUM, shared + 1 + first * sizeof(uint64_t), ones,
				 NULL, NULL, ELEMENTS - first);
	return NULL;
}

static void overlapping_threads_lose_no_update(void **state)
{
	size_t step = ELEMENTS / THREADS, firsts[THREADS];
	pthread_t threads[THREADS];

	for (size_t i = 0; i < THREADS; i++) {
		firsts[i] = i * step;
		assert_int_equal(pthread_create(&threads[i], NULL, add_ones, &firsts[i]), 0);
	}
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (size_t i = 0; i < ELEMENTS; i++) {
		uint64_t sum;

		memcpy(&sum, shared + 1 + i * sizeof(sum), sizeof(sum));
		assert_int_equal(sum, (i / step + 1) * ROUNDS);
	}
}

UNIT_MAIN(cmocka_unit_test(each_operation_follows_the_manual),
	  cmocka_unit_test(each_family_has_its_own_arithmetic),
	  cmocka_unit_test(only_defined_combinations_are_valid),
	  cmocka_unit_test(unchanged_elements_are_not_written),
	  cmocka_unit_test(overlapping_threads_lose_no_update))
