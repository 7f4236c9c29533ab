/* Pairs receives with messages: plain ones, multi-receive buffers, peeks, claims and cancels. */
#include "proto/receive.h"
#include "base/log.h"
#include "proto/framed.h"
#include "proto/rendezvous.h"

static struct fi_cq_tagged_entry describe(const struct weft_message *message, void *context,
					  uint64_t flags)
{
	bool has_data = message->flags & WEFT_PACKET_HAS_DATA;

	return (struct fi_cq_tagged_entry){
		.op_context = context,
		.flags = (flags & WEFT_KIND_FLAGS) | (has_data ? FI_REMOTE_CQ_DATA : 0),
		.len = message->len,
		.data = message->data,
		.tag = message->waiting.tag,
	};
}

/* Returns whether this was the last part of a buffer that takes no more. */
static bool end_part(struct weft_inbox *inbox, struct weft_receive *whole)
{
	if (--whole->parts || !whole->retired)
		return false;
	weft_pool_put(&inbox->receives, whole);
	return true;
}

/* Who reports a shared context's receive that a closing endpoint had taken: another, if any. */
static struct weft_ep *heir(struct weft_inbox *inbox, struct weft_ep *closing)
{
	weft_list_each (&inbox->members, struct weft_framed, member, framed)
		if (!framed->ep.closing)
			return &framed->ep;
	return closing;
}

void weft_receive_finish(struct weft_inbox *inbox, struct weft_receive *receive,
			 const struct weft_message *message, int err, const struct ibv_wc *wc)
{
	uint64_t flags = receive->flags & ~WEFT_PART;
	struct weft_cq_error error = { .entry = describe(message, receive->context, flags) };
	struct weft_ep *ep = message->origin->ep;
	size_t room = receive->buffers.len;

	if (receive->flags & WEFT_PART) {
		error.entry.buf = receive->buffers.iov[0].iov_base;
		if (end_part(inbox, receive->whole)) {
			error.entry.flags |= FI_MULTI_RECV;
			flags |= FI_COMPLETION;
		}
	}
	weft_pool_put(&inbox->receives, receive);
	if (unlikely(ep->closing)) {
		ep = heir(inbox, ep);
		err = -FI_ECANCELED;
	}

	if (!err)
		weft_traffic_add(&ep->stats.received, weft_min(message->len, room));
	if (!err && message->len <= room) {
		weft_report_received(ep, error.entry, flags, message->origin->addr);
		return;
	}
	error.err = err ? err : -FI_ETRUNC;
	error.entry.len = err ? 0 : room;
	error.entry.flags |= flags & WEFT_HOOKED;
	error.overflow = err ? 0 : message->len - room;
	error.status = wc ? (int)wc->status : 0;
	error.vendor_err = wc ? wc->vendor_err : 0;
	weft_report_error(ep, &error);
}

void weft_receive_deliver(struct weft_inbox *inbox, struct weft_receive *receive,
			  const struct weft_message *message, const void *body)
{
	if (message->offered) {
		weft_rendezvous_fetch(inbox, receive, message, body);
		return;
	}
	weft_buffers_scatter(&receive->buffers, 0, body, message->len);
	weft_receive_finish(inbox, receive, message, 0, NULL);
}

static void retire(struct weft_match *match, struct weft_receive *whole)
{
	weft_match_unpost(match, &whole->wanted);
	whole->retired = true;
}

/* Gives a buffer back with no message, unless its last part is still to do that. */
static void release(struct weft_inbox *inbox, struct weft_match *match, struct weft_receive *whole,
		    struct weft_ep *ep)
{
	retire(match, whole);
	if (whole->parts)
		return;
	if (ep->rx_allowed)
		weft_cq_write(ep->rx_cq,
			      (struct fi_cq_tagged_entry){ .op_context = whole->context,
							   .flags = FI_MULTI_RECV },
			      FI_ADDR_NOTAVAIL);
	weft_pool_put(&inbox->receives, whole);
}

/* Cuts a part from a posted multi-receive buffer; or releases the buffer and returns NULL. */
static struct weft_receive *cut(struct weft_inbox *inbox, struct weft_match *match,
				struct weft_receive *whole, const struct weft_message *message)
{
	size_t left = whole->buffers.len - whole->used, len = weft_min(left, message->len);
	char *start = whole->buffers.iov[0].iov_base;
	struct weft_receive *part = NULL;

	/* Only a message too long for the whole buffer is truncated; others try the next one. */
	if (message->len <= left || !whole->used)
		part = weft_pool_get(&inbox->receives);
	if (!part) {
		release(inbox, match, whole, message->origin->ep);
		return NULL;
	}
	part->context = whole->context;
	part->flags = (whole->flags & ~FI_MULTI_RECV) | WEFT_PART;
	part->whole = whole;
	weft_buffers_one(&part->buffers, start ? start + whole->used : NULL, len,
			 whole->buffers.desc[0]);
	whole->used += len;
	whole->parts++;
	if (left - len < weft_max(whole->least, 1))
		retire(match, whole);
	return part;
}

struct weft_receive *weft_receive_take(struct weft_inbox *inbox, const struct weft_message *message)
{
	struct weft_match *match = weft_message_match(inbox, message);
	struct weft_receive *receive = NULL;

	/* Receives on a shared context outlive an endpoint, which could no longer report them. */
	if (message->origin->ep->closing)
		return NULL;
	weft_inbox_refresh(inbox);
	while (!receive) {
		struct weft_wanted *wanted =
			weft_match_find_wanted(match, message->waiting.tag, message->origin->addr);

		if (!wanted)
			return NULL;
		receive = weft_receive_of(wanted);
		if (receive->flags & FI_MULTI_RECV)
			receive = cut(inbox, match, receive, message);
		else
			weft_match_unpost(match, wanted);
	}
	return receive;
}

static struct weft_message *find_waiting(struct weft_inbox *inbox, struct weft_match *match,
					 const struct weft_wanted *wanted)
{
	struct weft_waiting *waiting;

	weft_inbox_refresh(inbox);
	waiting = weft_match_find_waiting(match, wanted->tag, wanted->ignore, wanted->source);
	return waiting ? weft_container(waiting, struct weft_message, waiting) : NULL;
}

static void consume(struct weft_inbox *inbox, struct weft_receive *receive,
		    struct weft_message *kept)
{
	weft_receive_deliver(inbox, receive, kept, weft_message_body(kept));
	weft_message_free(inbox, kept);
}

bool weft_receive_from_waiting(struct weft_inbox *inbox, struct weft_match *match,
			       struct weft_receive *receive)
{
	struct weft_message *kept = find_waiting(inbox, match, &receive->wanted);

	if (!kept)
		return false;
	weft_match_unqueue(match, &kept->waiting);
	consume(inbox, receive, kept);
	return true;
}

static void post_multi(struct weft_inbox *inbox, struct weft_match *match,
		       struct weft_receive *whole, size_t least)
{
	struct weft_message *kept;

	whole->room = -1;
	whole->used = whole->parts = 0;
	whole->least = least;
	whole->retired = false;
	weft_match_post(match, &whole->wanted);
	for (bool open = true; open && (kept = find_waiting(inbox, match, &whole->wanted));) {
		struct weft_receive *part = cut(inbox, match, whole, kept);

		if (!part)
			return;
		open = !whole->retired;
		weft_match_unqueue(match, &kept->waiting);
		consume(inbox, part, kept);
	}
}

/* Tells the application of a message that it hasn't received, and drops it with FI_DISCARD. */
static void show(struct weft_inbox *inbox, struct weft_message *kept, const struct weft_xfer *xfer)
{
	struct weft_ep *ep = kept->origin->ep;

	if (ep->rx_allowed)
		weft_cq_write(ep->rx_cq, describe(kept, xfer->context, xfer->flags),
			      kept->origin->addr);
	if (xfer->flags & FI_DISCARD) {
		if (kept->offered)
			weft_rendezvous_decline(kept);
		weft_message_free(inbox, kept);
	}
}

static void peek(struct weft_inbox *inbox, struct weft_ep *ep, const struct weft_xfer *xfer,
		 fi_addr_t source)
{
	struct weft_wanted wanted = { .tag = xfer->tag, .ignore = xfer->ignore, .source = source };
	struct weft_match *match = &inbox->match[weft_space_of(xfer->flags)];
	struct weft_message *kept;

	weft_engine_poll(inbox->engine);
	kept = find_waiting(inbox, match, &wanted);
	if (!kept) {
		struct weft_cq_error error = { .entry = { .op_context = xfer->context,
							  .flags = xfer->flags & WEFT_KIND_FLAGS,
							  .tag = xfer->tag },
					       .err = -FI_ENOMSG };

		/* An answer, not a failure: it counts nowhere. */
		if (ep->rx_allowed)
			weft_cq_write_error(ep->rx_cq, &error);
		return;
	}
	if (xfer->flags & (FI_CLAIM | FI_DISCARD))
		weft_match_unqueue(match, &kept->waiting);
	if ((xfer->flags & (FI_CLAIM | FI_DISCARD)) == FI_CLAIM) {
		kept->claim = xfer->context;
		weft_list_append(&inbox->claimed, &kept->waiting.link);
	}
	show(inbox, kept, xfer);
}

static struct weft_receive *make(struct weft_inbox *inbox, struct weft_ep *ep,
				 const struct weft_xfer *xfer, fi_addr_t source)
{
	struct weft_receive *receive = weft_pool_get(&inbox->receives);
	const struct weft_buffers *buffers = &xfer->local;

	if (!receive)
		return NULL;
	receive->wanted.tag = xfer->tag;
	receive->wanted.ignore = xfer->ignore;
	receive->wanted.source = source;
	receive->context = xfer->context;
	receive->flags = xfer->flags & ~WEFT_PART;
	receive->buffers = *buffers;
	receive->room = buffers->count == 1 ? (ssize_t)buffers->len : -1;
	receive->ep = ep;
	return receive;
}

static struct weft_message *find_claimed(struct weft_inbox *inbox, const void *context)
{
	weft_list_each (&inbox->claimed, struct weft_message, waiting.link, kept)
		if (kept->claim == context)
			return kept;
	return NULL;
}

static int take_claimed(struct weft_inbox *inbox, struct weft_ep *ep, const struct weft_xfer *xfer)
{
	struct weft_message *kept = find_claimed(inbox, xfer->context);
	struct weft_receive *receive = NULL;

	if (!kept) {
		weft_warn("no message was claimed with context %p; pass the one that was given to "
			  "FI_PEEK | FI_CLAIM",
			  xfer->context);
		return -FI_EINVAL;
	}
	if (!(xfer->flags & FI_DISCARD)) {
		receive = make(inbox, ep, xfer, FI_ADDR_UNSPEC);
		if (!receive)
			return -FI_ENOMEM;
	}
	weft_list_unlink(&kept->waiting.link);
	weft_inbox_refresh(inbox);
	if (receive)
		consume(inbox, receive, kept);
	else
		show(inbox, kept, xfer);
	return 0;
}

int weft_receive_call(struct weft_inbox *inbox, struct weft_ep *ep, const struct weft_xfer *xfer,
		      fi_addr_t source, size_t min_multi_recv)
{
	struct weft_match *match = &inbox->match[weft_space_of(xfer->flags)];
	struct weft_receive *receive;

	if (xfer->flags & FI_PEEK) {
		peek(inbox, ep, xfer, source);
		return 0;
	}
	if (xfer->flags & FI_CLAIM)
		return take_claimed(inbox, ep, xfer);
	receive = make(inbox, ep, xfer, source);
	if (!receive)
		return -FI_ENOMEM;
	if (xfer->flags & FI_MULTI_RECV)
		post_multi(inbox, match, receive, min_multi_recv);
	else
		weft_receive_post(inbox, match, receive);
	return 0;
}

static bool has_context(const struct weft_wanted *wanted, void *context)
{
	return weft_receive_of((struct weft_wanted *)wanted)->context == context;
}

static bool is_hooked_by(const struct weft_wanted *wanted, void *ep)
{
	return weft_receive_of((struct weft_wanted *)wanted)->ep == ep;
}

static void cancel(struct weft_inbox *inbox, struct weft_match *match, struct weft_ep *ep,
		   struct weft_receive *receive)
{
	/* While parts of a buffer are being filled, it is the last of them that releases it. */
	bool in_use = (receive->flags & FI_MULTI_RECV) && receive->parts;
	struct weft_cq_error error = {
		.entry = { .op_context = receive->context,
			   .flags = receive->flags & ~(in_use ? FI_MULTI_RECV : 0),
			   .tag = receive->wanted.tag },
		.err = -FI_ECANCELED,
	};

	retire(match, receive);
	if (!in_use)
		weft_pool_put(&inbox->receives, receive);
	weft_report_error(ep, &error);
}

int weft_receive_cancel(struct weft_inbox *inbox, struct weft_ep *ep, void *context)
{
	for (size_t i = 0; i < WEFT_SPACES; i++) {
		struct weft_wanted *wanted =
			weft_match_search(&inbox->match[i], has_context, context);

		if (wanted) {
			cancel(inbox, &inbox->match[i], ep, weft_receive_of(wanted));
			return 0;
		}
	}
	return -FI_ENOENT;
}

static bool any(const struct weft_wanted *wanted, void *unused)
{
	return true;
}

static void cancel_each(struct weft_inbox *inbox, struct weft_match *match, struct weft_ep *ep,
			bool (*test)(const struct weft_wanted *wanted, void *ep))
{
	struct weft_wanted *wanted;

	while ((wanted = weft_match_search(match, test, ep)))
		cancel(inbox, match, ep, weft_receive_of(wanted));
}

void weft_receive_cancel_all(struct weft_inbox *inbox, struct weft_ep *ep)
{
	for (size_t i = 0; i < WEFT_SPACES; i++)
		cancel_each(inbox, &inbox->match[i], ep, any);
}

void weft_receive_cancel_hooked(struct weft_inbox *inbox, struct weft_ep *ep)
{
	cancel_each(inbox, &inbox->match[WEFT_PACKET_COLLECTIVE], ep, is_hooked_by);
}
