/*
 * Sends and receives datagrams. Every send is signalled: there is no empty write to post after an
 * unsignalled one, so nothing else could tell a closing endpoint that an inject has left.
 */
#include "endpoint/dgram/transfer.h"
#include "api/ep/calls.h"
#include "endpoint/dgram/resolve.h"
#include "endpoint/direct/direct.h"
#include <endian.h>

static int post(struct weft_dgram *dgram, const struct weft_xfer *xfer)
{
	struct weft_qp *qp = &dgram->qp;
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND };
	struct ibv_sge sge[WEFT_IOV_LIMIT];
	const struct weft_ud_path *path;
	int err;

	/* First, since polling may replace a failed queue pair, and every path with it. */
	if (!weft_channel_room(&qp->channel) || dgram->qp.channel.error)
		weft_loop_poll(dgram->ep.loop);
	if (dgram->qp.channel.error)
		return qp->qp ? -FI_EAGAIN : dgram->qp.channel.error;
	err = weft_direct_gather(&wr, sge, &xfer->local, qp, true);
	if (!err)
		err = weft_resolve(dgram, xfer->addr, &path);
	if (err)
		return err;
	weft_ud_path_apply(path, &wr);
	if (xfer->flags & FI_REMOTE_CQ_DATA) {
		wr.opcode = IBV_WR_SEND_WITH_IMM;
		wr.imm_data = htobe32((uint32_t)xfer->data);
	}
	err = weft_sendq_post(qp, &wr, weft_report_slot, xfer->context, xfer->flags);
	dgram->ep.stats.again_send_queue += err == -FI_EAGAIN;
	return err;
}

ssize_t weft_dgram_transmit(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	int err = post(weft_dgram_of(ep), xfer);

	if (err)
		weft_loop_flush(ep->loop);
	else
		weft_traffic_add(&ep->stats.eager, xfer->local.len);
	return err;
}

ssize_t weft_dgram_receive(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	struct weft_dgram *dgram = weft_dgram_of(ep);

	if (!ep->srx && !dgram->qp.qp)
		return dgram->qp.channel.error;
	return weft_dgram_rx_post(dgram->rx, ep, xfer);
}

int weft_dgram_cancel(struct weft_ep *ep, void *context)
{
	return weft_direct_cancel(&weft_dgram_of(ep)->rx->queue, context);
}

/* Returns false, having done nothing, if the call must take the general path. */
WEFT_INLINE bool send_fast(struct weft_ep *ep, struct ibv_sge sge, unsigned send_flags,
			   fi_addr_t addr, void *context, uint64_t flags, int *err)
{
	struct weft_dgram *dgram = weft_dgram_of(ep);
	struct weft_qp *qp = &dgram->qp;
	const struct weft_ud_path *path;
	bool clear;

	weft_lock_enter(ep->lock);
	path = weft_resolved(dgram, addr);
	clear = path && weft_sendq_clear(qp, false);
	if (likely(clear)) {
		qp->sge = sge;
		weft_ud_path_apply(path, &qp->wr);
		weft_sendq_fill(qp, IBV_WR_SEND, send_flags, weft_report_slot, context,
				FI_SEND | FI_MSG | flags);
		*err = weft_sendq_ring(qp);
		if (unlikely(*err))
			*err = weft_sendq_refused(qp, *err);
		if (likely(!*err))
			weft_traffic_add(&ep->stats.eager, sge.length);
	}
	weft_lock_leave(ep->lock);
	return clear;
}

static ssize_t fast_send(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			 fi_addr_t addr, void *context)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	const struct weft_region *region = desc;
	int err;

	if (likely(buf && region && len - 1 < ep->max_message) &&
	    send_fast(ep, (struct ibv_sge){ (uintptr_t)buf, (uint32_t)len, region->lkey },
		      len <= ep->inject_size ? IBV_SEND_INLINE : 0, addr, context, FI_COMPLETION,
		      &err))
		return err;
	return weft_calls_msg.send(fid, buf, len, desc, addr, context);
}

static ssize_t fast_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t addr)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	int err;

	if (likely(buf && len - 1 < ep->inject_size) &&
	    send_fast(ep, (struct ibv_sge){ (uintptr_t)buf, (uint32_t)len, 0 }, IBV_SEND_INLINE,
		      addr, NULL, FI_INJECT | WEFT_OWED, &err))
		return err;
	return weft_calls_msg.inject(fid, buf, len, addr);
}

void weft_dgram_tune(struct weft_handle *handle)
{
	struct weft_ep *ep = handle->ep;

	if (!(ep->caps & FI_SEND) || ep->inject_size > ep->max_message)
		return;
	handle->msg.inject = fast_inject;
	if (weft_handle_plain(handle, FI_INJECT | FI_MORE | FI_FENCE))
		handle->msg.send = fast_send;
}
