/* Golden bytes of handshakes. If one of these fails, peers of other releases would fail too. */
#include "unit.h"
#include "wire/datagram.h"
#include <string.h>

#define PARAMS "\x00\x20\x00\x00\x00\x00\x01\x00\x02\x01"
#define IDENTITY "\x88\x77\x66\x55\x44\x33\x22\x11\x04\x03\x02\x01\x2f\x1d\x05\x06"

static const char rdm_bytes[] = "w\x11\x03\x00" PARAMS "\x01\x00" IDENTITY;
static const char datagram_bytes[] = "w\x11\x04\x08\x56\x34\x12\x00\x2f\x1d\x07\x01";

/* Encodes it, decodes that with padding, encodes the result, and refuses each shortened form. */
static void check_bytes(struct weft_handshake handshake, const char *bytes, size_t len)
{
	uint8_t first[WEFT_HANDSHAKE_MAX] = { 0 }, second[WEFT_HANDSHAKE_MAX];

	assert_int_equal(weft_handshake_encode(&handshake, first), len);
	assert_memory_equal(first, bytes, len);
	assert_null(weft_handshake_decode(&handshake, first, sizeof(first)));
	assert_int_equal(weft_handshake_encode(&handshake, second), len);
	assert_memory_equal(second, bytes, len);
	while (len--)
		assert_non_null(weft_handshake_decode(&handshake, bytes, len));
}

#define CHECK_BYTES(bytes, ...) \
	check_bytes((struct weft_handshake){ __VA_ARGS__ }, bytes, sizeof(bytes) - 1)

static void each_kind_has_its_bytes(void **state)
{
	CHECK_BYTES("w\x11\x01\x02hi", .kind = WEFT_HANDSHAKE_PLAIN, .user = "hi", .user_len = 2);
	CHECK_BYTES("w\x11\x02\x02" PARAMS "\x02\x00hi", .kind = WEFT_HANDSHAKE_FRAMED,
		    .params = { 8192, 65536, 258, .rma_events = true }, .user = "hi",
		    .user_len = 2);
	CHECK_BYTES("w\x11\x02\x00" PARAMS "\x04\x00", .kind = WEFT_HANDSHAKE_FRAMED,
		    .params = { 8192, 65536, 258, .revokes = true });
	CHECK_BYTES("w\x11\x03\x02" PARAMS "\x28\x00" IDENTITY "\x80\x00",
		    .kind = WEFT_HANDSHAKE_RDM,
		    .params = { 8192, 65536, 258, .closes = true, .resumes = true },
		    .identity = { 0x1122334455667788, 0x01020304, 7471, 5, 6 }, .user = "\x80",
		    .user_len = 2);
	CHECK_BYTES("w\x11\x02\x00" PARAMS "\x40\x30", .kind = WEFT_HANDSHAKE_FRAMED,
		    .params = { 8192, 65536, 258, .buffers = 8, .counts_buffers = true });
	CHECK_BYTES("w\x11\x08\x02" PARAMS "\x00\x00hi", .kind = WEFT_HANDSHAKE_EMULATED,
		    .params = { 8192, 65536, 258 }, .user = "hi", .user_len = 2);
	CHECK_BYTES("w\x11\x03\x00" PARAMS "\x00\x01" IDENTITY, .kind = WEFT_HANDSHAKE_RDM,
		    .params = { 8192, 65536, 258, .rails = true },
		    .identity = { 0x1122334455667788, 0x01020304, 7471, 5, 6 });
	CHECK_BYTES("w\x11\x07\x00\x88\x77\x66\x55\x44\x33\x22\x11\x04\x03\x02\x01",
		    .kind = WEFT_HANDSHAKE_BRANCH, .ticket = 0x1122334455667788,
		    .serial = 0x01020304);
	CHECK_BYTES("w\x11\x02\x00" PARAMS "\x00\x0a", .kind = WEFT_HANDSHAKE_FRAMED,
		    .params = { 8192, 65536, 258, .gpu = true, .copies_gpu = true });
	CHECK_BYTES(rdm_bytes, .kind = WEFT_HANDSHAKE_RDM,
		    .params = { 8192, 65536, 258, .device_atomics = true },
		    .identity = { 0x1122334455667788, 0x01020304, 7471, 5, 6 });
	CHECK_BYTES("w\x11\x06\x00" PARAMS "\x00\x00" IDENTITY "\x04", .kind = WEFT_HANDSHAKE_RDM,
		    .params = { 8192, 65536, 258 },
		    .identity = { 0x1122334455667788, 0x01020304, 7471, 0x405, 6 });
	CHECK_BYTES("w\x11\x05\x00\x05\x00\x2f\x1d", .kind = WEFT_HANDSHAKE_REFUSAL,
		    .reason = WEFT_REFUSED_ELSEWHERE, .other_port = 7471);
}

static void a_beacon_has_its_bytes(void **state)
{
	static const uint8_t bytes[] = { 8, 7, 6, 5, 4, 3, 2, 1, 0xd, 0xc, 0xb, 0xa };
	struct weft_beacon beacon = weft_beacon_decode(bytes);
	uint8_t out[WEFT_BEACON_BYTES];

	assert_int_equal(beacon.addr, 0x0102030405060708);
	assert_int_equal(beacon.key, 0x0a0b0c0d);
	weft_beacon_encode(beacon, out);
	assert_memory_equal(out, bytes, sizeof(bytes));
}

static void refusals_keep_their_numbers(void **state)
{
	static const enum weft_refusal in_order[] = {
		WEFT_REFUSED_BY_USER, WEFT_REFUSED_MALFORMED,  WEFT_REFUSED_KIND,
		WEFT_REFUSED_CROSSED, WEFT_REFUSED_ELSEWHERE,  WEFT_REFUSED_NO_CONTEXT,
		WEFT_REFUSED_BUSY,    WEFT_REFUSED_UNANSWERED, WEFT_REFUSED_FULL,
		WEFT_REFUSED_SHORT,   WEFT_REFUSED_BRANCH,
	};

	for (size_t i = 0; i < weft_count(in_order); i++)
		assert_int_equal(in_order[i], i + 1);
}

static void user_data_is_cut_to_fit_a_request(void **state)
{
	static const char user[200];
	struct weft_handshake handshake = { .user = user, .user_len = sizeof(user) };
	uint8_t out[WEFT_HANDSHAKE_MAX];

	for (handshake.kind = WEFT_HANDSHAKE_PLAIN; handshake.kind < WEFT_HANDSHAKE_REFUSAL;
	     handshake.kind++)
		assert_int_equal(weft_handshake_encode(&handshake, out), WEFT_REQUEST_MAX);
	assert_int_equal(weft_handshake_encode(&handshake, out), 60);
	handshake.kind = WEFT_HANDSHAKE_EMULATED;
	assert_int_equal(weft_handshake_encode(&handshake, out), WEFT_HANDSHAKE_MAX);
}

static bool accepted_with(size_t offset, uint8_t byte)
{
	uint8_t bytes[WEFT_REQUEST_MAX] = { 0 };
	struct weft_handshake handshake;

	memcpy(bytes, rdm_bytes, sizeof(rdm_bytes) - 1);
	bytes[offset] = byte;
	return !weft_handshake_decode(&handshake, bytes, sizeof(bytes));
}

static void a_later_release_is_understood_while_it_speaks_our_version(void **state)
{
	assert_true(accepted_with(1, 0x1f));
	assert_true(accepted_with(15, 0x08)); /* a flag that we don't know */
	assert_true(accepted_with(3, 4)); /* more fields, as user data */
	assert_false(accepted_with(1, 0x2f));
}

static void each_field_out_of_range_is_refused(void **state)
{
	static const uint8_t faults[][2] = {
		{ 0, 'x' },   { 1, 0x01 }, { 1, 0x10 },	 { 2, 0 },     { 2, 6 },
		{ 2, 9 },     { 3, 25 },   { 5, 0x1f },	 { 6, 0x10 },  { 10, 0 },
		{ 10, 0x05 }, { 13, 0 },   { 13, 0x80 }, { 15, 0x10 },
	};

	for (size_t i = 0; i < weft_count(faults); i++)
		assert_false(accepted_with(faults[i][0], faults[i][1]));
}

static void an_introduction_has_its_bytes(void **state)
{
	const struct weft_introduction sent = { 0x123456, 7471, 0x107 };
	uint8_t out[WEFT_HANDSHAKE_MAX] = { 0 };
	struct weft_introduction got;

	assert_int_equal(weft_introduction_encode(&sent, out), sizeof(datagram_bytes) - 1);
	assert_memory_equal(out, datagram_bytes, sizeof(datagram_bytes) - 1);
	assert_null(weft_introduction_decode(&got, out, sizeof(out)));
	assert_memory_equal(&got, &sent, sizeof(sent));
}

static void a_wrong_introduction_is_refused(void **state)
{
	const struct weft_introduction wrong[] = { { 0x1000000, 7471, 0 }, { 17, 0, 0 } };
	uint8_t out[WEFT_HANDSHAKE_MAX];
	struct weft_introduction got;

	for (size_t i = 0; i < weft_count(wrong); i++)
		assert_non_null(weft_introduction_decode(&got, out,
							 weft_introduction_encode(&wrong[i], out)));
	assert_non_null(weft_introduction_decode(&got, rdm_bytes, sizeof(rdm_bytes)));
	assert_non_null(weft_introduction_decode(&got, "w\x11\x04\x00", 4));
}

UNIT_MAIN(cmocka_unit_test(each_kind_has_its_bytes), cmocka_unit_test(refusals_keep_their_numbers),
	  cmocka_unit_test(a_beacon_has_its_bytes),
	  cmocka_unit_test(user_data_is_cut_to_fit_a_request),
	  cmocka_unit_test(a_later_release_is_understood_while_it_speaks_our_version),
	  cmocka_unit_test(each_field_out_of_range_is_refused),
	  cmocka_unit_test(an_introduction_has_its_bytes),
	  cmocka_unit_test(a_wrong_introduction_is_refused))
