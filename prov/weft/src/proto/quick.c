/*
 * The short ways of an endpoint that speaks weft's packets: single-buffer calls that need one work
 * request, or none. Whenever one doesn't apply, the call goes the general way instead.
 */
#include "core/calls.h"
#include "core/direct.h"
#include "proto/atomic.h"
#include "proto/framed.h"
#include "proto/post.h"
#include "proto/receive.h"

enum { NOT_QUICK = 1 };

#define INJECTED (FI_INJECT | WEFT_OWED)

static inline struct weft_framed *framed_of(struct fid_ep *fid)
{
	return weft_framed_of(weft_handle_of(fid)->ep);
}

WEFT_INLINE int send_short(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t addr,
			   uint64_t tag, uint64_t data, void *context, uint64_t flags)
{
	unsigned packet_flags =
		weft_space_of(flags) | (flags & FI_REMOTE_CQ_DATA ? WEFT_PACKET_HAS_DATA : 0);
	struct weft_framed *framed = framed_of(fid);
	uint8_t packet[WEFT_INLINE_MAX], *body;
	int result = NOT_QUICK;
	struct weft_conn *conn;

	weft_gate_enter(framed->ep.gate);
	conn = weft_framed_conn(framed, addr);
	if (likely(conn && len < conn->short_limit && (buf || !len) && conn->credits &&
		   weft_sendq_clear(&conn->qp.sendq))) {
		struct weft_sendq *sendq = &conn->qp.sendq;

		body = weft_packet_encode_short(packet, packet_flags, len, tag, data);
		weft_copy_short(body, buf, len);
		sendq->sge.addr = (uintptr_t)packet;
		sendq->sge.length = (uint32_t)((size_t)(body - packet) + len);
		result = weft_sendq_ring(sendq, IBV_WR_SEND, IBV_SEND_INLINE, weft_post_xfer_done,
					 context, flags | FI_SEND);
		if (likely(!result)) {
			conn->credits--;
			weft_traffic_add(&framed->ep.stats.eager, len);
		}
	}
	weft_gate_leave(framed->ep.gate);
	return result;
}

static ssize_t msg_send(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t addr,
			void *context)
{
	int result = send_short(fid, buf, len, addr, 0, 0, context, FI_MSG | FI_COMPLETION);

	return result != NOT_QUICK ? result :
				     weft_calls_msg.send(fid, buf, len, desc, addr, context);
}

static ssize_t msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t addr)
{
	int result = send_short(fid, buf, len, addr, 0, 0, NULL, FI_MSG | INJECTED | WEFT_SILENT);

	return result != NOT_QUICK ? result : weft_calls_msg.inject(fid, buf, len, addr);
}

static ssize_t tagged_send(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			   fi_addr_t addr, uint64_t tag, void *context)
{
	int result = send_short(fid, buf, len, addr, tag, 0, context, FI_TAGGED | FI_COMPLETION);

	return result != NOT_QUICK ?
		       result :
		       weft_calls_tagged.send(fid, buf, len, desc, addr, tag, context);
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			       uint64_t data, fi_addr_t addr, uint64_t tag, void *context)
{
	int result = send_short(fid, buf, len, addr, tag, data, context,
				FI_TAGGED | FI_REMOTE_CQ_DATA | FI_COMPLETION);

	if (result != NOT_QUICK)
		return result;
	return weft_calls_tagged.senddata(fid, buf, len, desc, data, addr, tag, context);
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t addr,
			     uint64_t tag)
{
	int result =
		send_short(fid, buf, len, addr, tag, 0, NULL, FI_TAGGED | INJECTED | WEFT_SILENT);

	return result != NOT_QUICK ? result : weft_calls_tagged.inject(fid, buf, len, addr, tag);
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
				 fi_addr_t addr, uint64_t tag)
{
	int result = send_short(fid, buf, len, addr, tag, data, NULL,
				FI_TAGGED | FI_REMOTE_CQ_DATA | INJECTED | WEFT_SILENT);

	return result != NOT_QUICK ? result :
				     weft_calls_tagged.injectdata(fid, buf, len, data, addr, tag);
}

WEFT_INLINE int receive_one(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
			    uint64_t tag, uint64_t ignore, void *context, uint64_t kind)
{
	struct weft_framed *framed = framed_of(fid);
	struct weft_inbox *inbox = framed->inbox;
	struct weft_receive *receive;

	if (unlikely(!buf) && len)
		return -FI_EINVAL;
	weft_gate_enter(framed->ep.gate);
	receive = weft_pool_get(&inbox->receives);
	if (likely(receive)) {
		receive->wanted.tag = tag;
		receive->wanted.ignore = ignore;
		receive->wanted.source = addr | framed->any_source;
		receive->context = context;
		receive->flags = (weft_handle_of(fid)->rx_flags & FI_COMPLETION) | kind | FI_RECV;
		receive->room = (ssize_t)len;
		weft_buffers_one(&receive->buffers, buf, len, desc);
		weft_receive_post(inbox, &inbox->match[weft_space_of(kind)], receive);
	}
	weft_gate_leave(framed->ep.gate);
	return receive ? 0 : -FI_ENOMEM;
}

static ssize_t msg_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
			void *context)
{
	return receive_one(fid, buf, len, desc, addr, 0, 0, context, FI_MSG);
}

static ssize_t tagged_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
			   uint64_t tag, uint64_t ignore, void *context)
{
	return receive_one(fid, buf, len, desc, addr, tag, ignore, context, FI_TAGGED);
}

WEFT_INLINE int write_short(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t addr,
			    uint64_t remote, uint64_t key, void *context, uint64_t flags)
{
	struct weft_framed *framed = framed_of(fid);
	int result = NOT_QUICK;
	struct weft_conn *conn;

	weft_gate_enter(framed->ep.gate);
	conn = weft_framed_conn(framed, addr);
	if (likely(conn && len < conn->short_write_limit && len && buf &&
		   weft_sendq_clear(&conn->qp.sendq))) {
		struct weft_sendq *sendq = &conn->qp.sendq;

		sendq->sge.addr = (uintptr_t)buf;
		sendq->sge.length = (uint32_t)len;
		sendq->wr.wr.rdma.remote_addr = remote;
		sendq->wr.wr.rdma.rkey = (uint32_t)key;
		result = weft_sendq_ring(sendq, IBV_WR_RDMA_WRITE, IBV_SEND_INLINE,
					 weft_report_slot, context, flags | FI_RMA | FI_WRITE);
		if (likely(!result))
			weft_traffic_add(&framed->ep.stats.write, len);
	}
	weft_gate_leave(framed->ep.gate);
	return result;
}

static ssize_t rma_write(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			 fi_addr_t addr, uint64_t remote, uint64_t key, void *context)
{
	int result = write_short(fid, buf, len, addr, remote, key, context, FI_COMPLETION);

	if (result != NOT_QUICK)
		return result;
	return weft_calls_rma.write(fid, buf, len, desc, addr, remote, key, context);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t addr,
			  uint64_t remote, uint64_t key)
{
	uint64_t flags = weft_report_silence(&framed_of(fid)->ep, FI_WRITE | INJECTED);
	int result = write_short(fid, buf, len, addr, remote, key, NULL, flags);

	return result != NOT_QUICK ? result :
				     weft_calls_rma.inject(fid, buf, len, addr, remote, key);
}

static void fetch_done(struct weft_slot *slot, const struct ibv_wc *wc, int err)
{
	struct weft_cell *cell = slot->context;
	struct weft_ep *ep = slot->owner;

	weft_staging_put_cell(&weft_framed_of(ep)->inbox->staging, cell);
	if (unlikely(err)) {
		weft_report_failure(ep, cell->context, slot->flags, err, wc);
		return;
	}
	memcpy(cell->result, &cell->value, sizeof(cell->value));
	weft_report_sent(ep, cell->context, FI_ATOMIC | FI_READ | FI_COMPLETION);
}

WEFT_INLINE int fetch_add(struct weft_framed *framed, const void *buf, void *result, fi_addr_t addr,
			  uint64_t remote, uint64_t key, void *context)
{
	struct weft_staging *staging = &framed->inbox->staging;
	struct weft_conn *conn = weft_framed_conn(framed, addr);
	struct weft_cell *cell = staging->free_cells;
	struct weft_sendq *sendq;
	uint64_t operand;
	int err;

	if (unlikely(!conn || !conn->short_atomics || !cell || !weft_sendq_clear(&conn->qp.sendq)))
		return NOT_QUICK;
	sendq = &conn->qp.sendq;
	cell->result = result;
	cell->context = context;
	memcpy(&operand, buf, sizeof(operand));
	sendq->sge = (struct ibv_sge){ (uintptr_t)&cell->value, sizeof(cell->value),
				       staging->region.lkey };
	weft_direct_atomic(&sendq->wr, FI_SUM, operand, 0, remote, key);
	err = weft_sendq_ring(sendq, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, fetch_done, cell,
			      FI_ATOMIC | FI_READ | FI_COMPLETION);
	if (likely(!err)) {
		staging->free_cells = cell->next;
		weft_traffic_add(&framed->ep.stats.device_atomic, sizeof(operand));
	}
	return err;
}

static ssize_t atomic_readwrite(struct fid_ep *fid, const void *buf, size_t count, void *desc,
				void *result, void *result_desc, fi_addr_t addr, uint64_t remote,
				uint64_t key, enum fi_datatype datatype, enum fi_op op,
				void *context)
{
	struct weft_framed *framed = framed_of(fid);

	if (likely(op == FI_SUM && count == 1 && weft_atomic_suits_device(datatype) && buf &&
		   result && !(remote % sizeof(uint64_t)))) {
		int err;

		weft_gate_enter(framed->ep.gate);
		err = fetch_add(framed, buf, result, addr, remote, key, context);
		weft_gate_leave(framed->ep.gate);
		if (likely(err != NOT_QUICK))
			return err;
	}
	return weft_calls_atomic.readwrite(fid, buf, count, desc, result, result_desc, addr, remote,
					   key, datatype, op, context);
}

static void tune_transmits(struct weft_handle *handle)
{
	const uint64_t answered = FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

	if (handle->tx_flags & FI_FENCE)
		return;
	handle->rma.inject = rma_inject;
	if (!(handle->ep->counted & FI_SEND)) {
		handle->msg.inject = msg_inject;
		handle->tagged.inject = tagged_inject;
		handle->tagged.injectdata = tagged_injectdata;
	}
	if (weft_handle_plain(handle, 0)) {
		handle->rma.write = rma_write;
		handle->atomic.readwrite = atomic_readwrite;
	}
	if (weft_handle_plain(handle, answered)) {
		handle->msg.send = msg_send;
		handle->tagged.send = tagged_send;
		handle->tagged.senddata = tagged_senddata;
	}
}

void weft_framed_tune(struct weft_handle *handle)
{
	struct weft_framed *framed = weft_framed_of(handle->ep);

	if (!(handle->ep->unable & FI_SEND))
		tune_transmits(handle);
	if ((handle->ep->unable & FI_RECV) || (framed->lane_bits && !framed->any_source))
		return;
	handle->tagged.recv = tagged_recv;
	if (!(handle->rx_flags & FI_MULTI_RECV))
		handle->msg.recv = msg_recv;
}
