/* The data of weft-perf --verify: any wrong byte is caught, and named. */
#include "../pattern.h"
#include "../fail.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { SIZE = 43, SERIAL = 0x1234 };

static jmp_buf escape;
static char complaint[256];

/* cmocka has a macro of this name. */
#undef fail
void fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(complaint, sizeof(complaint), format, arguments);
	va_end(arguments);
	longjmp(escape, 1);
}

static int passes(const void *data, size_t size, uint64_t serial)
{
	if (setjmp(escape))
		return 0;
	pattern_check(data, size, serial);
	return 1;
}

static void each_size_carries_its_serial_and_stays_in_bounds(void **state)
{
	for (size_t size = 1; size < SIZE; size++) {
		uint8_t data[SIZE] = { 0 };

		pattern_fill(data, size, SERIAL);
		assert_int_equal(data[size], 0);
		assert_int_equal(pattern_serial(data, size), pattern_clip(SERIAL, size));
		assert_true(passes(data, size, pattern_serial(data, size)));
	}
}

static void each_wrong_byte_is_named(void **state)
{
	for (size_t wrong = 0; wrong < SIZE; wrong++) {
		uint8_t data[SIZE];
		char name[32];

		pattern_fill(data, SIZE, SERIAL);
		data[wrong] ^= 1;
		assert_false(passes(data, SIZE, SERIAL));
		snprintf(name, sizeof(name), "byte %zu of", wrong);
		assert_non_null(strstr(complaint, name));
	}
}

static void stale_and_shifted_data_are_caught(void **state)
{
	uint8_t data[SIZE];

	pattern_fill(data, SIZE, SERIAL - 1);
	pattern_fill(data, 8, SERIAL);
	assert_false(passes(data, SIZE, SERIAL));
	pattern_fill(data, SIZE, SERIAL);
	memcpy(data + 8, data + 16, 8);
	assert_false(passes(data, SIZE, SERIAL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_size_carries_its_serial_and_stays_in_bounds),
		cmocka_unit_test(each_wrong_byte_is_named),
		cmocka_unit_test(stale_and_shifted_data_are_caught),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
