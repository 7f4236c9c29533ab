/* A message that has arrived, and its keeping while no receive has taken it. Under the lock. */
#ifndef WEFT_PROTO_UNEXPECTED_H
#define WEFT_PROTO_UNEXPECTED_H

#include "proto/origin.h"

enum weft_place { WEFT_LOOSE, WEFT_QUEUED, WEFT_CLAIMED };

struct weft_message {
	struct weft_origin *origin;
	uint64_t tag, data;
	size_t len;
	uint32_t offer; /* its number, if `offered` */
	uint8_t flags; /* the packet's */
	uint8_t segment_count;
	bool offered;
	uint8_t place; /* an enum weft_place; WEFT_LOOSE at first */
};

/* An unexpected message. Its body follows it. */
struct weft_unexpected {
	struct weft_message message;
	union {
		struct weft_queued queued;
		struct weft_multimap_node claim;
	};
	struct weft_list sibling; /* among its origin's */
};

/* What comes with a message: its bytes, or for an offer the segments to read them from. */
static inline size_t weft_message_body_len(const struct weft_message *message)
{
	return message->offered ? message->segment_count * sizeof(struct fi_rma_iov) : message->len;
}

static inline void *weft_unexpected_body(struct weft_unexpected *unexpected)
{
	return unexpected + 1;
}

static inline struct weft_match *weft_message_match(struct weft_rx *rx,
						    const struct weft_message *message)
{
	return &rx->match[message->flags & WEFT_PACKET_SPACE];
}

static inline size_t weft_unexpected_footprint(const struct weft_message *message)
{
	return sizeof(struct weft_unexpected) + weft_message_body_len(message);
}

/* Finds unpinned room for one, whose `message` the caller must set. NULL if memory has run out. */
WEFT_INLINE struct weft_unexpected *
weft_unexpected_alloc(struct weft_rx *rx, struct weft_origin *origin, size_t body_len)
{
	size_t footprint = sizeof(struct weft_unexpected) + body_len;
	struct weft_unexpected *unexpected = weft_heap_alloc(&rx->messages, footprint);

	if (unlikely(!unexpected))
		return NULL;
	weft_list_append(&origin->messages, &unexpected->sibling);
	if (++rx->unexpected_messages > rx->peak_messages)
		rx->peak_messages = rx->unexpected_messages;
	rx->unexpected_bytes += footprint;
	if (rx->unexpected_bytes > rx->peak_bytes)
		rx->peak_bytes = rx->unexpected_bytes;
	return unexpected;
}

/* Puts a loose one where receives will find it. */
WEFT_INLINE void weft_unexpected_queue(struct weft_rx *rx, struct weft_unexpected *unexpected)
{
	unexpected->message.place = WEFT_QUEUED;
	unexpected->queued.tag = unexpected->message.tag;
	unexpected->queued.source = &unexpected->message.origin->source.index;
	weft_match_queue(weft_message_match(rx, &unexpected->message), &unexpected->queued);
}

/* Sets one aside for the receive that has this context; finds it again, or returns NULL. */
void weft_unexpected_claim(struct weft_rx *rx, struct weft_unexpected *unexpected,
			   const void *context);
struct weft_unexpected *weft_unexpected_claimed_by(struct weft_rx *rx, const void *context);

/* Frees one, wherever it is, and lets held-back senders go on. */
void weft_unexpected_free(struct weft_rx *rx, struct weft_unexpected *unexpected);

/* A part of the next. */
void weft_unexpected_free_slowly(struct weft_rx *rx, struct weft_unexpected *unexpected);

/* The same for one that is neither queued nor claimed. */
WEFT_INLINE void weft_unexpected_free_loose(struct weft_rx *rx, struct weft_unexpected *unexpected)
{
	rx->unexpected_messages--;
	rx->unexpected_bytes -= weft_unexpected_footprint(&unexpected->message);
	weft_list_unlink(&unexpected->sibling);
	if (likely(weft_list_empty(&rx->throttled) && unexpected->message.origin->conn))
		weft_heap_free(&rx->messages, unexpected);
	else
		weft_unexpected_free_slowly(rx, unexpected);
}

/* Frees all that are kept for an endpoint whose connections are closed. */
void weft_unexpected_purge(struct weft_rx *rx, struct weft_ep *ep);

#endif
