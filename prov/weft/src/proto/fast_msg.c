/*
 * The fast paths of the calls that take a description and flags, for one buffer that goes inline.
 * They build in the engine's chain, so they serve FI_MORE too.
 */
#include "api/ep/fast.h"
#include "transport/verbs/chain.h"
#include "proto/framed.h"
#include "proto/post.h"
#include "proto/receive.h"

#define SEND_FLAGS \
	(FI_COMPLETION | FI_MORE | FI_INJECT | FI_REMOTE_CQ_DATA | FI_INJECT_COMPLETE | \
	 FI_TRANSMIT_COMPLETE)

WEFT_INLINE size_t longest(const struct weft_ep *ep)
{
	return weft_min(ep->inject_size, ep->max_message);
}

/* Returns false, having done nothing, if the call must go the general path. */
WEFT_INLINE bool try_send(struct weft_framed *framed, const struct iovec *iov, fi_addr_t addr,
			  uint64_t tag, uint64_t data, void *context, uint64_t flags, int *err)
{
	struct weft_conn *conn = weft_framed_conn(framed, addr);
	unsigned packet_flags =
		weft_space_of(flags) | (flags & FI_REMOTE_CQ_DATA ? WEFT_PACKET_HAS_DATA : 0);
	size_t len = iov->iov_len;
	struct weft_entry *link;
	uint8_t *body;

	if (unlikely(!conn || len >= conn->short_limits.send || !conn->credits ||
		     !(link = weft_chain_entry(&conn->qp.sendq, true))))
		return false;
	body = weft_packet_encode_short(link->data, packet_flags, len, tag, data);
	weft_copy_short(body, iov->iov_base, len);
	weft_entry_inline(link, IBV_WR_SEND, (size_t)(body - link->data) + len);
	*err = weft_chain_add(&conn->qp.sendq, link, weft_post_xfer_done, context,
			      weft_fast_flags(&framed->ep, flags | FI_SEND));
	if (likely(!*err)) {
		conn->credits--;
		weft_traffic_add(&framed->ep.stats.eager, len);
	}
	return true;
}

WEFT_INLINE bool try_write(struct weft_framed *framed, const struct fi_msg_rma *msg, uint64_t flags,
			   int *err)
{
	struct weft_conn *conn = weft_framed_conn(framed, msg->addr);
	size_t len = msg->rma_iov->len;
	struct weft_entry *link;

	if (unlikely(!conn || len >= conn->short_limits.write ||
		     !(link = weft_chain_entry(&conn->qp.sendq, false))))
		return false;
	weft_copy_short(link->data, msg->msg_iov->iov_base, len);
	link->wr.wr.rdma.remote_addr = msg->rma_iov->addr;
	link->wr.wr.rdma.rkey = (uint32_t)msg->rma_iov->key;
	weft_entry_inline(link, IBV_WR_RDMA_WRITE, len);
	*err = weft_chain_add(&conn->qp.sendq, link, weft_post_xfer_done, msg->context,
			      weft_fast_flags(&framed->ep, flags | FI_RMA | FI_WRITE));
	if (likely(!*err))
		weft_traffic_add(&framed->ep.stats.write, len);
	return true;
}

WEFT_FAST_PATH(msg_sendmsg, (fid, msg, flags), struct fid_ep *fid, const struct fi_msg *msg,
	       uint64_t flags)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	int err = 0;
	bool done = likely(weft_lock_try(ep->lock, biased) && msg && !(flags & ~SEND_FLAGS)) &&
		    weft_fast_is_one(msg->msg_iov, msg->iov_count, longest(ep)) &&
		    try_send(weft_framed_of(ep), msg->msg_iov, msg->addr, 0, msg->data,
			     msg->context, (flags & SEND_FLAGS) | FI_MSG, &err);

	weft_lock_quit(ep->lock, biased);
	return likely(done) ? err : weft_calls_msg.sendmsg(fid, msg, flags);
}

WEFT_FAST_PATH(tagged_sendmsg, (fid, msg, flags), struct fid_ep *fid,
	       const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	int err = 0;
	bool done = likely(weft_lock_try(ep->lock, biased) && msg && !(flags & ~SEND_FLAGS)) &&
		    weft_fast_is_one(msg->msg_iov, msg->iov_count, longest(ep)) &&
		    try_send(weft_framed_of(ep), msg->msg_iov, msg->addr, msg->tag, msg->data,
			     msg->context, (flags & SEND_FLAGS) | FI_TAGGED, &err);

	weft_lock_quit(ep->lock, biased);
	return likely(done) ? err : weft_calls_tagged.sendmsg(fid, msg, flags);
}

WEFT_FAST_PATH(rma_writemsg, (fid, msg, flags), struct fid_ep *fid, const struct fi_msg_rma *msg,
	       uint64_t flags)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	int err = 0;
	bool done = likely(weft_lock_try(ep->lock, biased)) &&
		    weft_fast_is_simple_rma(msg, flags, longest(ep)) &&
		    try_write(weft_framed_of(ep), msg, flags, &err);

	weft_lock_quit(ep->lock, biased);
	return likely(done) ? err : weft_calls_rma.writemsg(fid, msg, flags);
}

void weft_framed_tune_msg(struct weft_handle *handle)
{
	handle->msg.sendmsg = WEFT_FAST_PATH_FOR(handle, msg_sendmsg);
	handle->tagged.sendmsg = WEFT_FAST_PATH_FOR(handle, tagged_sendmsg);
	handle->rma.writemsg = WEFT_FAST_PATH_FOR(handle, rma_writemsg);
}
