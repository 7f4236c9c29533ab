/* Packets that no sound peer sends, whatever state its connection is in. */
#include "model.h"
#include "proto/flow.h"

enum { NO_OFFER = INT32_MAX, NO_TYPE = 200, NO_ATOMIC = 0xff, LONGER_THAN_EAGER = 1 << 30 };

void forge_packet(int from, int to)
{
	static const struct fi_rma_iov nothing;
	static const struct weft_packet packets[] = {
		{ .type = NO_TYPE },
		{ .type = WEFT_PACKET_EAGER, .number = LONGER_THAN_EAGER },
		{ .type = WEFT_PACKET_OFFER, .total = UINT64_MAX },
		{ .type = WEFT_PACKET_PULL, .number = NO_OFFER, .word = 1 },
		{ .type = WEFT_PACKET_CHUNK, .number = NO_OFFER, .body_len = 8 },
		{ .type = WEFT_PACKET_DONE, .number = NO_OFFER },
		{ .type = WEFT_PACKET_ATOMIC,
		  .number = NO_ATOMIC,
		  .segment_count = 1,
		  .segments = &nothing },
		{ .type = WEFT_PACKET_REPLY, .body_len = 3 },
		{ .type = WEFT_PACKET_CREDIT, .number = WEFT_CREDITS + 1 },
		{ .type = WEFT_PACKET_CLOSE },
		{ .type = WEFT_PACKET_READY },
		{ .type = WEFT_PACKET_RAIL, .body_len = 6 },
		{ .type = WEFT_PACKET_STRIPE, .segment_count = 1, .segments = &nothing },
		{ .type = WEFT_PACKET_REPOSTED, .number = UINT16_MAX },
	};
	const struct weft_packet *packet = &packets[mock_random(weft_count(packets))];
	uint8_t bytes[WEFT_HEADER_BYTES + WEFT_SEGMENT_BYTES] = { 0 };
	size_t len = (size_t)(weft_packet_encode(packet, bytes) - bytes) + packet->body_len;

	world_harm(from, to);
	world.garbled[from][to] = true;
	mock_forge(from, to, bytes, mock_chance(10) ? mock_random(WEFT_HEADER_BYTES) : len);
}
