/* T10-DIF tuples: published CRC values, the byte layout, and each field's mismatch. */
#include "wire/tuple.h"
#include "unit.h"
#include <endian.h>
#include <string.h>

enum { BLOCKS = 4, EVERY_FIELD = FI_WEFT_GUARD | FI_WEFT_APP_TAG | FI_WEFT_REF_TAG };

static uint8_t data[BLOCKS * 4096];
static struct weft_tuple tuples[BLOCKS];

/* The definition, a bit at a time. */
static uint16_t reference_crc(const uint8_t *bytes, size_t len)
{
	uint16_t crc = 0;

	while (len--) {
		crc ^= (uint16_t)(*bytes++ << 8);
		for (int bit = 0; bit < 8; bit++)
			crc = (uint16_t)(crc << 1 ^ (crc & 0x8000 ? 0x8bb7 : 0));
	}
	return crc;
}

static struct fi_weft_protected_msg protected_data(uint32_t block_size)
{
	struct fi_weft_protected_msg msg = {
		.buf = data,
		.len = (size_t)BLOCKS * block_size,
		.block_size = block_size,
		.ref_tag = 0xfffffffe,
		.app_tag = 0x1234,
		.check = EVERY_FIELD,
	};
	uint64_t seed = block_size;

	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (uint8_t)unit_random(&seed, 256);
	weft_tuples_make(&msg, tuples);
	return msg;
}

/* CRC-16/T10-DIF's check value is d0db, for "123456789". Leading zeros leave this CRC at 0. */
static void tuple_has_the_published_check_value_and_is_big_endian(void **state)
{
	static const uint8_t golden[] = { 0xd0, 0xdb, 0x12, 0x34, 0xff, 0xff, 0xff, 0xfe };

	for (uint32_t size = 512; size <= 4096; size *= 8) {
		struct fi_weft_protected_msg msg = protected_data(size);

		memset(data, 0, size);
		for (int digit = 1; digit <= 9; digit++)
			data[size - 10 + digit] = (uint8_t)('0' + digit);
		weft_tuples_make(&msg, tuples);
		assert_memory_equal(tuples, golden, sizeof(golden));
	}
}

static void guards_agree_with_the_definition_and_tags_wrap(void **state)
{
	for (uint32_t size = 512; size <= 4096; size *= 8) {
		struct fi_weft_protected_msg msg = protected_data(size);
		struct fi_weft_protect_error error;

		for (size_t block = 0; block < BLOCKS; block++)
			assert_int_equal(be16toh(tuples[block].guard),
					 reference_crc(data + block * size, size));
		assert_int_equal(be32toh(tuples[3].ref_tag), 1);
		assert_true(weft_tuples_check(&msg, tuples, &error));
	}
}

static void each_flipped_bit_is_caught_only_by_its_own_field(void **state)
{
	struct fi_weft_protected_msg msg = protected_data(512);
	uint8_t *bytes = (uint8_t *)&tuples[2];
	struct fi_weft_protect_error error;

	for (int bit = 0; bit < 64; bit++) {
		int field = bit < 16 ? FI_WEFT_GUARD : bit < 32 ? FI_WEFT_APP_TAG : FI_WEFT_REF_TAG;
		int last_bit = bit < 32 ? bit | 15 : 63;

		bytes[bit / 8] ^= 0x80 >> bit % 8;
		for (msg.check = 0; msg.check <= EVERY_FIELD; msg.check++) {
			assert_int_equal(weft_tuples_check(&msg, tuples, &error),
					 !(msg.check & field));
			if (!(msg.check & field))
				continue;
			assert_int_equal(error.block, 2);
			assert_int_equal(error.field, field);
			assert_int_equal(error.expected ^ error.found, 1U << (last_bit - bit));
		}
		bytes[bit / 8] ^= 0x80 >> bit % 8;
	}
}

static void first_mismatch_is_the_one_reported(void **state)
{
	struct fi_weft_protected_msg msg = protected_data(512);
	uint16_t stored = be16toh(tuples[1].guard);
	struct fi_weft_protect_error error;

	data[512 + 77] ^= 4;
	tuples[1].ref_tag++;
	tuples[3].app_tag++;
	assert_false(weft_tuples_check(&msg, tuples, &error));
	assert_int_equal(error.block, 1);
	assert_int_equal(error.field, FI_WEFT_GUARD);
	assert_int_equal(error.expected, reference_crc(data + 512, 512));
	assert_int_equal(error.found, stored);
}

UNIT_MAIN(cmocka_unit_test(tuple_has_the_published_check_value_and_is_big_endian),
	  cmocka_unit_test(guards_agree_with_the_definition_and_tags_wrap),
	  cmocka_unit_test(each_flipped_bit_is_caught_only_by_its_own_field),
	  cmocka_unit_test(first_mismatch_is_the_one_reported))
