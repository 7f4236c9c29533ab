/* The layout of what two processes share, and the copy that fills it. */
#include "base/handover.h"
#include "unit.h"
#include "wire/ring.h"
#include <string.h>

#define assert_field(type, field, offset, size) \
	do { \
		assert_int_equal(offsetof(struct type, field), offset); \
		assert_int_equal(sizeof(((struct type *)0)->field), size); \
	} while (0)

static void rings_and_bells_keep_their_layout(void **state)
{
	assert_int_equal(WEFT_RING_VERSION, 1);
	assert_field(weft_ring, attention, 0, 4);
	assert_field(weft_ring, called, 64, 4);
	assert_field(weft_ring, tail, 128, 8);
	assert_field(weft_ring, records, 256, 61184);
	assert_field(weft_bell, summary, 0, 8);
	assert_field(weft_bell, sleeping, 128, 4);
	assert_field(weft_bell, unattended, 132, 4);
	assert_field(weft_bell, words, 256, 512);
	assert_true(WEFT_ATTENTION_DIRECT == 0 && WEFT_ATTENTION_BELL == 1 &&
		    WEFT_ATTENTION_CLOSED == 2);
	assert_true(WEFT_CALL_LOOK == 1 && WEFT_CALL_BACK == 2);
	assert_true(WEFT_RING_PACKET == 8216 && WEFT_RING_REQUESTS == 128);
}

static void records_keep_their_layout(void **state)
{
	static const unsigned kinds[] = {
		WEFT_RECORD_SKIP, WEFT_RECORD_PACKET, WEFT_RECORD_WRITE,
		WEFT_RECORD_READ, WEFT_RECORD_LOAD,   WEFT_RECORD_ADD,
		WEFT_RECORD_SWAP, WEFT_RECORD_ANSWER, WEFT_RECORD_REFUSAL,
	};
	uint64_t header = weft_record_header(0x9912345640, WEFT_RECORD_ANSWER, 0x2018);

	for (size_t i = 0; i < weft_count(kinds); i++)
		assert_int_equal(kinds[i], i);
	assert_int_equal(header, 0x0020180712345641);
	assert_int_equal(weft_record_kind(header), WEFT_RECORD_ANSWER);
	assert_int_equal(weft_record_len(header), 0x2018);
	assert_int_equal(weft_record_stamp(1ULL << 32), 1);
	assert_true(weft_record_span(0) == 64 && weft_record_span(56) == 64 &&
		    weft_record_span(57) == 128);
	assert_field(weft_record_atomic, target.addr, 0, 8);
	assert_field(weft_record_atomic, target.key, 8, 8);
	assert_field(weft_record_atomic, target.len, 16, 8);
	assert_field(weft_record_atomic, operand, 24, 8);
	assert_field(weft_record_atomic, compare, 32, 8);
}

static void notes_keep_their_layout(void **state)
{
	assert_field(weft_note, version, 0, 1);
	assert_field(weft_note, kind, 1, 1);
	assert_field(weft_note, len, 2, 2);
	assert_field(weft_note, bit, 4, 4);
	assert_field(weft_note, from, 8, 28);
	assert_field(weft_note, data, 36, 56);
	assert_true(WEFT_NOTE_REQUEST == 1 && WEFT_NOTE_ACCEPT == 2 && WEFT_NOTE_REJECT == 3 &&
		    WEFT_NOTE_READY == 4 && WEFT_NOTE_CALL == 5);
}

static void handing_over_copies_just_its_bytes_at_every_alignment(void **state)
{
	enum { SIZE = WEFT_RING_PIECE + 4 * WEFT_LINE };
	static const size_t bases[] = { 0, (6 << 10) - WEFT_LINE / 2, WEFT_RING_PIECE };
	static _Alignas(WEFT_LINE) uint8_t from[SIZE], to[SIZE], expected[SIZE];
	uint64_t seed = 1;

	for (size_t i = 0; i < SIZE; i++)
		from[i] = (uint8_t)(1 + unit_random(&seed, 255));
	for (size_t i = 0; i < weft_count(bases) * WEFT_LINE * WEFT_LINE; i++) {
		size_t at = WEFT_LINE + i % WEFT_LINE;
		size_t len = bases[i / WEFT_LINE / WEFT_LINE] + i / WEFT_LINE % WEFT_LINE;
		const uint8_t *source = from + unit_random(&seed, WEFT_LINE);

		memset(to, 0, SIZE);
		memset(expected, 0, SIZE);
		memcpy(expected + at, source, len);
		weft_hand_over(to + at, source, len);
		assert_true(!memcmp(to, expected, SIZE));
	}
}

UNIT_MAIN(cmocka_unit_test(rings_and_bells_keep_their_layout),
	  cmocka_unit_test(records_keep_their_layout), cmocka_unit_test(notes_keep_their_layout),
	  cmocka_unit_test(handing_over_copies_just_its_bytes_at_every_alignment))
