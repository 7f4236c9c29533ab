/* The fast paths of a plain endpoint: single-buffer calls through prebuilt requests. */
#include "api/ep/fast.h"
#include "endpoint/msg/plain.h"
#include "transport/verbs/chain.h"

static inline struct weft_msg *msg_of(struct fid_ep *fid)
{
	return weft_msg_of(weft_handle_of(fid)->ep);
}

/* On success the lock is held and a request is filled in, all but its target. */
WEFT_INLINE bool begin(bool biased, struct weft_msg *msg, enum ibv_wr_opcode opcode,
		       const void *buf, size_t len, void *desc, void *context, uint64_t flags)
{
	bool sends_data = weft_opcode_sends_data(opcode);
	struct weft_qp *qp = &msg->qp;
	const struct weft_region *region = desc;
	struct weft_lock *lock = msg->ep.lock;

	if (likely(weft_lock_try(lock, biased)) && likely(buf) &&
	    likely(weft_sendq_clear(qp, sends_data))) {
		qp->sge.addr = (uintptr_t)buf;
		qp->sge.length = (uint32_t)len;
		if (sends_data && likely(len - 1 < msg->ep.inject_size)) {
			weft_sendq_fill(qp, opcode, IBV_SEND_INLINE, weft_report_slot, context,
					flags);
			return true;
		}
		if (likely(region && len - 1 < msg->ep.max_message)) {
			qp->sge.lkey = region->lkey;
			weft_sendq_fill(qp, opcode, 0, weft_report_slot, context, flags);
			return true;
		}
	}
	weft_lock_quit(lock, biased);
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
WEFT_INLINE ssize_t finish(bool biased, struct weft_msg *msg, struct fi_weft_traffic *traffic)
{
	int result = weft_sendq_ring(&msg->qp);

	if (unlikely(result))
		return refused(biased, msg, result);
	weft_traffic_add(traffic, msg->qp.sge.length);
	weft_lock_quit(msg->ep.lock, biased);
	return 0;
}

WEFT_INLINE ssize_t finish_rma(bool biased, struct weft_msg *msg, uint64_t remote, uint64_t key,
			       struct fi_weft_traffic *traffic)
{
	msg->qp.wr.wr.rdma.remote_addr = remote;
	msg->qp.wr.wr.rdma.rkey = (uint32_t)key;
	return finish(biased, msg, traffic);
}

WEFT_FAST_PATH(msg_send, (fid, buf, len, desc, addr, context), struct fid_ep *fid, const void *buf,
	       size_t len, void *desc, fi_addr_t addr, void *context)
{
	struct weft_msg *msg = msg_of(fid);

	if (!begin(biased, msg, IBV_WR_SEND, buf, len, desc, context,
		   FI_MSG | FI_SEND | FI_COMPLETION))
		return weft_calls_msg.send(fid, buf, len, desc, 0, context);
	return finish(biased, msg, &msg->ep.stats.eager);
}

WEFT_FAST_PATH(msg_inject, (fid, buf, len, addr), struct fid_ep *fid, const void *buf, size_t len,
	       fi_addr_t addr)
{
	struct weft_msg *msg = msg_of(fid);

	if (!begin(biased, msg, IBV_WR_SEND, buf, len, NULL, NULL,
		   FI_MSG | FI_SEND | WEFT_INJECTED | WEFT_SILENT))
		return weft_calls_msg.inject(fid, buf, len, 0);
	return finish(biased, msg, &msg->ep.stats.eager);
}

WEFT_FAST_PATH(rma_write, (fid, buf, len, desc, addr, remote, key, context), struct fid_ep *fid,
	       const void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t remote,
	       uint64_t key, void *context)
{
	struct weft_msg *msg = msg_of(fid);

	if (!begin(biased, msg, IBV_WR_RDMA_WRITE, buf, len, desc, context,
		   FI_RMA | FI_WRITE | FI_COMPLETION))
		return weft_calls_rma.write(fid, buf, len, desc, 0, remote, key, context);
	return finish_rma(biased, msg, remote, key, &msg->ep.stats.write);
}

WEFT_FAST_PATH(rma_inject, (fid, buf, len, addr, remote, key), struct fid_ep *fid, const void *buf,
	       size_t len, fi_addr_t addr, uint64_t remote, uint64_t key)
{
	struct weft_msg *msg = msg_of(fid);

	if (!begin(biased, msg, IBV_WR_RDMA_WRITE, buf, len, NULL, NULL,
		   FI_RMA | FI_WRITE | WEFT_INJECTED | WEFT_SILENT))
		return weft_calls_rma.inject(fid, buf, len, 0, remote, key);
	return finish_rma(biased, msg, remote, key, &msg->ep.stats.write);
}

WEFT_FAST_PATH(rma_read, (fid, buf, len, desc, addr, remote, key, context), struct fid_ep *fid,
	       void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t remote, uint64_t key,
	       void *context)
{
	struct weft_msg *msg = msg_of(fid);

	if (!begin(biased, msg, IBV_WR_RDMA_READ, buf, len, desc, context,
		   FI_RMA | FI_READ | FI_COMPLETION))
		return weft_calls_rma.read(fid, buf, len, desc, 0, remote, key, context);
	return finish_rma(biased, msg, remote, key, &msg->ep.stats.read);
}

WEFT_FAST_PATH(atomic_readwrite,
	       (fid, buf, count, desc, result, result_desc, addr, remote, key, datatype, op,
		context),
	       struct fid_ep *fid, const void *buf, size_t count, void *desc, void *result,
	       void *result_desc, fi_addr_t addr, uint64_t remote, uint64_t key,
	       enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct weft_msg *msg = msg_of(fid);

	if (!weft_fast_is_fetch_add(buf, count, remote, datatype, op) ||
	    !begin(biased, msg, IBV_WR_ATOMIC_FETCH_AND_ADD, result, sizeof(uint64_t), result_desc,
		   context, FI_ATOMIC | FI_READ | FI_COMPLETION))
		return weft_calls_atomic.readwrite(fid, buf, count, desc, result, result_desc, addr,
						   remote, key, datatype, op, context);
	msg->qp.wr.wr.atomic.remote_addr = remote;
	msg->qp.wr.wr.atomic.rkey = (uint32_t)key;
	memcpy(&msg->qp.wr.wr.atomic.compare_add, buf, sizeof(uint64_t));
	return finish(biased, msg, &msg->ep.stats.device_atomic);
}

/* Builds, in the chain, all but the target of a request; or returns NULL. */
WEFT_INLINE struct weft_entry *build(struct weft_msg *msg, enum ibv_wr_opcode opcode,
				     const struct iovec *iov, void **desc, uint64_t flags)
{
	struct weft_entry *entry = weft_chain_entry(&msg->qp, weft_opcode_sends_data(opcode));
	const struct weft_region *region;

	if (unlikely(!entry))
		return NULL;
	if (opcode != IBV_WR_RDMA_READ && iov->iov_len <= msg->ep.inject_size) {
		weft_copy_short(entry->data, iov->iov_base, iov->iov_len);
		weft_entry_inline(entry, opcode, iov->iov_len);
		return entry;
	}
	if (unlikely((flags & FI_INJECT) || !desc || !(region = *desc)))
		return NULL;
	weft_entry_point(entry, opcode, 0, iov->iov_base, iov->iov_len, region->lkey);
	return entry;
}

WEFT_INLINE ssize_t add(bool biased, struct weft_msg *msg, struct weft_entry *entry, void *context,
			uint64_t flags, struct fi_weft_traffic *traffic)
{
	size_t len = entry->sge[0].length;
	int err = weft_chain_add(&msg->qp, entry, weft_report_slot, context,
				 weft_fast_flags(&msg->ep, flags));

	if (likely(!err))
		weft_traffic_add(traffic, len);
	weft_lock_quit(msg->ep.lock, biased);
	return err;
}

WEFT_FAST_PATH(msg_sendmsg, (fid, what, flags), struct fid_ep *fid, const struct fi_msg *what,
	       uint64_t flags)
{
	struct weft_msg *msg = msg_of(fid);
	struct weft_entry *entry;

	if (unlikely(!weft_lock_try(msg->ep.lock, biased) || !what ||
		     (flags & ~WEFT_SIMPLE_FLAGS) ||
		     !weft_fast_is_one(what->msg_iov, what->iov_count, msg->ep.max_message) ||
		     !(entry = build(msg, IBV_WR_SEND, what->msg_iov, what->desc, flags)))) {
		weft_lock_quit(msg->ep.lock, biased);
		return weft_calls_msg.sendmsg(fid, what, flags);
	}
	return add(biased, msg, entry, what->context, flags | FI_MSG | FI_SEND,
		   &msg->ep.stats.eager);
}

WEFT_INLINE ssize_t rma_msg(bool biased, struct fid_ep *fid, const struct fi_msg_rma *what,
			    uint64_t flags, bool reads)
{
	struct weft_msg *msg = msg_of(fid);
	struct weft_entry *entry;

	if (unlikely(!weft_lock_try(msg->ep.lock, biased) ||
		     !weft_fast_is_simple_rma(what, flags, msg->ep.max_message) ||
		     !(entry = build(msg, reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
				     what->msg_iov, what->desc, flags)))) {
		weft_lock_quit(msg->ep.lock, biased);
		return (reads ? weft_calls_rma.readmsg : weft_calls_rma.writemsg)(fid, what, flags);
	}
	entry->wr.wr.rdma.remote_addr = what->rma_iov->addr;
	entry->wr.wr.rdma.rkey = (uint32_t)what->rma_iov->key;
	return add(biased, msg, entry, what->context, flags | FI_RMA | (reads ? FI_READ : FI_WRITE),
		   reads ? &msg->ep.stats.read : &msg->ep.stats.write);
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
	int err;

	if (unlikely(!weft_lock_try(lock, biased) || !buf || !region || len - 1 >= INT32_MAX ||
		     recvq->chained || !(recv = weft_recvq_take(recvq)))) {
		weft_lock_quit(lock, biased);
		return weft_calls_msg.recv(fid, buf, len, desc, 0, context);
	}
	recv->slot.context = context;
	recv->slot.flags = weft_handle_of(fid)->rx_flags | FI_MSG | FI_RECV;
	recv->sge[0] = (struct ibv_sge){ (uintptr_t)buf, (uint32_t)len, region->lkey };
	recv->wr.num_sge = 1;
	err = weft_recvq_ring(recvq, recv);
	weft_lock_quit(msg->ep.lock, biased);
	return err;
}

void weft_plain_tune(struct weft_handle *handle)
{
	const struct weft_ep *ep = handle->ep;

	if (!(ep->unable & FI_RECV) && !(handle->rx_flags & FI_MULTI_RECV))
		handle->msg.recv = WEFT_FAST_PATH_FOR(handle, msg_recv);
	/* What goes inline is checked against the inject size alone. */
	if ((ep->unable & FI_SEND) || ep->inject_size > ep->max_message)
		return;
	handle->msg.sendmsg = WEFT_FAST_PATH_FOR(handle, msg_sendmsg);
	handle->rma.writemsg = WEFT_FAST_PATH_FOR(handle, rma_writemsg);
	handle->rma.readmsg = WEFT_FAST_PATH_FOR(handle, rma_readmsg);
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
