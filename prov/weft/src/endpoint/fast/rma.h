/* The reads and writes of endpoint/fast/calls.h. */
#ifndef WEFT_ENDPOINT_FAST_RMA_H
#define WEFT_ENDPOINT_FAST_RMA_H

#include "endpoint/fast/call.h"
#include "wire/keys.h"

WEFT_INLINE bool begin_rma(struct call *call, enum weft_opcode opcode, uint64_t remote,
			   uint64_t key, struct weft_access *access)
{
	struct weft_transmit *rma = &call->transmit;

	rma->remote = remote;
	rma->key = key;
	return likely(reach(call) && rma->buf && rma->len &&
		      weft_may_rma(call->conn, rma, opcode, access)) ||
	       decline(call);
}

WEFT_INLINE ssize_t finish_rma(const struct call *call, const struct weft_access *access)
{
	return finish(call, weft_access_now(call->conn, &call->transmit, access));
}

TWO_PATHS(rma_write, len - 1 < WEFT_BRIEF, (fid, buf, len, desc, addr, remote, key, context),
	  struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t addr,
	  uint64_t remote, uint64_t key, void *context)
{
	struct call call = { biased, fid, addr,
			     .transmit = { .buf = buf,
					   .len = len,
					   .desc = desc,
					   .context = context,
					   .flags = brief ? FI_RMA | FI_WRITE | FI_COMPLETION :
							    default_flags(fid, FI_RMA | FI_WRITE),
					   .way = way_of(brief) } };
	struct weft_access access;

	if (!begin_rma(&call, WEFT_WRITE, remote, key, &access))
		return NEXT(call, rma)->write(fid, buf, len, desc, addr, remote, key, context);
	return finish_rma(&call, &access);
}

TWO_PATHS(rma_inject, len - 1 < WEFT_BRIEF, (fid, buf, len, addr, remote, key), struct fid_ep *fid,
	  const void *buf, size_t len, fi_addr_t addr, uint64_t remote, uint64_t key)
{
	struct call call = { biased, fid, addr,
			     .transmit = { .buf = buf,
					   .len = len,
					   .flags = inject_flags(fid, FI_RMA | FI_WRITE),
					   .way = way_of(brief) } };
	struct weft_access access;

	if (!begin_rma(&call, WEFT_WRITE, remote, key, &access))
		return NEXT(call, rma)->inject(fid, buf, len, addr, remote, key);
	return finish_rma(&call, &access);
}

WEFT_FAST_PATH(rma_read, (fid, buf, len, desc, addr, remote, key, context), struct fid_ep *fid,
	       void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t remote, uint64_t key,
	       void *context)
{
	struct call call = { biased, fid, addr,
			     .transmit = { .buf = buf,
					   .len = len,
					   .desc = desc,
					   .context = context,
					   .flags = default_flags(fid, FI_RMA | FI_READ) &
						    ~FI_INJECT,
					   .way = WEFT_TX_LONG } };
	struct weft_access access;

	if (!begin_rma(&call, WEFT_READ, remote, key, &access))
		return NEXT(call, rma)->read(fid, buf, len, desc, addr, remote, key, context);
	return finish_rma(&call, &access);
}

WEFT_INLINE bool begin_rma_msg(struct call *call, enum weft_opcode opcode,
			       const struct fi_msg_rma *msg, uint64_t flags, unsigned way,
			       struct weft_access *access)
{
	take_msg(call, msg->addr, msg->context,
		 flags | FI_RMA | (opcode == WEFT_READ ? FI_READ : FI_WRITE), way);
	take_buffer(call, msg->msg_iov, msg->desc);
	return begin_rma(call, opcode, msg->rma_iov->addr, msg->rma_iov->key, access);
}

TWO_PATHS(rma_writemsg, weft_fast_is_simple_rma(msg, flags, WEFT_BRIEF), (fid, msg, flags),
	  struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct call call = { .biased = biased, .fid = fid };
	struct weft_access access;

	if ((brief || weft_fast_is_simple_rma(msg, flags, SIZE_MAX)) &&
	    begin_rma_msg(&call, WEFT_WRITE, msg, flags, way_of(brief) | WEFT_TX_CHAINS, &access))
		return finish_rma(&call, &access);
	return NEXT(call, rma)->writemsg(fid, msg, flags);
}

WEFT_FAST_PATH(rma_readmsg, (fid, msg, flags), struct fid_ep *fid, const struct fi_msg_rma *msg,
	       uint64_t flags)
{
	struct call call = { .biased = biased, .fid = fid };
	struct weft_access access;

	if (weft_fast_is_simple_rma(msg, flags, SIZE_MAX) && !(flags & (FI_INJECT | FI_MORE)) &&
	    begin_rma_msg(&call, WEFT_READ, msg, flags, WEFT_TX_LONG, &access))
		return finish_rma(&call, &access);
	return NEXT(call, rma)->readmsg(fid, msg, flags);
}

WEFT_INLINE bool rma_is_hosts(const struct fi_msg_rma *msg)
{
	return WEFT_MSG_IS_HOSTS(msg) && msg->rma_iov_count == 1 && msg->rma_iov &&
	       !weft_key_is_gpus(msg->rma_iov->key);
}

WEFT_GUARDED_PATH(rma_writemsg_any, weft_calls_rma.writemsg, rma_is_hosts(msg), (fid, msg, flags),
		  struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)

WEFT_GUARDED_PATH(rma_writemsg,
		  biased ? rma_writemsg_any_guarded_biased : rma_writemsg_any_guarded_locked,
		  weft_fast_is_simple_rma(msg, flags, WEFT_BRIEF) && rma_is_hosts(msg),
		  (fid, msg, flags), struct fid_ep *fid, const struct fi_msg_rma *msg,
		  uint64_t flags)

WEFT_GUARDED_PATH(rma_readmsg, weft_calls_rma.readmsg, rma_is_hosts(msg), (fid, msg, flags),
		  struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)

static void tune_rma(struct weft_handle *handle)
{
	handle->rma.writemsg = MSG_PATH_FOR(handle, rma_writemsg);
	handle->rma.readmsg = MSG_PATH_FOR(handle, rma_readmsg);
	if (handle->tx_flags & FI_FENCE)
		return;
	handle->rma.inject = WEFT_FAST_PATH_FOR(handle, rma_inject);
	if (handle->tx_flags & ~WEFT_SIMPLE_FLAGS)
		return;
	handle->rma.write = TWO_PATHS_FOR(handle, rma_write, weft_handle_plain(handle, FI_INJECT));
	handle->rma.read = WEFT_FAST_PATH_FOR(handle, rma_read);
}

#endif
