/* Pairs receives with messages: plain ones, multi-receive buffers, peeks and claims. */
#include "proto/receive.h"
#include "base/log.h"
#include "proto/framed.h"
#include "proto/gpu/gpu.h"
#include "proto/rendezvous.h"

/* Returns whether this was the last part of a buffer that takes no more. */
static bool end_part(struct weft_rx *rx, struct weft_receive *whole)
{
	if (--whole->parts || !whole->retired)
		return false;
	weft_pool_put(&rx->receives, whole);
	return true;
}

/* Who reports a shared context's receive that a closing endpoint had taken: another, if any. */
static struct weft_ep *heir(struct weft_rx *rx, struct weft_ep *closing)
{
	weft_list_each (&rx->members, struct weft_framed, member, framed)
		if (!framed->ep.closing)
			return &framed->ep;
	return closing;
}

void weft_receive_finish(struct weft_rx *rx, struct weft_receive *receive,
			 const struct weft_message *message, int err,
			 const struct weft_status *status)
{
	uint64_t flags = receive->flags & ~WEFT_PART;
	struct weft_cq_error error = { .entry = weft_receive_entry(message, receive->context,
								   flags) };
	struct weft_ep *ep = message->origin->ep;
	size_t room = receive->buffers.len;

	if (unlikely(flags & WEFT_GPU) && !err)
		err = weft_gpu_finish_receive(receive, message);
	if (receive->flags & WEFT_PART) {
		error.entry.buf = receive->buffers.iov[0].iov_base;
		if (end_part(rx, receive->whole)) {
			error.entry.flags |= FI_MULTI_RECV;
			flags |= FI_COMPLETION;
		}
	}
	weft_pool_put(&rx->receives, receive);
	if (unlikely(ep->closing)) {
		ep = heir(rx, ep);
		err = -FI_ECANCELED;
	}

	if (!err)
		weft_traffic_add(&ep->stats.received, weft_min(message->len, room));
	if (!err && message->len <= room) {
		weft_report_received_from(ep, error.entry, flags, &message->origin->source,
					  &message->origin->name);
		return;
	}
	error.err = err ? err : -FI_ETRUNC;
	error.entry.len = err ? 0 : room;
	error.entry.flags |= flags & WEFT_HOOKED;
	error.overflow = err ? 0 : message->len - room;
	error.status = status ? status->code : 0;
	error.vendor_err = status ? status->vendor_err : 0;
	weft_report_error(ep, &error);
}

void weft_receive_deliver(struct weft_rx *rx, struct weft_receive *receive,
			  const struct weft_message *message, const void *body)
{
	if (message->offered) {
		weft_rendezvous_fetch(rx, receive, message, body);
		return;
	}
	weft_gpu_or_host_fill(receive, message->origin->ep, 0, body, message->len);
	weft_receive_finish(rx, receive, message, 0, NULL);
}

void weft_receive_unpost(struct weft_rx *rx, struct weft_receive *receive)
{
	weft_match_unpost(&rx->match[weft_space_of(receive->flags)], &receive->posted);
	if (unlikely(receive->flags & WEFT_TRACKED))
		weft_multimap_remove(&rx->tracked, &receive->by_context);
	receive->flags &= ~WEFT_TRACKED;
	receive->retired = true;
}

/* Gives a buffer back with no message, unless its last part is still to do that. */
static void release(struct weft_rx *rx, struct weft_receive *whole, struct weft_ep *ep)
{
	weft_receive_unpost(rx, whole);
	if (whole->parts)
		return;
	if (ep->rx_allowed)
		weft_cq_write(ep->rx_cq,
			      (struct fi_cq_tagged_entry){ .op_context = whole->context,
							   .flags = FI_MULTI_RECV },
			      FI_ADDR_NOTAVAIL);
	weft_pool_put(&rx->receives, whole);
}

/* Cuts a part from a posted multi-receive buffer; or releases the buffer and returns NULL. */
static struct weft_receive *cut(struct weft_rx *rx, struct weft_receive *whole,
				const struct weft_message *message)
{
	size_t left = whole->buffers.len - whole->used, len = weft_min(left, message->len);
	char *start = whole->buffers.iov[0].iov_base;
	struct weft_receive *part = NULL;

	/* Only a message too long for the whole buffer is truncated; others try the next one. */
	if (message->len <= left || !whole->used)
		part = weft_pool_get(&rx->receives);
	if (!part) {
		release(rx, whole, message->origin->ep);
		return NULL;
	}
	part->context = whole->context;
	part->flags = (whole->flags & ~FI_MULTI_RECV) | WEFT_PART;
	part->whole = whole;
	part->gpu_err = 0;
	weft_buffers_one(&part->buffers, start ? start + whole->used : NULL, len,
			 whole->buffers.desc[0]);
	whole->used += len;
	whole->parts++;
	if (left - len < weft_max(whole->least, 1))
		weft_receive_unpost(rx, whole);
	return part;
}

struct weft_receive *weft_receive_take(struct weft_rx *rx, const struct weft_message *message)
{
	struct weft_match *match = weft_message_match(rx, message);
	struct weft_receive *receive = NULL;

	/* Receives on a shared context outlive an endpoint, which could no longer report them. */
	if (message->origin->ep->closing)
		return NULL;
	weft_origin_refresh(rx);
	while (!receive) {
		struct weft_posted *posted =
			weft_match_find_posted(match, message->tag, message->origin->source.index);

		if (!posted)
			return NULL;
		receive = weft_receive_of(posted);
		if (receive->flags & FI_MULTI_RECV)
			receive = cut(rx, receive, message);
		else
			weft_receive_unpost(rx, receive);
	}
	return receive;
}

static struct weft_unexpected *find_queued(struct weft_rx *rx, struct weft_match *match,
					   const struct weft_posted *posted)
{
	struct weft_queued *queued;

	if (!match->queued)
		return NULL;
	weft_origin_refresh(rx);
	queued = weft_match_find_queued(match, posted->tag, posted->ignore, posted->source);
	return queued ? weft_container(queued, struct weft_unexpected, queued) : NULL;
}

static void consume(struct weft_rx *rx, struct weft_receive *receive,
		    struct weft_unexpected *unexpected)
{
	weft_receive_deliver(rx, receive, &unexpected->message, weft_unexpected_body(unexpected));
	weft_unexpected_free(rx, unexpected);
}

static void post(struct weft_rx *rx, struct weft_match *match, struct weft_receive *receive)
{
	weft_match_post(match, &receive->posted);
	if (unlikely(rx->tracking))
		weft_receive_track(rx, receive);
}

void weft_receive_post(struct weft_rx *rx, struct weft_match *match, struct weft_receive *receive)
{
	struct weft_unexpected *unexpected = find_queued(rx, match, &receive->posted);

	if (unexpected)
		consume(rx, receive, unexpected);
	else
		post(rx, match, receive);
}

static void post_multi(struct weft_rx *rx, struct weft_match *match, struct weft_receive *whole,
		       size_t least)
{
	struct weft_unexpected *unexpected;

	whole->used = whole->parts = 0;
	whole->least = least;
	whole->retired = false;
	post(rx, match, whole);
	for (bool open = true; open && (unexpected = find_queued(rx, match, &whole->posted));) {
		struct weft_receive *part = cut(rx, whole, &unexpected->message);

		if (!part)
			return;
		open = !whole->retired;
		consume(rx, part, unexpected);
	}
}

/* Tells the application of a message that it hasn't received, and drops it with FI_DISCARD. */
static void show(struct weft_rx *rx, struct weft_unexpected *unexpected,
		 const struct weft_xfer *xfer)
{
	const struct weft_message *message = &unexpected->message;
	const struct weft_origin *origin = message->origin;

	weft_report_received_from(origin->ep,
				  weft_receive_entry(message, xfer->context, xfer->flags),
				  FI_COMPLETION, &origin->source, &origin->name);
	if (xfer->flags & FI_DISCARD) {
		if (message->offered)
			weft_rendezvous_decline(message);
		weft_unexpected_free(rx, unexpected);
	}
}

static void peek(struct weft_rx *rx, struct weft_ep *ep, const struct weft_xfer *xfer,
		 fi_addr_t source)
{
	struct weft_posted posted = { .tag = xfer->tag, .ignore = xfer->ignore, .source = source };
	struct weft_match *match = &rx->match[weft_space_of(xfer->flags)];
	struct weft_unexpected *unexpected;

	weft_loop_poll(rx->loop);
	unexpected = find_queued(rx, match, &posted);
	if (!unexpected) {
		struct weft_cq_error error = { .entry = { .op_context = xfer->context,
							  .flags = xfer->flags & WEFT_KIND_FLAGS,
							  .tag = xfer->tag },
					       .err = -FI_ENOMSG };

		/* An answer, not a failure: it counts nowhere. */
		if (ep->rx_allowed)
			weft_cq_write_error(ep->rx_cq, &error);
		return;
	}
	if ((xfer->flags & (FI_CLAIM | FI_DISCARD)) == FI_CLAIM)
		weft_unexpected_claim(rx, unexpected, xfer->context);
	show(rx, unexpected, xfer);
}

static struct weft_receive *make(struct weft_rx *rx, const struct weft_xfer *xfer, fi_addr_t source)
{
	struct weft_receive *receive = weft_pool_get(&rx->receives);

	if (!receive)
		return NULL;
	receive->posted.tag = xfer->tag;
	receive->posted.ignore = xfer->ignore;
	receive->posted.source = source;
	receive->context = xfer->context;
	receive->flags = xfer->flags & ~(WEFT_PART | WEFT_TRACKED);
	receive->gpu_err = 0;
	receive->buffers = xfer->local;
	receive->room = weft_receive_room(receive);
	return receive;
}

static int take_claimed(struct weft_rx *rx, const struct weft_xfer *xfer)
{
	struct weft_unexpected *unexpected = weft_unexpected_claimed_by(rx, xfer->context);
	struct weft_receive *receive = NULL;

	if (!unexpected) {
		weft_warn("no message was claimed with context %p; pass the one that was given to "
			  "FI_PEEK | FI_CLAIM",
			  xfer->context);
		return -FI_EINVAL;
	}
	if (!(xfer->flags & FI_DISCARD)) {
		receive = make(rx, xfer, FI_ADDR_UNSPEC);
		if (!receive)
			return -FI_ENOMEM;
	}
	weft_origin_refresh(rx);
	if (receive)
		consume(rx, receive, unexpected);
	else
		show(rx, unexpected, xfer);
	return 0;
}

int weft_receive_call(struct weft_rx *rx, struct weft_ep *ep, const struct weft_xfer *xfer,
		      fi_addr_t source, size_t min_multi_recv)
{
	struct weft_match *match = &rx->match[weft_space_of(xfer->flags)];
	struct weft_receive *receive;

	if (xfer->flags & FI_PEEK) {
		peek(rx, ep, xfer, source);
		return 0;
	}
	if (xfer->flags & FI_CLAIM)
		return take_claimed(rx, xfer);
	receive = make(rx, xfer, source);
	if (!receive)
		return -FI_ENOMEM;
	if (xfer->flags & FI_MULTI_RECV)
		post_multi(rx, match, receive, min_multi_recv);
	else
		weft_receive_post(rx, match, receive);
	return 0;
}
