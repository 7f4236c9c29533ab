/* The application's receives: posted, matched with messages, and completed. Under the lock. */
#ifndef WEFT_PROTO_RECEIVE_H
#define WEFT_PROTO_RECEIVE_H

#include "proto/unexpected.h"

struct weft_receive {
	struct weft_posted posted;
	void *context;
	uint64_t flags;
	ssize_t room; /* the length of its one buffer; -1 if it needs more than a copy */
	struct weft_buffers buffers;
	/* The rest is set only with the flags that need it. */
	struct weft_multimap_node by_context; /* WEFT_TRACKED */
	struct weft_receive *whole; /* WEFT_PART: the multi-receive buffer that it was cut from */
	size_t used, least, parts; /* FI_MULTI_RECV */
	int gpu_err; /* WEFT_GPU: why some bytes did not reach its buffers */
	bool retired; /* FI_MULTI_RECV: it takes no more */
};

/* A receive's flags, in the place of those that only sends have. */
#define WEFT_PART WEFT_OWED
#define WEFT_TRACKED WEFT_SILENT

/* Any form of receive call. Entries that belong to no message go to `ep`. */
int weft_receive_call(struct weft_rx *rx, struct weft_ep *ep, const struct weft_xfer *xfer,
		      fi_addr_t source, size_t min_multi_recv);

/* These are in cancel.c. They cancel a posted receive with this context, if any; or every one. */
void weft_receive_cancel(struct weft_rx *rx, struct weft_ep *ep, void *context);
void weft_receive_cancel_space(struct weft_rx *rx, struct weft_ep *ep, unsigned space);
void weft_receive_cancel_all(struct weft_rx *rx, struct weft_ep *ep);

/* Call after posting one while the rx context is `tracking`. */
void weft_receive_track(struct weft_rx *rx, struct weft_receive *receive);

/* Takes a posted receive out of the matcher. */
void weft_receive_unpost(struct weft_rx *rx, struct weft_receive *receive);

/* Takes the receive that this message is for, or returns NULL. */
struct weft_receive *weft_receive_take(struct weft_rx *rx, const struct weft_message *message);

/* Gives a message, with its body, to a receive that has been taken. */
void weft_receive_deliver(struct weft_rx *rx, struct weft_receive *receive,
			  const struct weft_message *message, const void *body);

/* Reports and frees a receive that was taken, and filled unless `err`. `status` may be NULL. */
void weft_receive_finish(struct weft_rx *rx, struct weft_receive *receive,
			 const struct weft_message *message, int err,
			 const struct weft_status *status);

/* Posts a filled-in receive that is not FI_MULTI_RECV, or gives it a waiting message. */
void weft_receive_post(struct weft_rx *rx, struct weft_match *match, struct weft_receive *receive);

/* The entry for a message that is shown to a receive with this context and these flags. */
WEFT_INLINE struct fi_cq_tagged_entry weft_receive_entry(const struct weft_message *message,
							 void *context, uint64_t flags)
{
	bool has_data = message->flags & WEFT_PACKET_HAS_DATA;

	return (struct fi_cq_tagged_entry){
		.op_context = context,
		.flags = (flags & WEFT_KIND_FLAGS) | (has_data ? FI_REMOTE_CQ_DATA : 0),
		.len = message->len,
		.data = message->data,
		.tag = message->tag,
	};
}

/* The `room` of one that is not tracked. */
static inline ssize_t weft_receive_room(const struct weft_receive *receive)
{
	bool simple = receive->buffers.count == 1 && !(receive->flags & (FI_MULTI_RECV | WEFT_GPU));

	return simple ? (ssize_t)receive->buffers.len : -1;
}

static inline struct weft_receive *weft_receive_of(struct weft_posted *posted)
{
	return weft_container(posted, struct weft_receive, posted);
}

/* The space in which an operation's messages match, as packet flags. */
static inline unsigned weft_space_of(uint64_t flags)
{
	if (flags & FI_COLLECTIVE)
		return WEFT_PACKET_COLLECTIVE;
	return flags & FI_TAGGED ? WEFT_PACKET_TAGGED : 0;
}

/* All the packet flags that a message takes from its operation. */
static inline uint8_t weft_packet_flags_of(uint64_t flags)
{
	return (uint8_t)(weft_space_of(flags) |
			 (flags & FI_REMOTE_CQ_DATA ? WEFT_PACKET_HAS_DATA : 0));
}

#endif
