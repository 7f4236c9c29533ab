/*
 * The short ways of a plain endpoint: single-buffer calls through the queues' prebuilt requests.
 * Whenever one doesn't apply, the call goes the general way instead.
 */
#include "core/calls.h"
#include "msg/plain.h"

enum { NOT_QUICK = 1 };

#define INJECTED (FI_INJECT | WEFT_OWED)

static inline struct weft_msg *msg_of(struct fid_ep *fid)
{
	return weft_msg_of(weft_handle_of(fid)->ep);
}

/* Returns the send flags for this buffer, or -1 if it must go the general way. */
WEFT_INLINE int gather(struct weft_msg *msg, const void *buf, size_t len,
		       const struct weft_region *region, bool may_inline)
{
	struct weft_sendq *sendq = &msg->qp.sendq;

	if (unlikely(!buf || !weft_sendq_clear(sendq)))
		return -1;
	sendq->sge.addr = (uintptr_t)buf;
	sendq->sge.length = (uint32_t)len;
	if (may_inline && likely(len - 1 < msg->ep.inject_size))
		return IBV_SEND_INLINE;
	if (unlikely(!region || len - 1 >= msg->ep.max_message))
		return -1;
	sendq->sge.lkey = region->lkey;
	return 0;
}

WEFT_INLINE int post(struct fid_ep *fid, enum ibv_wr_opcode opcode, const void *buf, size_t len,
		     void *desc, uint64_t remote, uint64_t key, void *context, uint64_t flags)
{
	struct weft_msg *msg = msg_of(fid);
	struct fi_weft_stats *stats = &msg->ep.stats;
	struct weft_sendq *sendq = &msg->qp.sendq;
	int result = NOT_QUICK, send_flags;

	weft_gate_enter(msg->ep.gate);
	send_flags = gather(msg, buf, len, desc, opcode != IBV_WR_RDMA_READ);
	if (likely(send_flags >= 0)) {
		if (opcode != IBV_WR_SEND) {
			sendq->wr.wr.rdma.remote_addr = remote;
			sendq->wr.wr.rdma.rkey = (uint32_t)key;
		}
		result = weft_sendq_ring(sendq, opcode, (unsigned)send_flags, weft_report_slot,
					 context, flags);
		if (likely(!result))
			weft_traffic_add(opcode == IBV_WR_SEND	     ? &stats->eager :
					 opcode == IBV_WR_RDMA_WRITE ? &stats->write :
								       &stats->read,
					 len);
	}
	weft_gate_leave(msg->ep.gate);
	return result;
}

static ssize_t msg_send(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t addr,
			void *context)
{
	int result = post(fid, IBV_WR_SEND, buf, len, desc, 0, 0, context,
			  FI_MSG | FI_SEND | FI_COMPLETION);

	return result != NOT_QUICK ? result : weft_calls_msg.send(fid, buf, len, desc, 0, context);
}

static ssize_t msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t addr)
{
	int result = post(fid, IBV_WR_SEND, buf, len, NULL, 0, 0, NULL,
			  FI_MSG | FI_SEND | INJECTED | WEFT_SILENT);

	return result != NOT_QUICK ? result : weft_calls_msg.inject(fid, buf, len, 0);
}

static ssize_t rma_write(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			 fi_addr_t addr, uint64_t remote, uint64_t key, void *context)
{
	int result = post(fid, IBV_WR_RDMA_WRITE, buf, len, desc, remote, key, context,
			  FI_RMA | FI_WRITE | FI_COMPLETION);

	if (result != NOT_QUICK)
		return result;
	return weft_calls_rma.write(fid, buf, len, desc, 0, remote, key, context);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t addr,
			  uint64_t remote, uint64_t key)
{
	int result = post(fid, IBV_WR_RDMA_WRITE, buf, len, NULL, remote, key, NULL,
			  FI_RMA | FI_WRITE | INJECTED | WEFT_SILENT);

	return result != NOT_QUICK ? result : weft_calls_rma.inject(fid, buf, len, 0, remote, key);
}

static ssize_t rma_read(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
			uint64_t remote, uint64_t key, void *context)
{
	int result = post(fid, IBV_WR_RDMA_READ, buf, len, desc, remote, key, context,
			  FI_RMA | FI_READ | FI_COMPLETION);

	if (result != NOT_QUICK)
		return result;
	return weft_calls_rma.read(fid, buf, len, desc, 0, remote, key, context);
}

static ssize_t atomic_readwrite(struct fid_ep *fid, const void *buf, size_t count, void *desc,
				void *result, void *result_desc, fi_addr_t addr, uint64_t remote,
				uint64_t key, enum fi_datatype datatype, enum fi_op op,
				void *context)
{
	struct weft_msg *msg = msg_of(fid);
	struct weft_sendq *sendq = &msg->qp.sendq;
	uint64_t operand;
	int err = NOT_QUICK;

	weft_gate_enter(msg->ep.gate);
	if (likely(op == FI_SUM && count == 1 && (datatype == FI_INT64 || datatype == FI_UINT64) &&
		   buf && !(remote % sizeof(operand)) &&
		   !gather(msg, result, sizeof(operand), result_desc, false))) {
		memcpy(&operand, buf, sizeof(operand));
		weft_direct_atomic(&sendq->wr, FI_SUM, operand, 0, remote, key);
		err = weft_sendq_ring(sendq, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, weft_report_slot,
				      context, FI_ATOMIC | FI_READ | FI_COMPLETION);
		if (likely(!err))
			weft_traffic_add(&msg->ep.stats.device_atomic, sizeof(operand));
	}
	weft_gate_leave(msg->ep.gate);
	if (likely(err != NOT_QUICK))
		return err;
	return weft_calls_atomic.readwrite(fid, buf, count, desc, result, result_desc, addr, remote,
					   key, datatype, op, context);
}

static ssize_t msg_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
			void *context)
{
	struct weft_msg *msg = msg_of(fid);
	const struct weft_region *region = desc;
	struct weft_recvq *recvq = &msg->recvq;
	int result = NOT_QUICK;

	weft_gate_enter(msg->ep.gate);
	if (likely(buf && region && len - 1 < INT32_MAX && !recvq->chained && recvq->free)) {
		struct weft_recv *recv = weft_recvq_take(recvq);

		recv->slot.context = context;
		recv->slot.flags = weft_handle_of(fid)->rx_flags | FI_MSG | FI_RECV;
		recv->sge[0] = (struct ibv_sge){ (uintptr_t)buf, (uint32_t)len, region->lkey };
		recv->wr.num_sge = 1;
		result = weft_recvq_ring(recvq, recv);
	}
	weft_gate_leave(msg->ep.gate);
	return result != NOT_QUICK ? result : weft_calls_msg.recv(fid, buf, len, desc, 0, context);
}

void weft_plain_tune(struct weft_handle *handle)
{
	const struct weft_ep *ep = handle->ep;

	if (!(ep->unable & FI_RECV) && !(handle->rx_flags & FI_MULTI_RECV))
		handle->msg.recv = msg_recv;
	if ((ep->unable & FI_SEND) || (handle->tx_flags & FI_FENCE))
		return;
	if (!(ep->counted & FI_SEND))
		handle->msg.inject = msg_inject;
	if (!(ep->counted & FI_WRITE))
		handle->rma.inject = rma_inject;
	if (!weft_handle_plain(handle, FI_INJECT))
		return;
	handle->msg.send = msg_send;
	handle->rma.write = rma_write;
	handle->rma.read = rma_read;
	if (ep->domain->device.limits.atomics)
		handle->atomic.readwrite = atomic_readwrite;
}
