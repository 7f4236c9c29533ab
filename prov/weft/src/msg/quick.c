/* The short ways of a plain endpoint: single-buffer calls through the queues' prebuilt requests. */
#include "core/quick.h"
#include "msg/plain.h"

static inline struct weft_msg *msg_of(struct fid_ep *fid)
{
	return weft_msg_of(weft_handle_of(fid)->ep);
}

/* On success the gate is held and a request is filled in, all but its target. */
WEFT_INLINE bool begin(bool biased, struct weft_msg *msg, enum ibv_wr_opcode opcode,
		       const void *buf, size_t len, void *desc, void *context, uint64_t flags)
{
	bool may_inline = opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE;
	struct weft_sendq *sendq = &msg->qp.sendq;
	const struct weft_region *region = desc;
	struct weft_gate *gate = msg->ep.gate;

	if (likely(weft_gate_try(gate, biased)) && likely(buf) && likely(weft_sendq_clear(sendq))) {
		sendq->sge.addr = (uintptr_t)buf;
		sendq->sge.length = (uint32_t)len;
		if (may_inline && likely(len - 1 < msg->ep.inject_size)) {
			weft_sendq_fill(sendq, opcode, IBV_SEND_INLINE, weft_report_slot, context,
					flags);
			return true;
		}
		if (likely(region && len - 1 < msg->ep.max_message)) {
			sendq->sge.lkey = region->lkey;
			weft_sendq_fill(sendq, opcode, 0, weft_report_slot, context, flags);
			return true;
		}
	}
	weft_gate_quit(gate, biased);
	return false;
}

WEFT_INLINE ssize_t finish(bool biased, struct weft_msg *msg, struct fi_weft_traffic *traffic)
{
	return weft_quick_finish(biased, &msg->ep, &msg->qp.sendq, traffic);
}

WEFT_INLINE ssize_t finish_rma(bool biased, struct weft_msg *msg, uint64_t remote, uint64_t key,
			       struct fi_weft_traffic *traffic)
{
	msg->qp.sendq.wr.wr.rdma.remote_addr = remote;
	msg->qp.sendq.wr.wr.rdma.rkey = (uint32_t)key;
	return finish(biased, msg, traffic);
}

WEFT_SHORT_WAY(msg_send, (fid, buf, len, desc, addr, context), struct fid_ep *fid, const void *buf,
	       size_t len, void *desc, fi_addr_t addr, void *context)
{
	struct weft_msg *msg = msg_of(fid);

	if (!begin(biased, msg, IBV_WR_SEND, buf, len, desc, context,
		   FI_MSG | FI_SEND | FI_COMPLETION))
		return weft_calls_msg.send(fid, buf, len, desc, 0, context);
	return finish(biased, msg, &msg->ep.stats.eager);
}

WEFT_SHORT_WAY(msg_inject, (fid, buf, len, addr), struct fid_ep *fid, const void *buf, size_t len,
	       fi_addr_t addr)
{
	struct weft_msg *msg = msg_of(fid);

	if (!begin(biased, msg, IBV_WR_SEND, buf, len, NULL, NULL,
		   FI_MSG | FI_SEND | WEFT_INJECTED | WEFT_SILENT))
		return weft_calls_msg.inject(fid, buf, len, 0);
	return finish(biased, msg, &msg->ep.stats.eager);
}

WEFT_SHORT_WAY(rma_write, (fid, buf, len, desc, addr, remote, key, context), struct fid_ep *fid,
	       const void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t remote,
	       uint64_t key, void *context)
{
	struct weft_msg *msg = msg_of(fid);

	if (!begin(biased, msg, IBV_WR_RDMA_WRITE, buf, len, desc, context,
		   FI_RMA | FI_WRITE | FI_COMPLETION))
		return weft_calls_rma.write(fid, buf, len, desc, 0, remote, key, context);
	return finish_rma(biased, msg, remote, key, &msg->ep.stats.write);
}

WEFT_SHORT_WAY(rma_inject, (fid, buf, len, addr, remote, key), struct fid_ep *fid, const void *buf,
	       size_t len, fi_addr_t addr, uint64_t remote, uint64_t key)
{
	struct weft_msg *msg = msg_of(fid);

	if (!begin(biased, msg, IBV_WR_RDMA_WRITE, buf, len, NULL, NULL,
		   FI_RMA | FI_WRITE | WEFT_INJECTED | WEFT_SILENT))
		return weft_calls_rma.inject(fid, buf, len, 0, remote, key);
	return finish_rma(biased, msg, remote, key, &msg->ep.stats.write);
}

WEFT_SHORT_WAY(rma_read, (fid, buf, len, desc, addr, remote, key, context), struct fid_ep *fid,
	       void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t remote, uint64_t key,
	       void *context)
{
	struct weft_msg *msg = msg_of(fid);

	if (!begin(biased, msg, IBV_WR_RDMA_READ, buf, len, desc, context,
		   FI_RMA | FI_READ | FI_COMPLETION))
		return weft_calls_rma.read(fid, buf, len, desc, 0, remote, key, context);
	return finish_rma(biased, msg, remote, key, &msg->ep.stats.read);
}

WEFT_SHORT_WAY(atomic_readwrite,
	       (fid, buf, count, desc, result, result_desc, addr, remote, key, datatype, op,
		context),
	       struct fid_ep *fid, const void *buf, size_t count, void *desc, void *result,
	       void *result_desc, fi_addr_t addr, uint64_t remote, uint64_t key,
	       enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct weft_msg *msg = msg_of(fid);

	if (!weft_quick_is_fetch_add(buf, count, remote, datatype, op) ||
	    !begin(biased, msg, IBV_WR_ATOMIC_FETCH_AND_ADD, result, sizeof(uint64_t), result_desc,
		   context, FI_ATOMIC | FI_READ | FI_COMPLETION))
		return weft_calls_atomic.readwrite(fid, buf, count, desc, result, result_desc, addr,
						   remote, key, datatype, op, context);
	weft_quick_aim_fetch_add(&msg->qp.sendq, buf, remote, key);
	return finish(biased, msg, &msg->ep.stats.device_atomic);
}

WEFT_SHORT_WAY(msg_recv, (fid, buf, len, desc, addr, context), struct fid_ep *fid, void *buf,
	       size_t len, void *desc, fi_addr_t addr, void *context)
{
	struct weft_msg *msg = msg_of(fid);
	const struct weft_region *region = desc;
	struct weft_gate *gate = msg->ep.gate;
	struct weft_recvq *recvq = &msg->recvq;
	struct weft_recv *recv;
	int err;

	if (unlikely(!weft_gate_try(gate, biased) || !buf || !region || len - 1 >= INT32_MAX ||
		     recvq->chained || !(recv = weft_recvq_take(recvq)))) {
		weft_gate_quit(gate, biased);
		return weft_calls_msg.recv(fid, buf, len, desc, 0, context);
	}
	recv->slot.context = context;
	recv->slot.flags = weft_handle_of(fid)->rx_flags | FI_MSG | FI_RECV;
	recv->sge[0] = (struct ibv_sge){ (uintptr_t)buf, (uint32_t)len, region->lkey };
	recv->wr.num_sge = 1;
	err = weft_recvq_ring(recvq, recv);
	weft_gate_quit(msg->ep.gate, biased);
	return err;
}

void weft_plain_tune(struct weft_handle *handle)
{
	const struct weft_ep *ep = handle->ep;

	if (!(ep->unable & FI_RECV) && !(handle->rx_flags & FI_MULTI_RECV))
		handle->msg.recv = WEFT_SHORT_WAY_FOR(handle, msg_recv);
	if ((ep->unable & FI_SEND) || (handle->tx_flags & FI_FENCE))
		return;
	if (!(ep->counted & FI_SEND))
		handle->msg.inject = WEFT_SHORT_WAY_FOR(handle, msg_inject);
	if (!(ep->counted & FI_WRITE))
		handle->rma.inject = WEFT_SHORT_WAY_FOR(handle, rma_inject);
	if (!weft_handle_plain(handle, FI_INJECT))
		return;
	handle->msg.send = WEFT_SHORT_WAY_FOR(handle, msg_send);
	handle->rma.write = WEFT_SHORT_WAY_FOR(handle, rma_write);
	handle->rma.read = WEFT_SHORT_WAY_FOR(handle, rma_read);
	if (ep->domain->device.limits.atomics)
		handle->atomic.readwrite = WEFT_SHORT_WAY_FOR(handle, atomic_readwrite);
}
