/* Fuzzes the packet decoders: they agree, and what they accept encodes to the same bytes. */
#include "wire/packet.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	struct fi_rma_iov segments[WEFT_SEGMENTS_MAX], segment;
	struct weft_packet packet, fast;
	const char *fault = weft_packet_decode(&packet, segments, data, len);
	unsigned flags = 0;
	uint8_t out[256];
	size_t size;

	if (len >= WEFT_HEADER_BYTES)
		flags = weft_packet_flags(data) & (WEFT_PACKET_TAGGED | WEFT_PACKET_HAS_DATA);
	if (len >= WEFT_HEADER_BYTES &&
	    weft_packet_decode_whole(&fast, flags, data, (uint32_t)len, WEFT_SHORT_MAX)) {
		REQUIRE(!fault && packet.type == WEFT_PACKET_EAGER);
		REQUIRE(packet.flags == flags && packet.number == fast.body_len);
		REQUIRE(packet.word == fast.word && packet.data == fast.data);
		REQUIRE(packet.body == fast.body && packet.body_len == fast.body_len);
	}
	if (len >= WEFT_HEADER_BYTES && weft_packet_decode_atomic(&fast, &segment, data, len)) {
		REQUIRE(!fault && packet.type == fast.type && packet.flags == fast.flags);
		REQUIRE(packet.number == fast.number && packet.total == fast.total);
		REQUIRE(packet.segment_count == 1 && !memcmp(segments, &segment, sizeof(segment)));
		REQUIRE(packet.body == fast.body && packet.body_len == fast.body_len);
	}
	if (fault)
		return 0;
	size = (size_t)(weft_packet_encode(&packet, out) - out);
	REQUIRE(packet.body == data + size && size + packet.body_len == len);
	REQUIRE(!memcmp(out, data, size));
	return 0;
}
