/* How operations end: CQ entries, counts and hooks. */
#include "api/completion/report.h"
#include "base/log.h"

#define TARGET_FLAGS (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE)

/* For flags of which one kind is counted. */
static struct weft_cntr *counter_of(const struct weft_ep *ep, uint64_t flags)
{
	return ep->counters[__builtin_ctzll(flags & ep->counted) - __builtin_ctzll(FI_READ)];
}

WEFT_INLINE void count_one(struct weft_ep *ep, void *context, uint64_t flags, int err)
{
	struct weft_hook *hook = context;

	if (flags & WEFT_HOOKED)
		hook->done(hook, err);
	else if (unlikely(!(flags & ep->counted) || ep->closing))
		return;
	else if (err)
		weft_cntr_fail(counter_of(ep, flags));
	else
		weft_cntr_add(counter_of(ep, flags), 1);
}

void weft_report_count(struct weft_ep *ep, void *context, uint64_t flags, int err)
{
	count_one(ep, context, flags, err);
}

void weft_report_sent_counted(struct weft_ep *ep, void *context, uint64_t flags)
{
	weft_report_write_sent(ep, context, flags);
	count_one(ep, context, flags, 0);
}

void weft_report_received_counted(struct weft_ep *ep, const struct fi_cq_tagged_entry *entry,
				  uint64_t flags, fi_addr_t source)
{
	weft_report_count(ep, entry->op_context, flags, 0);
	if (!(flags & WEFT_HOOKED))
		weft_report_write_received(ep, *entry, flags, source);
}

void weft_report_stranger(struct weft_ep *ep, const struct fi_cq_tagged_entry *entry,
			  uint64_t flags, const union weft_addr *name)
{
	struct weft_cq_error error = { *entry, .err = -FI_EADDRNOTAVAIL, .detail = name,
				       .detail_len = weft_addr_len(name) };

	if (flags & ep->counted)
		weft_report_count(ep, entry->op_context, flags, 0);
	if (!(flags & WEFT_HOOKED) && ((flags | ep->rx_always) & ep->rx_allowed))
		weft_cq_write_error(ep->rx_cq, &error);
}

static void write_error(struct weft_ep *ep, const struct weft_cq_error *error)
{
	bool target = error->entry.flags & TARGET_FLAGS;
	struct weft_cq *cq = target ? ep->rx_cq : ep->tx_cq;
	struct weft_cq_error shown = *error;

	ep->stats.errors++;
	shown.entry.flags &= WEFT_KIND_FLAGS | (target ? FI_MULTI_RECV | FI_REMOTE_CQ_DATA : 0);
	if (cq)
		weft_cq_write_error(cq, &shown);
	else
		weft_info("an operation failed, with no CQ to tell: %s", fi_strerror(-error->err));
}

void weft_report_error(struct weft_ep *ep, const struct weft_cq_error *error)
{
	/* The entry comes first, so that whoever sees the count finds it. */
	if (!(error->entry.flags & WEFT_HOOKED) && !ep->closing)
		write_error(ep, error);
	weft_report_count(ep, error->entry.op_context, error->entry.flags, error->err);
}

void weft_report_failure(struct weft_ep *ep, void *context, uint64_t flags, int err,
			 const struct weft_status *status)
{
	struct weft_cq_error error = {
		.entry = { .op_context = context, .flags = flags & ~FI_REMOTE_CQ_DATA },
		.err = err,
		.status = status ? status->code : 0,
		.vendor_err = status ? status->vendor_err : 0,
	};

	weft_report_error(ep, &error);
}

void weft_report_slot(struct weft_slot *slot, const struct weft_status *status, int err)
{
	if (unlikely(err))
		weft_report_failure(slot->owner, slot->context, slot->flags, err, status);
	else
		weft_report_sent(slot->owner, slot->context, slot->flags);
}

/* Ends up to `most` of the oldest slots, as long as they are like the first. Returns how many. */
WEFT_INLINE size_t report_run(struct weft_channel *channel, struct weft_cq *cq, size_t most)
{
	struct weft_slot *slot = channel->tail;
	uint64_t flags = slot->flags, shown = flags & WEFT_KIND_FLAGS;
	size_t left = most, stride = cq->stride;
	char *to = cq->write;

	do {
		*(struct fi_cq_tagged_entry *)(void *)to =
			(struct fi_cq_tagged_entry){ .op_context = slot->context, .flags = shown };
		to += stride;
		slot = slot->next;
	} while (--left && slot->flags == flags && slot->done == weft_report_slot);
	weft_cq_wrote(cq, to, most - left);
	weft_channel_retire(channel, slot, most - left);
	return most - left;
}

WEFT_INLINE bool starts_run(const struct weft_slot *slot, const struct weft_ep *ep)
{
	return slot->done == weft_report_slot && !(slot->flags & ep->counted) &&
	       (slot->flags & ep->tx_allowed) && ep->tx_cq->fast;
}

/* The same for those that are only counted. */
WEFT_INLINE size_t count_run(struct weft_channel *channel, const struct weft_ep *ep, size_t most)
{
	struct weft_slot *slot = channel->tail;
	uint64_t flags = slot->flags;
	size_t left = most;

	do
		slot = slot->next;
	while (--left && slot->flags == flags && slot->done == weft_report_slot);
	weft_channel_retire(channel, slot, most - left);
	weft_cntr_add(counter_of(ep, flags), most - left);
	return most - left;
}

WEFT_INLINE bool is_only_counted(const struct weft_slot *slot, const struct weft_ep *ep)
{
	return slot->done == weft_report_slot && (slot->flags & ep->counted) &&
	       !(slot->flags & (WEFT_HOOKED | WEFT_SILENT | ep->tx_allowed)) && !ep->closing;
}

/* And for those that nobody awaits. */
WEFT_INLINE size_t skip_run(struct weft_channel *channel, size_t most)
{
	struct weft_slot *slot = channel->tail;
	size_t left = most;

	do
		slot = slot->next;
	while (--left && (slot->flags & WEFT_SILENT));
	weft_channel_retire(channel, slot, most - left);
	return most - left;
}

WEFT_NOINLINE static void report_mixed(struct weft_channel *channel, size_t count)
{
	const struct weft_ep *ep = channel->tail->owner;

	do {
		struct weft_slot *slot = channel->tail;

		if (slot->flags & WEFT_SILENT) {
			count -= skip_run(channel, count);
		} else if (starts_run(slot, ep)) {
			count -= report_run(channel, ep->tx_cq, weft_min(count, ep->tx_cq->fast));
		} else if (is_only_counted(slot, ep)) {
			count -= count_run(channel, ep, count);
		} else {
			count--;
			weft_channel_retire(channel, slot->next, 1);
			slot->done(slot, NULL, 0);
		}
	} while (count);
}

void weft_report_slots(struct weft_channel *channel, size_t count)
{
	const struct weft_ep *ep = channel->tail->owner;

	if (count && starts_run(channel->tail, ep) && weft_cq_is_fast(ep->tx_cq, count))
		count -= report_run(channel, ep->tx_cq, count);
	if (count)
		report_mixed(channel, count);
}
