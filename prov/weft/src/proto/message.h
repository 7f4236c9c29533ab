/* A message that has arrived, and its keeping while no receive has taken it. Inside the gate. */
#ifndef WEFT_PROTO_MESSAGE_H
#define WEFT_PROTO_MESSAGE_H

#include "proto/inbox.h"

struct weft_message {
	struct weft_waiting waiting; /* holds the tag; waiting.link is in `claimed` after a claim */
	struct weft_origin *origin;
	uint64_t data;
	size_t len;
	void *claim; /* the context that claimed it */
	uint32_t offer; /* its number, if `offered` */
	uint8_t flags; /* the packet's */
	uint8_t segment_count;
	bool offered;
};

/* What comes with a message: its bytes, or for an offer the segments to read them from. */
static inline size_t weft_message_body_len(const struct weft_message *message)
{
	return message->offered ? message->segment_count * sizeof(struct fi_rma_iov) : message->len;
}

/* The body of a kept message. */
static inline void *weft_message_body(struct weft_message *kept)
{
	return kept + 1;
}

static inline struct weft_match *weft_message_match(struct weft_inbox *inbox,
						    const struct weft_message *message)
{
	return &inbox->match[message->flags & WEFT_PACKET_SPACE];
}

/* Makes an unpinned copy with room for the body. Returns NULL when memory has run out. */
struct weft_message *weft_message_keep(struct weft_inbox *inbox,
				       const struct weft_message *message);

/* Frees a kept message that is in no queue, and lets held-back senders go on. */
void weft_message_free(struct weft_inbox *inbox, struct weft_message *kept);

/* Frees all that are kept for an endpoint that is closing. */
void weft_message_purge(struct weft_inbox *inbox, const struct weft_ep *ep);

#endif
