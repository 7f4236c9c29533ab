/* How operations end: CQ entries, counts and hooks. Under the lock; silent once closing. */
#ifndef WEFT_API_COMPLETION_REPORT_H
#define WEFT_API_COMPLETION_REPORT_H

#include "api/ep/ep.h"

/* Calls the hook, or counts on the counter that the operation's kind is bound to. */
void weft_report_count(struct weft_ep *ep, void *context, uint64_t flags, int err);

/* An operation failed. error->entry.flags are its own, unmasked; they choose the CQ. */
void weft_report_error(struct weft_ep *ep, const struct weft_cq_error *error);

/* The same for an operation with nothing to tell but why. `wc` may be NULL. */
void weft_report_failure(struct weft_ep *ep, void *context, uint64_t flags, int err,
			 const struct ibv_wc *wc);

/* A slot's `done` for a transmit whose slot holds its context and flags, and is owned by its ep. */
weft_done weft_report_slot;

/* For the send queues of such slots: writes the entries of like transmits in one go. */
weft_reap weft_report_reap;

/* The cases of the two below in which there is a counter or a hook. */
void weft_report_sent_counted(struct weft_ep *ep, void *context, uint64_t flags);
void weft_report_received_counted(struct weft_ep *ep, const struct fi_cq_tagged_entry *entry,
				  uint64_t flags, fi_addr_t source);

WEFT_INLINE void weft_report_write_sent(struct weft_ep *ep, void *context, uint64_t flags)
{
	if (likely(flags & ep->tx_allowed))
		weft_cq_write(ep->tx_cq,
			      (struct fi_cq_tagged_entry){ .op_context = context,
							   .flags = flags & WEFT_KIND_FLAGS },
			      FI_ADDR_NOTAVAIL);
}

WEFT_INLINE void weft_report_write_received(struct weft_ep *ep, struct fi_cq_tagged_entry entry,
					    uint64_t flags, fi_addr_t source)
{
	if (likely((flags | ep->rx_always) & ep->rx_allowed))
		weft_cq_write(ep->rx_cq, entry, source);
}

/* A transmit succeeded. */
WEFT_INLINE void weft_report_sent(struct weft_ep *ep, void *context, uint64_t flags)
{
	if (unlikely(flags & ep->counted))
		weft_report_sent_counted(ep, context, flags);
	else
		weft_report_write_sent(ep, context, flags);
}

/*
 * A receive or a peer's write succeeded. entry.flags are as they will be shown; `flags` are the
 * operation's own, with its kind.
 */
WEFT_INLINE void weft_report_received(struct weft_ep *ep, struct fi_cq_tagged_entry entry,
				      uint64_t flags, fi_addr_t source)
{
	if (unlikely(flags & ep->counted)) {
		struct fi_cq_tagged_entry copy = entry;

		weft_report_received_counted(ep, &copy, flags, source);
	} else {
		weft_report_write_received(ep, entry, flags, source);
	}
}

/* With FI_SOURCE_ERR: it succeeded, and its entry is an error that carries the sender's name. */
void weft_report_stranger(struct weft_ep *ep, const struct fi_cq_tagged_entry *entry,
			  uint64_t flags, const union weft_addr *name);

/* As weft_report_received, on an endpoint that knows who sent it. */
WEFT_INLINE void weft_report_received_from(struct weft_ep *ep, struct fi_cq_tagged_entry entry,
					   uint64_t flags, const struct weft_source *source,
					   const union weft_addr *name)
{
	if (unlikely(ep->caps & FI_SOURCE_ERR) && source->index == FI_ADDR_NOTAVAIL && ep->av) {
		struct fi_cq_tagged_entry copy = entry;

		weft_report_stranger(ep, &copy, flags, name);
	} else {
		weft_report_received(ep, entry, flags, source->id);
	}
}

static inline void *weft_report_context(struct weft_slot *slot)
{
	return slot->context;
}

WEFT_INLINE void weft_report_store(char *to, void *context, uint64_t flags)
{
	*(struct fi_cq_tagged_entry *)(void *)to =
		(struct fi_cq_tagged_entry){ .op_context = context,
					     .flags = flags & WEFT_KIND_FLAGS };
}

/* Ends the unsignalled transmits before `last`, as long as they are like it and there is room. */
WEFT_INLINE void weft_report_chain(struct weft_cq *cq, const struct weft_slot *last,
				   void *(*finish)(struct weft_slot *slot))
{
	size_t count = 0, room = cq->fast, stride = cq->stride;
	struct weft_slot *slot = last->sendq->tail;
	weft_done *done = last->done;
	uint64_t flags = last->flags;
	char *to = cq->write;

	for (; slot != last && count < room && slot->done == done && slot->flags == flags;
	     count++) {
		weft_report_store(to, finish(slot), flags);
		to += stride;
		slot = slot->next;
	}
	weft_cq_wrote(cq, to, count);
	weft_sendq_retire_run(last->sendq, slot, count);
}

/*
 * The body of a `reap` for transmits that end through `done`. On success that must do no more than
 * `finish`, which returns the application's context, and then weft_report_sent.
 */
WEFT_INLINE const struct ibv_wc *weft_report_run(const struct ibv_wc *wc, const struct ibv_wc *end,
						 weft_done *done,
						 void *(*finish)(struct weft_slot *slot))
{
	struct weft_slot *slot = weft_slot_of(wc);
	struct weft_sendq *sendq = slot->sendq;
	struct weft_ep *ep = slot->owner;
	struct weft_cq *cq = ep->tx_cq;
	uint64_t flags = slot->flags;
	const struct ibv_wc *first = wc;
	size_t stride;
	char *to;

	if (slot->done != done || (flags & ep->counted) || !(flags & ep->tx_allowed) || !cq->fast)
		return weft_reap_one(wc, end);
	if (slot != sendq->tail)
		weft_report_chain(cq, slot, finish);
	if (slot != sendq->tail || !weft_cq_is_fast(cq, (size_t)(end - wc)))
		return weft_reap_one(wc, end);
	to = cq->write;
	stride = cq->stride;
	do {
		weft_report_store(to, finish(slot), flags);
		to += stride;
		slot = slot->next;
	} while (++wc != end && weft_slot_of(wc) == slot && !wc->status && slot->done == done &&
		 slot->flags == flags);
	weft_cq_wrote(cq, to, (size_t)(wc - first));
	weft_sendq_retire_run(sendq, slot, (size_t)(wc - first));
	return wc;
}

/* Adds WEFT_SILENT to the flags of a transmit whose success nobody will hear of. */
static inline uint64_t weft_report_silence(const struct weft_ep *ep, uint64_t flags)
{
	return flags & (FI_COMPLETION | ep->counted) ? flags : flags | WEFT_SILENT;
}

#endif
