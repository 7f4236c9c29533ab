/* The sends of endpoint/fast/calls.h. */
#ifndef WEFT_ENDPOINT_FAST_SENDS_H
#define WEFT_ENDPOINT_FAST_SENDS_H

#include "endpoint/fast/call.h"

#define SEND_FLAGS (WEFT_SIMPLE_FLAGS | FI_REMOTE_CQ_DATA)

WEFT_INLINE bool begin_send(struct call *call, struct weft_tx *tx)
{
	const struct weft_transmit *send = &call->transmit;

	return likely(reach(call) && (likely(send->buf) || !send->len) &&
		      weft_may_send(call->conn, send, tx)) ||
	       decline(call);
}

WEFT_INLINE ssize_t finish_send(const struct call *call, struct weft_tx *tx)
{
	return finish(call, weft_send_now(call->conn, &call->transmit, tx));
}

WEFT_INLINE void take_send(struct call *call, bool brief, uint64_t kind)
{
	kind |= FI_SEND;
	call->transmit.flags = brief ? kind | FI_COMPLETION : default_flags(call->fid, kind);
	call->transmit.way = way_of(brief);
}

WEFT_INLINE void take_inject(struct call *call, bool brief, uint64_t kind)
{
	kind |= FI_SEND;
	call->transmit.flags =
		brief ? kind | WEFT_INJECTED | WEFT_SILENT : inject_flags(call->fid, kind);
	call->transmit.way = way_of(brief);
}

TWO_PATHS(msg_send, len <= WEFT_BRIEF, (fid, buf, len, desc, addr, context), struct fid_ep *fid,
	  const void *buf, size_t len, void *desc, fi_addr_t addr, void *context)
{
	struct call call = { biased, fid, addr,
			     .transmit = {
				     .buf = buf, .len = len, .desc = desc, .context = context } };
	struct weft_tx tx;

	take_send(&call, brief, FI_MSG);
	if (!begin_send(&call, &tx))
		return NEXT(call, msg)->send(fid, buf, len, desc, addr, context);
	return finish_send(&call, &tx);
}

TWO_PATHS(msg_inject, len <= WEFT_BRIEF, (fid, buf, len, addr), struct fid_ep *fid, const void *buf,
	  size_t len, fi_addr_t addr)
{
	struct call call = { biased, fid, addr, .transmit = { .buf = buf, .len = len } };
	struct weft_tx tx;

	take_inject(&call, brief, FI_MSG);
	if (!begin_send(&call, &tx))
		return NEXT(call, msg)->inject(fid, buf, len, addr);
	return finish_send(&call, &tx);
}

TWO_PATHS(tagged_send, len <= WEFT_BRIEF, (fid, buf, len, desc, addr, tag, context),
	  struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t tag,
	  void *context)
{
	struct call call = {
		biased, fid, addr,
		.transmit = { .buf = buf, .len = len, .desc = desc, .tag = tag, .context = context }
	};
	struct weft_tx tx;

	take_send(&call, brief, FI_TAGGED);
	if (!begin_send(&call, &tx))
		return NEXT(call, tagged)->send(fid, buf, len, desc, addr, tag, context);
	return finish_send(&call, &tx);
}

TWO_PATHS(tagged_senddata, len <= WEFT_BRIEF, (fid, buf, len, desc, data, addr, tag, context),
	  struct fid_ep *fid, const void *buf, size_t len, void *desc, uint64_t data,
	  fi_addr_t addr, uint64_t tag, void *context)
{
	struct call call = { biased, fid, addr,
			     .transmit = { .buf = buf,
					   .len = len,
					   .desc = desc,
					   .data = data,
					   .tag = tag,
					   .context = context } };
	struct weft_tx tx;

	take_send(&call, brief, FI_TAGGED | FI_REMOTE_CQ_DATA);
	if (!begin_send(&call, &tx))
		return NEXT(call, tagged)->senddata(fid, buf, len, desc, data, addr, tag, context);
	return finish_send(&call, &tx);
}

TWO_PATHS(tagged_inject, len <= WEFT_BRIEF, (fid, buf, len, addr, tag), struct fid_ep *fid,
	  const void *buf, size_t len, fi_addr_t addr, uint64_t tag)
{
	struct call call = { biased, fid, addr,
			     .transmit = { .buf = buf, .len = len, .tag = tag } };
	struct weft_tx tx;

	take_inject(&call, brief, FI_TAGGED);
	if (!begin_send(&call, &tx))
		return NEXT(call, tagged)->inject(fid, buf, len, addr, tag);
	return finish_send(&call, &tx);
}

TWO_PATHS(tagged_injectdata, len <= WEFT_BRIEF, (fid, buf, len, data, addr, tag),
	  struct fid_ep *fid, const void *buf, size_t len, uint64_t data, fi_addr_t addr,
	  uint64_t tag)
{
	struct call call = { biased, fid, addr,
			     .transmit = { .buf = buf, .len = len, .data = data, .tag = tag } };
	struct weft_tx tx;

	take_inject(&call, brief, FI_TAGGED | FI_REMOTE_CQ_DATA);
	if (!begin_send(&call, &tx))
		return NEXT(call, tagged)->injectdata(fid, buf, len, data, addr, tag);
	return finish_send(&call, &tx);
}

/* For either kind of `msg`. */
#define IS_SIMPLE(msg, flags, allowed) \
	likely((msg) && !((flags) & ~(allowed)) && (msg)->iov_count == 1 && (msg)->msg_iov)
#define IS_BRIEF(msg, flags) \
	(IS_SIMPLE(msg, flags, SEND_FLAGS & ~FI_DELIVERY_COMPLETE) && \
	 (msg)->msg_iov->iov_len <= WEFT_BRIEF)

TWO_PATHS(msg_sendmsg, IS_BRIEF(msg, flags), (fid, msg, flags), struct fid_ep *fid,
	  const struct fi_msg *msg, uint64_t flags)
{
	struct call call = { .biased = biased, .fid = fid };
	struct weft_tx tx;

	if (brief || IS_SIMPLE(msg, flags, SEND_FLAGS)) {
		take_msg(&call, msg->addr, msg->context, (flags & SEND_FLAGS) | FI_MSG | FI_SEND,
			 way_of(brief) | WEFT_TX_CHAINS);
		take_buffer(&call, msg->msg_iov, msg->desc);
		call.transmit.data = msg->data;
		if (begin_send(&call, &tx))
			return finish_send(&call, &tx);
	}
	return NEXT(call, msg)->sendmsg(fid, msg, flags);
}

TWO_PATHS(tagged_sendmsg, IS_BRIEF(msg, flags), (fid, msg, flags), struct fid_ep *fid,
	  const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct call call = { .biased = biased, .fid = fid };
	struct weft_tx tx;

	if (brief || IS_SIMPLE(msg, flags, SEND_FLAGS)) {
		take_msg(&call, msg->addr, msg->context, (flags & SEND_FLAGS) | FI_TAGGED | FI_SEND,
			 way_of(brief) | WEFT_TX_CHAINS);
		take_buffer(&call, msg->msg_iov, msg->desc);
		call.transmit.tag = msg->tag;
		call.transmit.data = msg->data;
		if (begin_send(&call, &tx))
			return finish_send(&call, &tx);
	}
	return NEXT(call, tagged)->sendmsg(fid, msg, flags);
}

WEFT_GUARDED_PATH(msg_sendmsg, weft_calls_msg.sendmsg, WEFT_MSG_IS_HOSTS(msg), (fid, msg, flags),
		  struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)

WEFT_GUARDED_PATH(tagged_sendmsg, weft_calls_tagged.sendmsg, WEFT_MSG_IS_HOSTS(msg),
		  (fid, msg, flags), struct fid_ep *fid, const struct fi_msg_tagged *msg,
		  uint64_t flags)

static void tune_sends(struct weft_handle *handle)
{
	bool plain = weft_handle_plain(handle, FI_DELIVERY_COMPLETE | FI_INJECT);
	bool silent = !(handle->ep->counted & FI_SEND);

	handle->msg.sendmsg = MSG_PATH_FOR(handle, msg_sendmsg);
	handle->tagged.sendmsg = MSG_PATH_FOR(handle, tagged_sendmsg);
	if (handle->tx_flags & FI_FENCE)
		return;
	handle->msg.inject = TWO_PATHS_FOR(handle, msg_inject, silent);
	handle->tagged.inject = TWO_PATHS_FOR(handle, tagged_inject, silent);
	handle->tagged.injectdata = TWO_PATHS_FOR(handle, tagged_injectdata, silent);
	if (handle->tx_flags & ~WEFT_SIMPLE_FLAGS)
		return;
	handle->msg.send = TWO_PATHS_FOR(handle, msg_send, plain);
	handle->tagged.send = TWO_PATHS_FOR(handle, tagged_send, plain);
	handle->tagged.senddata = TWO_PATHS_FOR(handle, tagged_senddata, plain);
}

#endif
