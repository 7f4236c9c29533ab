/*
 * What two processes of one host share, and what they say over their socket: see docs/wire.md. All
 * of it is in the host's byte order, and none of it is to be trusted.
 */
#ifndef WEFT_WIRE_RING_H
#define WEFT_WIRE_RING_H

#include "base/util.h"
#include <stdatomic.h>

enum {
	WEFT_RING_VERSION = 1,
	WEFT_LINE = 64, /* records start on a line */
	WEFT_RING_BYTES = (60 << 10) - 4 * WEFT_LINE,
	WEFT_RING_PIECE = 8 << 10, /* the most data in one record */
	WEFT_RING_PACKET = WEFT_RING_PIECE + 24, /* the longest body of any record */
	WEFT_RING_REQUESTS = 128, /* the most accesses that a writer leaves unfinished */
	WEFT_BELL_WORDS = 64,
	WEFT_BELL_BITS = 64 * WEFT_BELL_WORDS,
};

/* What a ring's writer must do after each record. */
enum weft_attention {
	WEFT_ATTENTION_DIRECT, /* nothing: the reader polls this ring */
	WEFT_ATTENTION_BELL,
	WEFT_ATTENTION_CLOSED, /* the reader will take no more */
};

/* What a writer wants of the reader's service thread. */
enum weft_call { WEFT_CALL_LOOK = 1 << 0, WEFT_CALL_BACK = 1 << 1 };

/* Carries one direction of a channel. Its reader makes it. */
struct weft_ring {
	_Alignas(WEFT_LINE) _Atomic uint32_t attention;
	_Alignas(WEFT_LINE) _Atomic uint32_t called; /* whoever raises it from 0 sends a CALL */
	_Alignas(2 * WEFT_LINE) _Atomic uint64_t tail; /* the bytes that the reader is done with */
	_Alignas(2 * WEFT_LINE) uint8_t records[WEFT_RING_BYTES];
};

/* Says which of a reader's rings have news. Every one of its peers maps it. */
struct weft_bell {
	_Alignas(WEFT_LINE) _Atomic uint64_t summary; /* a bit for each word */
	_Alignas(2 * WEFT_LINE) _Atomic uint32_t sleeping; /* whoever sets a bit must also call */
	_Atomic uint32_t unattended; /* only the service thread has polled of late */
	_Alignas(2 * WEFT_LINE) _Atomic uint64_t words[WEFT_BELL_WORDS];
};

enum weft_record_kind {
	WEFT_RECORD_SKIP, /* the next record is at the ring's start */
	WEFT_RECORD_PACKET,
	WEFT_RECORD_WRITE, /* a target, then a piece of the data */
	WEFT_RECORD_READ, /* a target */
	WEFT_RECORD_LOAD, /* these three are a struct weft_record_atomic */
	WEFT_RECORD_ADD,
	WEFT_RECORD_SWAP,
	WEFT_RECORD_ANSWER, /* the next bytes for the oldest read or atomic */
	WEFT_RECORD_REFUSAL, /* of the oldest access that is neither done nor answered */
};

struct weft_record_target {
	uint64_t addr, key;
	uint64_t len; /* from `addr` to the end of the whole access */
};

struct weft_record_atomic {
	struct weft_record_target target;
	uint64_t operand, compare;
};

/* A record is this word, which is written last, and then its body. */
enum { WEFT_RECORD_HEADER = sizeof(uint64_t) };

/* `position` counts the ring's bytes since it was made. No stamp is 0. */
static inline uint32_t weft_record_stamp(uint64_t position)
{
	return (uint32_t)position + 1;
}

static inline uint64_t weft_record_header(uint64_t position, enum weft_record_kind kind, size_t len)
{
	return weft_record_stamp(position) | (uint64_t)kind << 32 | (uint64_t)len << 40;
}

static inline unsigned weft_record_kind(uint64_t header)
{
	return (uint8_t)(header >> 32);
}

static inline size_t weft_record_len(uint64_t header)
{
	return (size_t)(header >> 40);
}

/* How much of the ring a record with a body of `len` bytes takes. */
static inline size_t weft_record_span(size_t len)
{
	return (WEFT_RECORD_HEADER + len + WEFT_LINE - 1) & ~(size_t)(WEFT_LINE - 1);
}

enum weft_note_kind {
	WEFT_NOTE_REQUEST = 1, /* this and the next carry two descriptors: a ring, and a bell */
	WEFT_NOTE_ACCEPT,
	WEFT_NOTE_REJECT,
	WEFT_NOTE_READY,
	WEFT_NOTE_CALL,
};

/* Every message on the socket. */
struct weft_note {
	uint8_t version, kind;
	uint16_t len; /* of `data` */
	uint32_t bit; /* the ring's, in the bell */
	uint8_t from[28]; /* REQUEST: a socket address */
	uint8_t data[56]; /* a handshake */
};

_Static_assert(sizeof(struct weft_ring) == 60 << 10, "a ring is whole pages");
_Static_assert(sizeof(struct weft_bell) == 768 && sizeof(struct weft_note) == 92, "no padding");

#endif
