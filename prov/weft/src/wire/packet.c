/* Encodes, decodes and checks packets. */
#include "wire/packet.h"

enum { TOTAL_BYTES = 8 };

/* What each type of packet may carry. */
static const struct shape {
	uint8_t flags;
	uint8_t least_segments, most_segments;
	bool body, needs_body;
} shapes[] = {
	[WEFT_PACKET_EAGER] = { .flags = WEFT_PACKET_SPACE | WEFT_PACKET_WANTS_REPLY |
					 WEFT_PACKET_HAS_DATA,
				.body = true },
	[WEFT_PACKET_MORE] = { .body = true, .needs_body = true },
	[WEFT_PACKET_OFFER] = { .flags = WEFT_PACKET_SPACE | WEFT_PACKET_HAS_DATA |
					 WEFT_PACKET_REVOCABLE,
				.most_segments = WEFT_SEGMENTS_MAX },
	[WEFT_PACKET_CHUNK] = { .body = true, .needs_body = true },
	[WEFT_PACKET_ATOMIC] = { .flags = WEFT_PACKET_HAS_DATA,
				 .least_segments = 1,
				 .most_segments = WEFT_SEGMENTS_MAX,
				 .body = true },
	[WEFT_PACKET_REPLY] = { .body = true },
	[WEFT_PACKET_NOTICE] = { .flags = WEFT_PACKET_HAS_DATA | WEFT_PACKET_WAS_READ |
					  WEFT_PACKET_WAS_ATOMIC | WEFT_PACKET_WAS_FETCH,
				 .least_segments = 1,
				 .most_segments = WEFT_SEGMENTS_MAX },
	[WEFT_PACKET_CREDIT] = { 0 },
	[WEFT_PACKET_CLOSE] = { 0 },
	[WEFT_PACKET_REPOSTED] = { 0 },
	[WEFT_PACKET_RAIL] = { .body = true, .needs_body = true },
	[WEFT_PACKET_STRIPE] = { .least_segments = 1, .most_segments = WEFT_SEGMENTS_MAX },
	[WEFT_PACKET_GPU] = { .most_segments = 1, .body = true },
};

static bool is_known(unsigned type)
{
	return type && type < weft_count(shapes) && type != WEFT_PACKET_READY;
}

size_t weft_packet_size(const struct weft_packet *packet)
{
	return WEFT_HEADER_BYTES + (packet->flags & WEFT_PACKET_HAS_DATA ? WEFT_DATA_BYTES : 0) +
	       (packet->type == WEFT_PACKET_OFFER ? TOTAL_BYTES : 0) +
	       (size_t)packet->segment_count * WEFT_SEGMENT_BYTES;
}

uint8_t *weft_packet_encode(const struct weft_packet *packet, uint8_t *out)
{
	weft_put(&out, packet->type, 1);
	weft_put(&out, packet->flags, 1);
	weft_put(&out, packet->segment_count, 2);
	weft_put(&out, packet->number, 4);
	weft_put(&out, packet->word, 8);
	if (packet->flags & WEFT_PACKET_HAS_DATA)
		weft_put(&out, packet->data, WEFT_DATA_BYTES);
	if (packet->type == WEFT_PACKET_OFFER)
		weft_put(&out, packet->total, TOTAL_BYTES);
	for (size_t i = 0; i < packet->segment_count; i++) {
		weft_put(&out, packet->segments[i].addr, 8);
		weft_put(&out, packet->segments[i].len, 8);
		weft_put(&out, packet->segments[i].key, 8);
	}
	return out;
}

static const char *decode_segments(struct weft_packet *packet, struct fi_rma_iov *segments,
				   const uint8_t **at)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < packet->segment_count; i++) {
		segments[i].addr = weft_get(at, 8);
		segments[i].len = weft_get(at, 8);
		segments[i].key = weft_get(at, 8);
		if (__builtin_add_overflow(sum, segments[i].len, &sum))
			return "segments whose lengths overflow";
	}
	packet->segments = segments;
	if (packet->type != WEFT_PACKET_OFFER)
		packet->total = sum;
	else if (packet->segment_count && sum != packet->total)
		return "an offer whose segments don't add up to its length";
	return NULL;
}

static const char *check_body(const struct weft_packet *packet, const struct shape *shape)
{
	if (packet->body_len ? !shape->body : shape->needs_body)
		return "a packet of the wrong length";
	if (packet->type == WEFT_PACKET_EAGER && packet->body_len > packet->number)
		return "a message longer than its header says";
	if ((packet->type == WEFT_PACKET_DONE || packet->type == WEFT_PACKET_REPLY) &&
	    packet->word > WEFT_OUTCOME_FAILED)
		return "an unknown outcome";
	if (packet->type == WEFT_PACKET_CLOSE &&
	    (packet->number < WEFT_CLOSE_ASK || packet->number > WEFT_CLOSE_RESUME))
		return "an unknown step of closing";
	return NULL;
}

const char *weft_packet_decode(struct weft_packet *packet,
			       struct fi_rma_iov segments[WEFT_SEGMENTS_MAX], const void *data,
			       size_t len)
{
	const struct shape *shape;
	const uint8_t *at = data;
	const char *fault;
	uint64_t count;

	*packet = (struct weft_packet){ 0 };
	if (len < WEFT_HEADER_BYTES)
		return "a packet shorter than a header";
	packet->type = (uint8_t)weft_get(&at, 1);
	packet->flags = (uint8_t)weft_get(&at, 1);
	count = weft_get(&at, 2);
	packet->number = (uint32_t)weft_get(&at, 4);
	packet->word = weft_get(&at, 8);
	if (!is_known(packet->type))
		return "an unknown type of packet";
	shape = &shapes[packet->type];
	if (packet->flags & ~shape->flags || (packet->flags & WEFT_PACKET_SPACE) >= WEFT_SPACES)
		return "a packet with unknown flags";
	if (count < shape->least_segments || count > shape->most_segments)
		return "a wrong number of segments";
	if (packet->flags & WEFT_PACKET_REVOCABLE && !count)
		return "a revocable offer with no key";
	packet->segment_count = (uint8_t)count;
	if (len < weft_packet_size(packet))
		return "a packet cut short";

	if (packet->flags & WEFT_PACKET_HAS_DATA)
		packet->data = weft_get(&at, WEFT_DATA_BYTES);
	if (packet->type == WEFT_PACKET_OFFER)
		packet->total = weft_get(&at, TOTAL_BYTES);
	fault = decode_segments(packet, segments, &at);
	packet->body = at;
	packet->body_len = len - weft_packet_size(packet);
	return fault ? fault : check_body(packet, shape);
}
