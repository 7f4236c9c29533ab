/*
 * The fast paths of a plain endpoint, for calls with one buffer. A file includes this once, after
 * defining DIRECT as true for the endpoints of direct engines, or as false for the rest.
 */
#ifndef WEFT_ENDPOINT_MSG_CALLS_H
#define WEFT_ENDPOINT_MSG_CALLS_H

#include "api/ep/fast.h"
#include "endpoint/msg/plain.h"
#include "transport/verbs/mlx5/post.h"

/*
 * One transmit, which lives in registers. Verbs must be given a request in memory, so the portable
 * path builds in the pair's prebuilt one or in the chain, and only the direct path in `own`.
 */
struct call {
	bool biased;
	struct weft_msg *msg;
	void *context;
	uint64_t flags;
	struct ibv_send_wr *own;
};

#define CALL(fid, context, flags) \
	{ \
		biased, msg_of(fid), context, flags, &(struct ibv_send_wr) \
		{ \
			.sg_list = &(struct ibv_sge){ 0 }, .num_sge = 1 \
		} \
	}

static inline struct weft_msg *msg_of(struct fid_ep *fid)
{
	return weft_msg_of(weft_handle_of(fid)->ep);
}

WEFT_INLINE struct ibv_send_wr *request_of(const struct call *call)
{
	return DIRECT ? call->own : &call->msg->qp.wr;
}

WEFT_INLINE struct ibv_sge *sge_of(const struct call *call)
{
	return DIRECT ? call->own->sg_list : &call->msg->qp.sge;
}

WEFT_INLINE void fill(const struct call *call, enum ibv_wr_opcode opcode, unsigned send_flags)
{
	struct weft_qp *qp = &call->msg->qp;

	if (!DIRECT) {
		weft_sendq_fill(qp, opcode, send_flags, weft_report_slot, call->context,
				call->flags);
		return;
	}
	call->own->opcode = opcode;
	call->own->send_flags = send_flags;
	if (weft_opcode_is_atomic(opcode))
		qp->after_atomic = 1;
}

/* On success the lock is held and the request is filled in, all but its target. */
WEFT_INLINE bool begin(const struct call *call, enum ibv_wr_opcode opcode, const void *buf,
		       size_t len, void *desc)
{
	bool sends_data = weft_opcode_sends_data(opcode);
	const struct weft_region *region = desc;
	struct weft_msg *msg = call->msg;
	struct weft_lock *lock = msg->ep.lock;
	struct ibv_sge *sge = sge_of(call);

	if (likely(weft_lock_try(lock, call->biased)) && likely(buf) &&
	    likely(weft_sendq_clear(&msg->qp, sends_data))) {
		sge->addr = (uintptr_t)buf;
		sge->length = (uint32_t)len;
		if (sends_data && likely(len - 1 < msg->ep.inject_size)) {
			fill(call, opcode, IBV_SEND_INLINE);
			return true;
		}
		if (likely(region && len - 1 < msg->ep.max_message)) {
			sge->lkey = region->lkey;
			fill(call, opcode, 0);
			return true;
		}
	}
	weft_lock_quit(lock, call->biased);
	return false;
}

/* Takes only `msg`, so that a fast path saves no other pointer across its post. */
WEFT_COLD static ssize_t refused(bool biased, struct weft_msg *msg, int result)
{
	int err = weft_sendq_refused(&msg->qp, result);

	weft_lock_quit(msg->ep.lock, biased);
	return err;
}

/* Posts the request, counts it, and quits the lock. */
WEFT_INLINE ssize_t finish(const struct call *call, struct fi_weft_traffic *traffic)
{
	struct weft_msg *msg = call->msg;
	int result = DIRECT ? 0 : weft_sendq_ring(&msg->qp);

	if (unlikely(result))
		return refused(call->biased, msg, result);
	weft_traffic_add(traffic, sge_of(call)->length);
	if (DIRECT)
		weft_mlx5_post(&msg->qp, call->own, 0, weft_report_slot, call->context, call->flags,
			       false);
	weft_lock_quit(msg->ep.lock, call->biased);
	return 0;
}

WEFT_INLINE ssize_t finish_rma(const struct call *call, uint64_t remote, uint64_t key,
			       struct fi_weft_traffic *traffic)
{
	request_of(call)->wr.rdma.remote_addr = remote;
	request_of(call)->wr.rdma.rkey = (uint32_t)key;
	return finish(call, traffic);
}

WEFT_FAST_PATH(msg_send, (fid, buf, len, desc, addr, context), struct fid_ep *fid, const void *buf,
	       size_t len, void *desc, fi_addr_t addr, void *context)
{
	struct call call = CALL(fid, context, FI_MSG | FI_SEND | FI_COMPLETION);

	if (!begin(&call, IBV_WR_SEND, buf, len, desc))
		return weft_calls_msg.send(fid, buf, len, desc, 0, context);
	return finish(&call, &call.msg->ep.stats.eager);
}

WEFT_FAST_PATH(msg_inject, (fid, buf, len, addr), struct fid_ep *fid, const void *buf, size_t len,
	       fi_addr_t addr)
{
	struct call call = CALL(fid, NULL, FI_MSG | FI_SEND | WEFT_INJECTED | WEFT_SILENT);

	if (!begin(&call, IBV_WR_SEND, buf, len, NULL))
		return weft_calls_msg.inject(fid, buf, len, 0);
	return finish(&call, &call.msg->ep.stats.eager);
}

WEFT_FAST_PATH(rma_write, (fid, buf, len, desc, addr, remote, key, context), struct fid_ep *fid,
	       const void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t remote,
	       uint64_t key, void *context)
{
	struct call call = CALL(fid, context, FI_RMA | FI_WRITE | FI_COMPLETION);

	if (!begin(&call, IBV_WR_RDMA_WRITE, buf, len, desc))
		return weft_calls_rma.write(fid, buf, len, desc, 0, remote, key, context);
	return finish_rma(&call, remote, key, &call.msg->ep.stats.write);
}

WEFT_FAST_PATH(rma_inject, (fid, buf, len, addr, remote, key), struct fid_ep *fid, const void *buf,
	       size_t len, fi_addr_t addr, uint64_t remote, uint64_t key)
{
	struct call call = CALL(fid, NULL, FI_RMA | FI_WRITE | WEFT_INJECTED | WEFT_SILENT);

	if (!begin(&call, IBV_WR_RDMA_WRITE, buf, len, NULL))
		return weft_calls_rma.inject(fid, buf, len, 0, remote, key);
	return finish_rma(&call, remote, key, &call.msg->ep.stats.write);
}

WEFT_FAST_PATH(rma_read, (fid, buf, len, desc, addr, remote, key, context), struct fid_ep *fid,
	       void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t remote, uint64_t key,
	       void *context)
{
	struct call call = CALL(fid, context, FI_RMA | FI_READ | FI_COMPLETION);

	if (!begin(&call, IBV_WR_RDMA_READ, buf, len, desc))
		return weft_calls_rma.read(fid, buf, len, desc, 0, remote, key, context);
	return finish_rma(&call, remote, key, &call.msg->ep.stats.read);
}

WEFT_FAST_PATH(atomic_readwrite,
	       (fid, buf, count, desc, result, result_desc, addr, remote, key, datatype, op,
		context),
	       struct fid_ep *fid, const void *buf, size_t count, void *desc, void *result,
	       void *result_desc, fi_addr_t addr, uint64_t remote, uint64_t key,
	       enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct call call = CALL(fid, context, FI_ATOMIC | FI_READ | FI_COMPLETION);

	if (!weft_fast_is_fetch_add(buf, count, remote, datatype, op) ||
	    !begin(&call, IBV_WR_ATOMIC_FETCH_AND_ADD, result, sizeof(uint64_t), result_desc))
		return weft_calls_atomic.readwrite(fid, buf, count, desc, result, result_desc, addr,
						   remote, key, datatype, op, context);
	request_of(&call)->wr.atomic.remote_addr = remote;
	request_of(&call)->wr.atomic.rkey = (uint32_t)key;
	memcpy(&request_of(&call)->wr.atomic.compare_add, buf, sizeof(uint64_t));
	return finish(&call, &call.msg->ep.stats.device_atomic);
}

/* Builds all but the target of a request that may join a chain; or returns NULL. */
WEFT_INLINE struct ibv_send_wr *build(const struct call *call, enum ibv_wr_opcode opcode,
				      const struct iovec *iov, void **desc, uint64_t flags)
{
	bool ordered = weft_opcode_sends_data(opcode);
	struct weft_msg *msg = call->msg;
	struct weft_entry *entry = DIRECT ? NULL : weft_chain_entry(&msg->qp, ordered);
	const struct weft_region *region = NULL;

	if (unlikely(DIRECT ? !weft_mlx5_clear(&msg->qp, ordered, true) : !entry))
		return NULL;
	if (opcode != IBV_WR_RDMA_READ && iov->iov_len <= msg->ep.inject_size) {
		if (!DIRECT) {
			weft_copy_short(entry->data, iov->iov_base, iov->iov_len);
			weft_entry_inline(entry, opcode, iov->iov_len);
		}
	} else if (unlikely((flags & FI_INJECT) || !desc || !(region = *desc))) {
		return NULL;
	} else if (!DIRECT) {
		weft_entry_point(entry, opcode, 0, iov->iov_base, iov->iov_len, region->lkey);
	}
	if (!DIRECT)
		return &entry->wr;
	*sge_of(call) = (struct ibv_sge){ (uintptr_t)iov->iov_base, (uint32_t)iov->iov_len,
					  region ? region->lkey : 0 };
	fill(call, opcode, region ? 0 : IBV_SEND_INLINE);
	return call->own;
}

WEFT_INLINE ssize_t add(const struct call *call, struct ibv_send_wr *wr, void *context,
			uint64_t flags, struct fi_weft_traffic *traffic)
{
	size_t len = (DIRECT ? sge_of(call) : weft_entry_of(wr)->sge)->length;
	struct weft_msg *msg = call->msg;
	int err = 0;

	flags = weft_fast_flags(&msg->ep, flags);
	if (DIRECT)
		weft_mlx5_post(&msg->qp, wr, 0, weft_report_slot, context, flags, true);
	else
		err = weft_chain_add(&msg->qp, weft_entry_of(wr), weft_report_slot, context, flags);
	if (likely(!err))
		weft_traffic_add(traffic, len);
	weft_lock_quit(msg->ep.lock, call->biased);
	return err;
}

/* `guarded` is a constant: the descriptor may be a GPU's. */
WEFT_INLINE ssize_t send_msg(bool biased, struct fid_ep *fid, const struct fi_msg *what,
			     uint64_t flags, bool guarded)
{
	struct call call = CALL(fid, NULL, 0);
	struct weft_ep *ep = &call.msg->ep;
	struct ibv_send_wr *wr;

	if (unlikely(!weft_lock_try(ep->lock, biased) || !what || (flags & ~WEFT_SIMPLE_FLAGS) ||
		     !weft_fast_is_one(what->msg_iov, what->iov_count, ep->max_message) ||
		     (guarded && !WEFT_MSG_IS_HOSTS(what)) ||
		     !(wr = build(&call, IBV_WR_SEND, what->msg_iov, what->desc, flags)))) {
		weft_lock_quit(ep->lock, biased);
		return weft_calls_msg.sendmsg(fid, what, flags);
	}
	return add(&call, wr, what->context, flags | FI_MSG | FI_SEND, &ep->stats.eager);
}

WEFT_FAST_PATH(msg_sendmsg, (fid, what, flags), struct fid_ep *fid, const struct fi_msg *what,
	       uint64_t flags)
{
	return send_msg(biased, fid, what, flags, false);
}

WEFT_FAST_PATH(msg_sendmsg_guarded, (fid, what, flags), struct fid_ep *fid,
	       const struct fi_msg *what, uint64_t flags)
{
	return send_msg(biased, fid, what, flags, true);
}

WEFT_INLINE ssize_t rma_msg(bool biased, struct fid_ep *fid, const struct fi_msg_rma *what,
			    uint64_t flags, bool reads)
{
	struct call call = CALL(fid, NULL, 0);
	struct weft_ep *ep = &call.msg->ep;
	struct ibv_send_wr *wr;

	if (unlikely(!weft_lock_try(ep->lock, biased) ||
		     !weft_fast_is_simple_rma(what, flags, ep->max_message) ||
		     !(wr = build(&call, reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
				  what->msg_iov, what->desc, flags)))) {
		weft_lock_quit(ep->lock, biased);
		return (reads ? weft_calls_rma.readmsg : weft_calls_rma.writemsg)(fid, what, flags);
	}
	wr->wr.rdma.remote_addr = what->rma_iov->addr;
	wr->wr.rdma.rkey = (uint32_t)what->rma_iov->key;
	return add(&call, wr, what->context, flags | FI_RMA | (reads ? FI_READ : FI_WRITE),
		   reads ? &ep->stats.read : &ep->stats.write);
}

WEFT_FAST_PATH(rma_writemsg, (fid, what, flags), struct fid_ep *fid, const struct fi_msg_rma *what,
	       uint64_t flags)
{
	return rma_msg(biased, fid, what, flags, false);
}

WEFT_FAST_PATH(rma_readmsg, (fid, what, flags), struct fid_ep *fid, const struct fi_msg_rma *what,
	       uint64_t flags)
{
	return rma_msg(biased, fid, what, flags, true);
}

WEFT_FAST_PATH(msg_recv, (fid, buf, len, desc, addr, context), struct fid_ep *fid, void *buf,
	       size_t len, void *desc, fi_addr_t addr, void *context)
{
	struct weft_msg *msg = msg_of(fid);
	const struct weft_region *region = desc;
	struct weft_lock *lock = msg->ep.lock;
	struct weft_recvq *recvq = &msg->recvq;
	struct weft_recv *recv;
	int err = 0;

	if (unlikely(!weft_lock_try(lock, biased) || !buf || !region || len - 1 >= INT32_MAX ||
		     recvq->chained || !(recv = weft_recvq_take(recvq)))) {
		weft_lock_quit(lock, biased);
		return weft_calls_msg.recv(fid, buf, len, desc, 0, context);
	}
	recv->slot.context = context;
	recv->slot.flags = weft_handle_of(fid)->rx_flags | FI_MSG | FI_RECV;
	recv->sge[0] = (struct ibv_sge){ (uintptr_t)buf, (uint32_t)len, region->lkey };
	recv->wr.num_sge = 1;
	if (DIRECT)
		weft_recvq_ring_direct(recvq, recv, 1);
	else
		err = weft_recvq_ring(recvq, recv);
	weft_lock_quit(msg->ep.lock, biased);
	return err;
}

WEFT_GUARDED_PATH(rma_writemsg, weft_calls_rma.writemsg, WEFT_MSG_IS_HOSTS(what),
		  (fid, what, flags), struct fid_ep *fid, const struct fi_msg_rma *what,
		  uint64_t flags)

WEFT_GUARDED_PATH(rma_readmsg, weft_calls_rma.readmsg, WEFT_MSG_IS_HOSTS(what), (fid, what, flags),
		  struct fid_ep *fid, const struct fi_msg_rma *what, uint64_t flags)

static void tune(struct weft_handle *handle)
{
	const struct weft_ep *ep = handle->ep;

	if (!(ep->unable & FI_RECV) && !(handle->rx_flags & FI_MULTI_RECV))
		handle->msg.recv = WEFT_FAST_PATH_FOR(handle, msg_recv);
	/* What goes inline is checked against the inject size alone. */
	if ((ep->unable & FI_SEND) || ep->inject_size > ep->max_message)
		return;
	handle->msg.sendmsg = WEFT_GUARDED_PATH_FOR(handle, msg_sendmsg, ep->domain->hmem);
	handle->rma.writemsg = WEFT_GUARDED_PATH_FOR(handle, rma_writemsg, ep->domain->hmem);
	handle->rma.readmsg = WEFT_GUARDED_PATH_FOR(handle, rma_readmsg, ep->domain->hmem);
	if (handle->tx_flags & FI_FENCE)
		return;
	if (!(ep->counted & FI_SEND))
		handle->msg.inject = WEFT_FAST_PATH_FOR(handle, msg_inject);
	if (!(ep->counted & FI_WRITE))
		handle->rma.inject = WEFT_FAST_PATH_FOR(handle, rma_inject);
	if (!weft_handle_plain(handle, FI_INJECT))
		return;
	handle->msg.send = WEFT_FAST_PATH_FOR(handle, msg_send);
	handle->rma.write = WEFT_FAST_PATH_FOR(handle, rma_write);
	handle->rma.read = WEFT_FAST_PATH_FOR(handle, rma_read);
	if (ep->domain->port.limits.atomics)
		handle->atomic.readwrite = WEFT_FAST_PATH_FOR(handle, atomic_readwrite);
}

#endif
