/* The plain class of connected endpoint: each call is one work request. */
#include "endpoint/msg/plain.h"
#include "base/log.h"
#include "endpoint/msg/class.h"

void weft_plain_report_unusual(struct weft_ep *ep, const struct weft_slot *slot,
			       const struct ibv_wc *wc, int err)
{
	struct fi_cq_tagged_entry entry = { .op_context = slot->context };
	bool written;

	if (err) {
		weft_direct_report_failure(ep, slot, wc, err);
		return;
	}
	written = wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM;
	entry.flags = FI_REMOTE_CQ_DATA | (written ? FI_RMA | FI_REMOTE_WRITE : FI_MSG | FI_RECV);
	entry.len = wc->byte_len;
	entry.data = be32toh(wc->imm_data);
	/* Nothing says where the write went. */
	if (written)
		weft_gpu_flush_all(&ep->domain->device->pd);
	else
		weft_traffic_add(&ep->stats.received, wc->byte_len);
	weft_report_received(ep, entry, slot->flags | (written ? FI_COMPLETION : 0),
			     FI_ADDR_NOTAVAIL);
}

int weft_plain_land(struct weft_ep *ep, struct weft_recv *recv, weft_reap *reap,
		    const struct ibv_wc *wc, int err)
{
	if (recv->reap == weft_reap_one)
		recv->reap = reap;
	if (err)
		return err;
	ep->gpu.direct += wc->opcode == IBV_WC_RECV ? wc->byte_len : 0;
	return weft_gpu_flush_all(&ep->domain->device->pd);
}

static weft_reap reap_received;

static void received(struct weft_recv *recv, const struct ibv_wc *wc, int err)
{
	struct weft_slot *slot = &recv->slot;
	struct weft_msg *msg = slot->owner;

	if (unlikely(slot->flags & WEFT_GPU))
		err = weft_plain_land(&msg->ep, recv, reap_received, wc, err);
	weft_recvq_release(&msg->recvq, slot);
	weft_plain_report(&msg->ep, slot, wc, err);
}

static const struct ibv_wc *reap_received(const struct ibv_wc *wc, const struct ibv_wc *end)
{
	struct weft_msg *msg = weft_slot_of(wc)->owner;

	return weft_plain_reap_run(&msg->ep, &msg->recvq, wc, end);
}

ssize_t weft_plain_receive(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	struct weft_msg *msg = weft_msg_of(ep);

	return msg->qp.channel.error ? -FI_ENOTCONN : weft_direct_receive(ep, &msg->recvq, xfer, 0);
}

static struct weft_recvq *recvq_of(struct weft_ep *ep)
{
	return &weft_msg_of(ep->srx ? ep->srx : ep)->recvq;
}

int weft_plain_cancel(struct weft_ep *ep, void *context)
{
	return weft_direct_cancel(recvq_of(ep), context);
}

size_t weft_plain_room(struct weft_ep *ep, bool receive)
{
	return receive ? weft_recvq_room(recvq_of(ep)) :
			 weft_channel_room(&weft_msg_of(ep)->qp.channel);
}

static int build_atomic(struct weft_msg *msg, const struct weft_xfer *xfer, struct ibv_send_wr *wr,
			struct ibv_sge *sge)
{
	struct weft_request request = { .opcode = weft_opcode_of_atomic(xfer->op),
					.remote = xfer->remote[0].addr,
					.key = xfer->remote[0].key };
	int err = 0;

	if (xfer->op != FI_ATOMIC_READ)
		weft_buffers_gather(&xfer->local, 0, &request.operand, sizeof(request.operand));
	if (xfer->form == WEFT_ATOMIC_COMPARE)
		weft_buffers_gather(&xfer->compare, 0, &request.compare, sizeof(request.compare));
	wr->opcode = weft_sendq_aim(wr, &request);
	if (xfer->form != WEFT_ATOMIC_PLAIN)
		return weft_direct_gather(wr, sge, &xfer->result, &msg->qp, false);

	if (!msg->discard.pd)
		err = weft_domain_alloc_region(msg->ep.domain, &msg->discard, sizeof(uint64_t),
					       "the results of atomics", NULL);
	*sge = (struct ibv_sge){ msg->discard.start, sizeof(uint64_t), msg->discard.lkey };
	wr->sg_list = sge;
	wr->num_sge = 1;
	wr->send_flags = 0;
	return err;
}

static int build(struct weft_msg *msg, const struct weft_xfer *xfer, struct ibv_send_wr *wr,
		 struct ibv_sge *sge)
{
	bool has_data = xfer->flags & FI_REMOTE_CQ_DATA, reads = xfer->flags & FI_READ;

	if (xfer->flags & FI_ATOMIC)
		return build_atomic(msg, xfer, wr, sge);
	if (has_data)
		wr->imm_data = htobe32((uint32_t)xfer->data);
	if (xfer->flags & FI_SEND) {
		wr->opcode = has_data ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
	} else {
		wr->opcode = has_data ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
		if (reads)
			wr->opcode = IBV_WR_RDMA_READ;
		wr->wr.rdma.remote_addr = xfer->remote[0].addr;
		wr->wr.rdma.rkey = (uint32_t)xfer->remote[0].key;
	}
	return weft_direct_gather(wr, sge, &xfer->local, &msg->qp,
				  !(xfer->flags & (FI_READ | WEFT_GPU)));
}

static int route(struct weft_ep *ep, fi_addr_t addr, struct weft_channel **channel)
{
	struct weft_msg *msg = weft_msg_of(ep);
	int err;

	*channel = &msg->qp.channel;
	if (likely(msg->state == WEFT_MSG_CONNECTED && !msg->qp.channel.error))
		return 0;
	err = weft_msg_state_error(msg);
	ep->stats.again_connecting += err == -FI_EAGAIN;
	return err;
}

/* The device keeps fences, but the caller of a write may look at its buffer before it posts. */
static bool admits(struct weft_channel *channel, uint64_t flags)
{
	return !(flags & FI_FENCE) || !(flags & FI_WRITE) || !weft_channel_awaits_read(channel);
}

static ssize_t transmit(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	struct fi_weft_stats *stats = &ep->stats;
	struct ibv_sge sge[WEFT_IOV_LIMIT];
	struct ibv_send_wr wr;
	struct weft_channel *channel;
	int err = route(ep, 0, &channel);

	if (!err)
		err = build(weft_msg_of(ep), xfer, &wr, sge);
	if (!err)
		err = weft_direct_post(ep, weft_qp_of(channel), &wr, xfer);
	if (err)
		return err;
	if (xfer->flags & FI_SEND)
		weft_traffic_add(&stats->eager, xfer->local.len);
	else if (xfer->flags & FI_ATOMIC)
		weft_traffic_add(&stats->device_atomic, xfer->len);
	else
		weft_traffic_add(xfer->flags & FI_READ ? &stats->read : &stats->write, xfer->len);
	return 0;
}

static void count(struct weft_ep *ep, struct fi_weft_stats *stats, struct weft_post_counts *posts)
{
	weft_sendq_count(&weft_msg_of(ep)->qp.channel, posts);
}

static void on_failure(struct weft_work *work)
{
	struct weft_msg *msg = weft_container(work, struct weft_msg, qp.channel.on_failure);
	int err = msg->qp.channel.error;

	if (!weft_qp_stop(&msg->qp.channel)) {
		weft_loop_retry(msg->ep.loop, work);
		return;
	}
	if (err != -FI_ECONNRESET && err != -FI_ECANCELED && msg->state == WEFT_MSG_CONNECTED)
		weft_warn("the connection to %s has failed: %s; see the error entries at both ends",
			  weft_addr_str(&msg->peer), fi_strerror(-err));
	weft_msg_ended(msg, err);
}

static int open_queues(struct weft_msg *msg)
{
	struct weft_ep *ep = &msg->ep;
	const struct weft_limits *limits = &ep->domain->port.limits;
	struct weft_qp_attr attr = {
		/* Any sender may ask for FI_DELIVERY_COMPLETE, which is the acknowledgement. */
		.in_place = true,
		.depth = ep->info->tx_attr->size,
		/* Protected transfers use more than a call has. */
		.max_sge = ep->caps & FI_RMA ? weft_min(WEFT_SEND_SGES, limits->max_sge) :
					       ep->iov_limit,
		.max_inline = limits->max_inline,
		.recvq = recvq_of(ep),
		.channel = { .owner = ep, .report = weft_report_slots, .failed = on_failure },
	};
	int err = weft_engine_choose_path(weft_engine_on(ep->loop));

	if (err)
		return err;
	if (ep->srx)
		weft_list_append(&weft_msg_of(ep->srx)->sharers, &msg->sharers);
	else
		err = weft_recvq_open(&msg->recvq, weft_engine_on(ep->loop),
				      ep->info->rx_attr->size, ep->iov_limit, false, received, msg);
	if (!err && !ep->srx)
		weft_recvq_reap_with(&msg->recvq, reap_received);
	if (!err)
		err = weft_qp_open(&msg->qp, weft_engine_on(ep->loop), &attr);
	msg->qp.may_stall = true;
	return err;
}

static void stop(struct weft_msg *msg)
{
	weft_qp_await_stop(&msg->qp);
	weft_lock_enter(msg->ep.lock);
	weft_qp_close(&msg->qp);
	weft_recvq_close(&msg->recvq);
	weft_list_remove(&msg->sharers);
	weft_msg_detach(msg);
	weft_lock_leave(msg->ep.lock);
	weft_region_free(&msg->discard);
}

static int start_loop(struct weft_ep *ep)
{
	struct weft_loop *loop;
	int err;

	if (ep->srx)
		return weft_ep_start(ep, ep->srx->loop);
	err = weft_msg_loop(ep, &loop);
	if (err)
		return err;
	err = weft_ep_start(ep, loop);
	weft_loop_put(loop);
	return err;
}

static int enable(struct weft_ep *ep)
{
	int err = start_loop(ep);

	return err ? err : weft_msg_finish_enable(weft_msg_of(ep), open_queues, stop);
}

static void close_plain(struct weft_ep *ep)
{
	weft_msg_close(weft_msg_of(ep), stop);
}

const struct weft_ep_class weft_plain_class = {
	.transmit = transmit,
	.receive = weft_plain_receive,
	.cancel = weft_plain_cancel,
	.route = route,
	.admits = admits,
	.room = weft_plain_room,
	.count = count,
	.enable = enable,
	.tune = weft_plain_tune,
	.close = close_plain,
	.cm = &weft_msg_cm_ops,
};
