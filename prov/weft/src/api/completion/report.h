/* How operations end: CQ entries, counts and hooks. Under the lock; silent once closing. */
#ifndef WEFT_API_COMPLETION_REPORT_H
#define WEFT_API_COMPLETION_REPORT_H

#include "api/ep/ep.h"

/* Calls the hook, or counts on the counter that the operation's kind is bound to. */
void weft_report_count(struct weft_ep *ep, void *context, uint64_t flags, int err);

/* An operation failed. error->entry.flags are its own, unmasked; they choose the CQ. */
void weft_report_error(struct weft_ep *ep, const struct weft_cq_error *error);

/* The same for an operation with nothing to tell but why. `status` may be NULL. */
void weft_report_failure(struct weft_ep *ep, void *context, uint64_t flags, int err,
			 const struct weft_status *status);

/* A slot's `done` for a transmit whose slot holds its context and flags, and is owned by its ep. */
weft_done weft_report_slot;

/* The `report` of channels with such slots: writes the entries of like transmits in one go. */
void weft_report_slots(struct weft_channel *channel, size_t count);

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

/* Adds WEFT_SILENT to the flags of a transmit whose success nobody will hear of. */
static inline uint64_t weft_report_silence(const struct weft_ep *ep, uint64_t flags)
{
	return flags & (FI_COMPLETION | ep->counted) ? flags : flags | WEFT_SILENT;
}

#endif
