/* The packets of RDM and framed MSG connections. See docs/wire.md. */
#ifndef WEFT_WIRE_PACKET_H
#define WEFT_WIRE_PACKET_H

#include "wire/bytes.h"
#include <rdma/fi_rma.h>

enum weft_packet_type {
	WEFT_PACKET_EAGER = 1, /* number: the message's length; word: tag; body: its first bytes */
	WEFT_PACKET_MORE, /* body: its next bytes */
	WEFT_PACKET_OFFER, /* number: names it; word: tag; total; any segments to read from */
	WEFT_PACKET_PULL, /* number: an offer with no segments; word: how many bytes to send */
	WEFT_PACKET_CHUNK, /* number: that offer; word: offset; body */
	WEFT_PACKET_DONE, /* number: an offer; word: outcome */
	WEFT_PACKET_ATOMIC, /* number: what to do; segments; body: operands, then comparands */
	WEFT_PACKET_REPLY, /* to the oldest that awaits one, and `number` more; word: outcome */
	WEFT_PACKET_NOTICE, /* segments that the device has just written or read */
	WEFT_PACKET_CREDIT, /* number: how many */
	WEFT_PACKET_CLOSE, /* number: a step in closing by agreement */
	WEFT_PACKET_REPOSTED, /* number: how many of the connection's own buffers */
	WEFT_PACKET_READY, /* only as an iWARP connection's first, which its transport takes */
	WEFT_PACKET_RAIL, /* number: a branch that has ended; word: ticket; body: see rail.h */
	WEFT_PACKET_STRIPE, /* of the next offer. number: a branch; word: offset; segments */
	WEFT_PACKET_GPU, /* number: a step below */
};

enum weft_gpu_step {
	WEFT_GPU_WRITE = 1, /* a segment; body: its first bytes, or none to flush it */
	WEFT_GPU_READ, /* a segment, whose bytes come in the reply */
	WEFT_GPU_LOCATOR, /* body: where its sender's end of a bridge is */
	WEFT_GPU_JOINED, /* its sender's end leads to the other */
	WEFT_GPU_DECLINE, /* there will be no bridge */
};

enum weft_close_step {
	WEFT_CLOSE_ASK = 1, /* binds its sender to nothing */
	WEFT_CLOSE_STAY, /* the no to an ASK */
	WEFT_CLOSE_FINISH, /* its sender's operations are over, and it starts no more */
	WEFT_CLOSE_RESUME, /* the no to a FINISH */
};

enum {
	WEFT_PACKET_TAGGED = 1 << 0, /* these two bits number the spaces in which messages match */
	WEFT_PACKET_COLLECTIVE = 1 << 1,
	WEFT_PACKET_WANTS_REPLY = 1 << 2,
	WEFT_PACKET_HAS_DATA = 1 << 3,
	WEFT_PACKET_WAS_READ = 1 << 4,
	WEFT_PACKET_WAS_ATOMIC = 1 << 5,
	WEFT_PACKET_WAS_FETCH = 1 << 6,
	WEFT_PACKET_REVOCABLE = 1 << 7, /* the DONE may end the key of the first segment */
	WEFT_PACKET_SPACE = WEFT_PACKET_TAGGED | WEFT_PACKET_COLLECTIVE,
};

enum weft_outcome {
	WEFT_OUTCOME_OK,
	WEFT_OUTCOME_DENIED,
	WEFT_OUTCOME_UNSUPPORTED,
	WEFT_OUTCOME_FAILED,
};

enum {
	WEFT_SPACES = 3,
	WEFT_HEADER_BYTES = 16,
	WEFT_DATA_BYTES = 8,
	WEFT_SEGMENT_BYTES = 24,
	WEFT_SEGMENTS_MAX = 4,
	WEFT_SHORT_MAX = 4096, /* an eager message this long needs one packet and one credit */
	WEFT_CREDIT_BYTES = 8192,
};

struct weft_packet {
	uint8_t type, flags;
	uint8_t segment_count;
	uint32_t number;
	uint64_t word;
	uint64_t data; /* with WEFT_PACKET_HAS_DATA */
	uint64_t total; /* an offer's length; after decoding others, that of the segments */
	const struct fi_rma_iov *segments;
	const uint8_t *body; /* these two are only decoded */
	size_t body_len;
};

/* The size of all that comes before the body. */
size_t weft_packet_size(const struct weft_packet *packet);

/* Returns where the body goes. */
uint8_t *weft_packet_encode(const struct weft_packet *packet, uint8_t *out);

/* Checks all that can be checked without the connection. Returns NULL, or else what is wrong. */
const char *weft_packet_decode(struct weft_packet *packet,
			       struct fi_rma_iov segments[WEFT_SEGMENTS_MAX], const void *data,
			       size_t len);

/* The credits that an eager message costs. An offer, an atomic or a notice costs one. */
static inline unsigned weft_packet_cost(size_t len)
{
	return 1 + (unsigned)(len / WEFT_CREDIT_BYTES);
}

/* An atomic packet's number. Its parts are a byte each. */
static inline uint32_t weft_packet_atomic(unsigned op, unsigned datatype, unsigned form)
{
	return op | datatype << 8 | form << 16;
}

/* The same bytes as weft_packet_encode gives for a whole eager message. */
WEFT_INLINE uint8_t *weft_packet_encode_short(uint8_t *out, unsigned flags, size_t len,
					      uint64_t tag, uint64_t data)
{
	weft_put(&out, WEFT_PACKET_EAGER | flags << 8, 4);
	weft_put(&out, len, 4);
	weft_put(&out, tag, 8);
	if (flags & WEFT_PACKET_HAS_DATA)
		weft_put(&out, data, 8);
	return out;
}

/* The same for an atomic with one segment and no CQ data. */
WEFT_INLINE uint8_t *weft_packet_encode_atomic(uint8_t *out, uint32_t number,
					       struct fi_rma_iov segment)
{
	weft_put(&out, WEFT_PACKET_ATOMIC | 1 << 16, 4);
	weft_put(&out, number, 4);
	weft_put(&out, 0, 8);
	weft_put(&out, segment.addr, 8);
	weft_put(&out, segment.len, 8);
	weft_put(&out, segment.key, 8);
	return out;
}

/* The type and the flags of what may be a packet, in a buffer of a header's size at least. */
WEFT_INLINE unsigned weft_packet_type(const uint8_t *at)
{
	return at[0];
}

WEFT_INLINE unsigned weft_packet_flags(const uint8_t *at)
{
	return at[1];
}

/*
 * Whether these `len` bytes, in such a buffer, are a whole message of at most `most` bytes, with
 * exactly these flags, which must be valid. If so it sets word, data, body and body_len.
 */
WEFT_INLINE bool weft_packet_decode_whole(struct weft_packet *packet, unsigned flags,
					  const uint8_t *at, uint32_t len, size_t most)
{
	len -= WEFT_HEADER_BYTES + (flags & WEFT_PACKET_HAS_DATA ? WEFT_DATA_BYTES : 0);
	if ((uint32_t)weft_get(&at, 4) != (WEFT_PACKET_EAGER | flags << 8) ||
	    (uint32_t)weft_get(&at, 4) != len || len > most)
		return false;
	packet->word = weft_get(&at, 8);
	packet->data = flags & WEFT_PACKET_HAS_DATA ? weft_get(&at, 8) : 0;
	packet->body = at;
	packet->body_len = len;
	return true;
}

/* Whether they are such an atomic. If so it sets what weft_packet_decode would. */
WEFT_INLINE bool weft_packet_decode_atomic(struct weft_packet *packet, struct fi_rma_iov *segment,
					   const uint8_t *at, size_t len)
{
	if ((uint32_t)weft_get(&at, 4) != (WEFT_PACKET_ATOMIC | 1 << 16) ||
	    len < WEFT_HEADER_BYTES + WEFT_SEGMENT_BYTES)
		return false;
	*packet =
		(struct weft_packet){ WEFT_PACKET_ATOMIC, .segment_count = 1, .segments = segment };
	packet->number = (uint32_t)weft_get(&at, 4);
	packet->word = weft_get(&at, 8);
	segment->addr = weft_get(&at, 8);
	packet->total = segment->len = weft_get(&at, 8);
	segment->key = weft_get(&at, 8);
	packet->body = at;
	packet->body_len = len - (WEFT_HEADER_BYTES + WEFT_SEGMENT_BYTES);
	return true;
}

#endif
