/* The fast path of a receive into one buffer, which is the same on every transport. */
#include "api/ep/fast.h"
#include "proto/framed.h"
#include "proto/receive.h"

static inline struct weft_framed *framed_of(struct fid_ep *fid)
{
	return weft_framed_of(weft_handle_of(fid)->ep);
}

WEFT_NOINLINE static ssize_t post_slowly(bool biased, struct weft_framed *framed,
					 struct weft_match *match, struct weft_receive *receive)
{
	weft_receive_post(framed->rx, match, receive);
	weft_lock_quit(framed->ep.lock, biased);
	return 0;
}

/* One call. All of it lives in registers, or is constant. */
struct call {
	bool biased;
	struct fid_ep *fid;
	struct weft_framed *framed;
	struct weft_rx *rx;
	void *buf;
	size_t len;
	void *desc;
	fi_addr_t addr;
	uint64_t tag, ignore;
	void *context;
	uint64_t kind;
};

WEFT_INLINE struct weft_match *match_of(const struct call *call)
{
	return &call->rx->match[weft_space_of(call->kind)];
}

WEFT_INLINE uint64_t flags_of(const struct call *call)
{
	return (weft_handle_of(call->fid)->rx_flags & FI_COMPLETION) | call->kind | FI_RECV;
}

/* Posts it, and quits the lock. The pool must have a free receive. */
WEFT_INLINE ssize_t post(const struct call *call)
{
	struct weft_framed *framed = call->framed;
	struct weft_match *match = match_of(call);
	struct weft_receive *receive = weft_pool_take(&call->rx->receives);

	weft_buffers_one(&receive->buffers, call->buf, call->len, call->desc);
	receive->room = (ssize_t)call->len;
	receive->flags = flags_of(call);
	receive->context = call->context;
	receive->posted.tag = call->tag;
	receive->posted.ignore = call->ignore;
	receive->posted.source = call->addr | framed->any_source;
	if (unlikely(!weft_match_try_post(match, &receive->posted)))
		return post_slowly(call->biased, framed, match, receive);
	weft_lock_quit(framed->ep.lock, call->biased);
	return 0;
}

/* The oldest waiting message, if it is for this receive and needs only a copy. */
WEFT_INLINE struct weft_unexpected *find_oldest(const struct call *call)
{
	struct weft_framed *framed = call->framed;
	struct weft_unexpected *unexpected;
	struct weft_queued *queued;

	if (unlikely(!weft_origin_is_fresh(call->rx)))
		return NULL;
	queued = weft_match_oldest(match_of(call), call->tag, call->ignore,
				   call->addr | framed->any_source);
	if (!queued)
		return NULL;
	unexpected = weft_container(queued, struct weft_unexpected, queued);
	return likely(!unexpected->message.offered && unexpected->message.len <= call->len &&
		      !unexpected->message.origin->ep->closing) ?
		       unexpected :
		       NULL;
}

/* With the lock held, while messages are waiting. Most programs take them in their order. */
WEFT_INLINE ssize_t take_or_post(const struct call *call)
{
	struct weft_unexpected *unexpected = find_oldest(call);
	struct weft_framed *framed = call->framed;
	const struct weft_message *message;
	struct weft_origin *origin;

	if (!unexpected)
		return post(call);
	message = &unexpected->message;
	origin = message->origin;
	weft_match_unqueue(match_of(call), &unexpected->queued);
	weft_copy_short(call->buf, weft_unexpected_body(unexpected), message->len);
	weft_traffic_add(&origin->ep->stats.received, message->len);
	weft_report_received_from(origin->ep,
				  weft_receive_entry(message, call->context, call->kind | FI_RECV),
				  flags_of(call), &origin->source, &origin->name);
	weft_unexpected_free_loose(call->rx, unexpected);
	weft_lock_quit(framed->ep.lock, call->biased);
	return 0;
}

/* Returns false, with the lock not held, if the general path must take it. */
WEFT_INLINE bool begin(const struct call *call)
{
	struct weft_framed *framed = call->framed;

	if (likely(weft_lock_try(framed->ep.lock, call->biased) && call->rx->receives.free &&
		   call->buf && call->len))
		return true;
	weft_lock_quit(framed->ep.lock, call->biased);
	return false;
}

WEFT_INLINE bool may_take(const struct call *call)
{
	const struct weft_match *match = match_of(call);

	return unlikely(match->queued) &&
	       weft_match_oldest(match, call->tag, call->ignore, FI_ADDR_UNSPEC);
}

#define MSG_CALL \
	{ \
		biased, fid, framed_of(fid), framed_of(fid)->rx, buf, len, desc, addr, 0, 0, \
			context, FI_MSG \
	}
#define TAGGED_CALL \
	{ \
		biased, fid, framed_of(fid), framed_of(fid)->rx, buf, len, desc, addr, tag, \
			ignore, context, FI_TAGGED \
	}

WEFT_FAST_PATH(msg_take, (fid, buf, len, desc, addr, context), struct fid_ep *fid, void *buf,
	       size_t len, void *desc, fi_addr_t addr, void *context)
{
	return take_or_post(&(struct call)MSG_CALL);
}

WEFT_FAST_PATH(msg_recv, (fid, buf, len, desc, addr, context), struct fid_ep *fid, void *buf,
	       size_t len, void *desc, fi_addr_t addr, void *context)
{
	struct call call = MSG_CALL;

	if (!begin(&call))
		return weft_calls_msg.recv(fid, buf, len, desc, addr, context);
	if (may_take(&call))
		return (biased ? msg_take_biased : msg_take_locked)(fid, buf, len, desc, addr,
								    context);
	return post(&call);
}

WEFT_FAST_PATH(tagged_take, (fid, buf, len, desc, addr, tag, ignore, context), struct fid_ep *fid,
	       void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t tag, uint64_t ignore,
	       void *context)
{
	return take_or_post(&(struct call)TAGGED_CALL);
}

WEFT_FAST_PATH(tagged_recv, (fid, buf, len, desc, addr, tag, ignore, context), struct fid_ep *fid,
	       void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t tag, uint64_t ignore,
	       void *context)
{
	struct call call = TAGGED_CALL;

	if (!begin(&call))
		return weft_calls_tagged.recv(fid, buf, len, desc, addr, tag, ignore, context);
	if (may_take(&call))
		return (biased ? tagged_take_biased : tagged_take_locked)(fid, buf, len, desc, addr,
									  tag, ignore, context);
	return post(&call);
}

void weft_framed_tune_receives(struct weft_handle *handle)
{
	struct weft_framed *framed = weft_framed_of(handle->ep);

	if ((handle->ep->unable & FI_RECV) || (framed->context_bits && !framed->any_source))
		return;
	handle->tagged.recv = WEFT_FAST_PATH_FOR(handle, tagged_recv);
	if (!(handle->rx_flags & FI_MULTI_RECV))
		handle->msg.recv = WEFT_FAST_PATH_FOR(handle, msg_recv);
}
