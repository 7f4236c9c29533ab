/* Golden bytes of packets. If one of these fails, peers of other releases would fail too. */
#include "unit.h"
#include "wire/collective.h"
#include "wire/packet.h"
#include "wire/rail.h"
#include <rdma/fi_domain.h>

#define TAG 0x1122334455667788
#define TAG_BYTES "\x88\x77\x66\x55\x44\x33\x22\x11"
#define DATA 0xa1a2a3a4a5a6a7a8
#define DATA_BYTES "\xa8\xa7\xa6\xa5\xa4\xa3\xa2\xa1"
#define U32(low) low "\0\0\0"
#define U64(low) low "\0\0\0\0\0\0\0"
#define SEGMENT_BYTES "\0\x10\0\0\0\x7f\0\0" U64("\x08") U64("\x63")
#define RAIL_BYTES "\x2f\x1d\xc0\0\x02\x07"
#define TEXT(bytes) bytes, sizeof(bytes) - 1

static const struct fi_rma_iov segment = { 0x7f0000001000, 8, 0x63 };

static const struct golden {
	struct weft_packet packet;
	const char *bytes;
	size_t len, body_len;
} goldens[] = {
	{ { WEFT_PACKET_EAGER, .number = 2 }, TEXT("\x01\0\0\0" U32("\x02") U64("\0") "hi"), 2 },
	{ { WEFT_PACKET_EAGER, WEFT_PACKET_TAGGED | WEFT_PACKET_HAS_DATA, .number = 2, .word = TAG,
	    .data = DATA },
	  TEXT("\x01\x09\0\0" U32("\x02") TAG_BYTES DATA_BYTES "hi"),
	  2 },
	{ { WEFT_PACKET_EAGER, WEFT_PACKET_COLLECTIVE | WEFT_PACKET_WANTS_REPLY, .number = 9,
	    .word = TAG },
	  TEXT("\x01\x06\0\0" U32("\x09") TAG_BYTES "hi"),
	  2 },
	{ { .type = WEFT_PACKET_MORE }, TEXT("\x02\0\0\0" U32("\0") U64("\0") "!"), 1 },
	{ { WEFT_PACKET_OFFER, WEFT_PACKET_TAGGED | WEFT_PACKET_HAS_DATA, 1, .number = 7,
	    .word = TAG, .data = DATA, .total = 8, .segments = &segment },
	  TEXT("\x03\x09\x01\0" U32("\x07") TAG_BYTES DATA_BYTES U64("\x08") SEGMENT_BYTES),
	  0 },
	{ { WEFT_PACKET_OFFER, .number = 7, .total = 9 },
	  TEXT("\x03\0\0\0" U32("\x07") U64("\0") U64("\x09")),
	  0 },
	{ { WEFT_PACKET_PULL, .number = 7, .word = 9 },
	  TEXT("\x04\0\0\0" U32("\x07") U64("\x09")),
	  0 },
	{ { WEFT_PACKET_CHUNK, .number = 7, .word = 8 },
	  TEXT("\x05\0\0\0" U32("\x07") U64("\x08") "!"),
	  1 },
	{ { WEFT_PACKET_DONE, .number = 7, .word = WEFT_OUTCOME_FAILED },
	  TEXT("\x06\0\0\0" U32("\x07") U64("\x03")),
	  0 },
	{ { WEFT_PACKET_ATOMIC, 0, 1, .number = 0x010702, .segments = &segment },
	  TEXT("\x07\0\x01\0\x02\x07\x01\0" U64("\0") SEGMENT_BYTES U64("\x01")),
	  8 },
	{ { WEFT_PACKET_REPLY, .word = WEFT_OUTCOME_DENIED },
	  TEXT("\x08\0\0\0" U32("\0") U64("\x01")),
	  0 },
	{ { WEFT_PACKET_NOTICE, WEFT_PACKET_WAS_READ | WEFT_PACKET_WAS_ATOMIC, 1,
	    .segments = &segment },
	  TEXT("\x09\x30\x01\0" U32("\0") U64("\0") SEGMENT_BYTES),
	  0 },
	{ { WEFT_PACKET_NOTICE, WEFT_PACKET_WAS_ATOMIC | WEFT_PACKET_WAS_FETCH, 1,
	    .segments = &segment },
	  TEXT("\x09\x60\x01\0" U32("\0") U64("\0") SEGMENT_BYTES),
	  0 },
	{ { WEFT_PACKET_CREDIT, .number = 64 }, TEXT("\x0a\0\0\0" U32("\x40") U64("\0")), 0 },
	{ { WEFT_PACKET_CLOSE, .number = WEFT_CLOSE_FINISH },
	  TEXT("\x0b\0\0\0" U32("\x03") U64("\0")),
	  0 },
	{ { WEFT_PACKET_OFFER, WEFT_PACKET_REVOCABLE, 1, .number = 7, .total = 8,
	    .segments = &segment },
	  TEXT("\x03\x80\x01\0" U32("\x07") U64("\0") U64("\x08") SEGMENT_BYTES),
	  0 },
	{ { WEFT_PACKET_GPU, 0, 1, .number = WEFT_GPU_WRITE, .segments = &segment },
	  TEXT("\x10\0\x01\0" U32("\x01") U64("\0") SEGMENT_BYTES "hi"),
	  2 },
	{ { WEFT_PACKET_GPU, .number = WEFT_GPU_DECLINE },
	  TEXT("\x10\0\0\0" U32("\x05") U64("\0")),
	  0 },
	{ { WEFT_PACKET_REPOSTED, .number = 3 }, TEXT("\x0c\0\0\0" U32("\x03") U64("\0")), 0 },
	{ { WEFT_PACKET_RAIL, .number = 2, .word = TAG },
	  TEXT("\x0e\0\0\0" U32("\x02") TAG_BYTES RAIL_BYTES),
	  6 },
	{ { WEFT_PACKET_STRIPE, 0, 1, .number = 2, .word = 9, .segments = &segment },
	  TEXT("\x0f\0\x01\0" U32("\x02") U64("\x09") SEGMENT_BYTES),
	  0 },
};

enum {
	PLAIN_EAGER,
	TAGGED_EAGER,
	FIRST_PIECE,
	MORE,
	OFFER,
	KEYLESS_OFFER,
	DONE = 8,
	ATOMIC,
	CREDIT = 13,
	CLOSE,
};

static void expect_header(const struct weft_packet *packet, const struct golden *golden)
{
	size_t size = golden->len - golden->body_len;
	uint8_t out[128];

	assert_int_equal(weft_packet_size(packet), size);
	assert_ptr_equal(weft_packet_encode(packet, out), out + size);
	assert_memory_equal(out, golden->bytes, size);
}

static void each_type_has_its_bytes(void **state)
{
	for (const struct golden *at = goldens; at < goldens + weft_count(goldens); at++) {
		struct fi_rma_iov segments[WEFT_SEGMENTS_MAX];
		struct weft_packet packet;

		expect_header(&at->packet, at);
		assert_null(weft_packet_decode(&packet, segments, at->bytes, at->len));
		expect_header(&packet, at);
		assert_int_equal(packet.body_len, at->body_len);
		assert_ptr_equal(packet.body, at->bytes + at->len - at->body_len);
		for (size_t len = 0; len < at->len - at->body_len; len++)
			assert_non_null(weft_packet_decode(&packet, segments, at->bytes, len));
	}
}

static void the_short_way_takes_whole_messages_and_gives_the_same_bytes(void **state)
{
	for (size_t i = 0; i < weft_count(goldens); i++) {
		const struct golden *golden = &goldens[i];
		struct weft_packet packet;
		const uint8_t *bytes = (const uint8_t *)golden->bytes;
		unsigned flags =
			weft_packet_flags(bytes) & (WEFT_PACKET_TAGGED | WEFT_PACKET_HAS_DATA);
		bool taken = weft_packet_decode_whole(&packet, flags, bytes, (uint32_t)golden->len,
						      WEFT_SHORT_MAX);
		uint8_t out[32], *end;

		assert_int_equal(taken, i <= TAGGED_EAGER);
		if (!taken)
			continue;
		end = weft_packet_encode_short(out, flags, packet.body_len, packet.word,
					       packet.data);
		assert_int_equal(end - out, golden->len - golden->body_len);
		assert_memory_equal(out, golden->bytes, (size_t)(end - out));
	}
}

static void check_rail(const char *bytes, size_t len, const char *text)
{
	uint8_t out[WEFT_RAIL_NAME_MAX];
	union weft_addr name;

	assert_true(weft_rail_name_decode(&name, (const uint8_t *)bytes, len));
	assert_string_equal(weft_addr_str(&name), text);
	assert_int_equal(weft_rail_name_encode(&name, out), len);
	assert_memory_equal(out, bytes, len);
	assert_false(weft_rail_name_decode(&name, out, len - 1));
	out[0] = out[1] = 0;
	assert_false(weft_rail_name_decode(&name, out, len));
}

static void a_rail_names_a_listener_of_either_family(void **state)
{
	check_rail(TEXT(RAIL_BYTES), "192.0.2.7:7471");
	check_rail(TEXT("\x2f\x1d\x20\x01\x0d\xb8" U32("\0") U32("\0") "\0\0\0\x07"),
		   "[2001:db8::7]:7471");
}

static void each_fault_is_refused(void **state)
{
	static const struct {
		size_t golden, offset;
		uint8_t byte;
		int more; /* bytes of length */
	} faults[] = {
		{ CREDIT, 0, 0, 0 }, /* types */
		{ CREDIT, 0, 100, 0 },
		{ CLOSE, 4, 0, 0 }, /* steps of closing */
		{ CLOSE, 4, 5, 0 },
		{ PLAIN_EAGER, 1, 0x03, 0 }, /* flags */
		{ PLAIN_EAGER, 1, 0x40, 0 },
		{ MORE, 1, 0x01, 0 },
		{ KEYLESS_OFFER, 1, 0x80, 0 },
		{ PLAIN_EAGER, 2, 1, WEFT_SEGMENT_BYTES }, /* numbers of segments */
		{ OFFER, 2, 5, 4 * WEFT_SEGMENT_BYTES },
		{ OFFER, 3, 1, 0 },
		{ ATOMIC, 2, 0, 0 },
		{ PLAIN_EAGER, 4, 1, 0 }, /* lengths */
		{ MORE, 0, 2, -1 },
		{ CREDIT, 0, 10, 1 },
		{ OFFER, 24, 9, 0 },
		{ DONE, 8, 4, 0 }, /* an outcome */
	};

	for (size_t i = 0; i < weft_count(faults); i++) {
		const struct golden *golden = &goldens[faults[i].golden];
		struct fi_rma_iov segments[WEFT_SEGMENTS_MAX];
		struct weft_packet packet;
		uint8_t bytes[256] = { 0 };

		memcpy(bytes, golden->bytes, golden->len);
		bytes[faults[i].offset] = faults[i].byte;
		assert_non_null(weft_packet_decode(&packet, segments, bytes,
						   golden->len + (size_t)faults[i].more));
	}
}

static void costs_and_atomic_numbers_are_as_specified(void **state)
{
	assert_int_equal(weft_packet_cost(0), 1);
	assert_int_equal(weft_packet_cost(8191), 1);
	assert_int_equal(weft_packet_cost(8192), 2);
	assert_int_equal(weft_packet_atomic(FI_SUM, FI_UINT64, 1), 0x010702);
}

static void a_group_has_its_tags(void **state)
{
	union weft_addr member = { .in = { .sin_family = AF_INET,
					   .sin_port = htobe16(7471),
					   .sin_addr.s_addr = htobe32(0xc0000201) } };
	uint64_t hash = weft_group_hash(WEFT_GROUP_HASH_START, &member);

	assert_int_equal(hash, 0x7fd6b73d4655fe2c);
	assert_int_equal(weft_group_first_tag(hash, 3) - hash, 0x30000000000);
}

UNIT_MAIN(cmocka_unit_test(each_type_has_its_bytes),
	  cmocka_unit_test(the_short_way_takes_whole_messages_and_gives_the_same_bytes),
	  cmocka_unit_test(a_rail_names_a_listener_of_either_family),
	  cmocka_unit_test(each_fault_is_refused),
	  cmocka_unit_test(costs_and_atomic_numbers_are_as_specified),
	  cmocka_unit_test(a_group_has_its_tags))
