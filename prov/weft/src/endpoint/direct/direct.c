/* Turns a transfer on registered buffers into one work request. */
#include "endpoint/direct/direct.h"
#include "base/log.h"
#include "transport/verbs/status.h"

static int fill(struct ibv_sge *sge, const struct weft_buffers *buffers, bool keyed)
{
	for (size_t i = 0; i < buffers->count; i++) {
		const struct weft_region *region = weft_desc_region(buffers->desc[i]);
		const struct iovec *iov = &buffers->iov[i];

		if (keyed && !region) {
			weft_warn("a buffer of %zu bytes has no descriptor; this endpoint has "
				  "FI_MR_LOCAL, so register it and pass fi_mr_desc()",
				  iov->iov_len);
			return -FI_EINVAL;
		}
		/* A receive buffer may be longer than any message. */
		sge[i] = (struct ibv_sge){ (uintptr_t)iov->iov_base,
					   (uint32_t)weft_min(iov->iov_len, 1U << 31),
					   keyed ? region->lkey : 0 };
	}
	return 0;
}

int weft_direct_gather(struct ibv_send_wr *wr, struct ibv_sge *sge,
		       const struct weft_buffers *buffers, const struct weft_qp *qp,
		       bool may_inline)
{
	bool inlined = may_inline && buffers->len <= qp->channel.caps.inline_size;

	wr->sg_list = sge;
	wr->num_sge = (int)buffers->count;
	wr->send_flags = inlined && buffers->len ? IBV_SEND_INLINE : 0;
	return fill(sge, buffers, !inlined);
}

int weft_direct_receive(struct weft_ep *ep, struct weft_recvq *queue, const struct weft_xfer *xfer,
			size_t skip)
{
	struct ibv_sge sge[WEFT_IOV_LIMIT];
	struct weft_recv *recv = NULL;
	int err = fill(sge, &xfer->local, true);

	if (!err) {
		recv = weft_recvq_take(queue);
		err = recv ? 0 : -FI_EAGAIN;
	}
	if (recv) {
		/* irdma uses a first SGE even when the count is 0, so leave no old buffer there. */
		recv->sge[skip] = (struct ibv_sge){ 0 };
		for (size_t i = 0; i < xfer->local.count; i++)
			recv->sge[skip + i] = sge[i];
		recv->wr.num_sge = (int)(skip + xfer->local.count);
		recv->slot.context = xfer->context;
		recv->slot.flags = xfer->flags;
		/* That keeps it out of a run: see weft_plain_land. */
		if (unlikely(xfer->flags & WEFT_GPU) && !queue->audit.end)
			recv->reap = weft_reap_one;
		err = weft_recvq_post(queue, recv, xfer->flags);
	}
	if (err)
		weft_recvq_flush(queue);
	ep->stats.again_receive_queue += err == -FI_EAGAIN;
	return err;
}

static void report_gpu_read(struct weft_slot *slot, const struct weft_status *status, int err)
{
	const struct weft_ep *ep = slot->owner;

	weft_report_slot(slot, status, err ? err : weft_gpu_flush_all(&ep->domain->device->pd));
}

/* Even one that nobody hears of is waited for, since a later completion may stand for it. */
WEFT_NOINLINE static int post_gpu(struct weft_ep *ep, struct weft_qp *qp, struct ibv_send_wr *wr,
				  const struct weft_xfer *xfer)
{
	bool reads = xfer->flags & FI_READ;
	int err = weft_sendq_post(qp, wr, reads ? report_gpu_read : weft_report_slot, xfer->context,
				  reads ? xfer->flags : weft_report_silence(ep, xfer->flags));

	for (size_t i = 0; !err && i < xfer->local.count; i++)
		if (weft_desc_is_gpu(xfer->local.desc[i]))
			ep->gpu.direct += xfer->local.iov[i].iov_len;
	return err;
}

int weft_direct_post(struct weft_ep *ep, struct weft_qp *qp, struct ibv_send_wr *wr,
		     const struct weft_xfer *xfer)
{
	int err;

	/* The caller may only be reading another CQ, or none, while it injects. */
	if (!weft_channel_room(&qp->channel))
		weft_loop_poll(ep->loop);
	if (unlikely(xfer->flags & WEFT_GPU))
		err = post_gpu(ep, qp, wr, xfer);
	else
		err = weft_sendq_post(qp, wr, weft_report_slot, xfer->context,
				      weft_report_silence(ep, xfer->flags));
	ep->stats.again_send_queue += err == -FI_EAGAIN;
	return err;
}

void weft_direct_report_failure(struct weft_ep *ep, const struct weft_slot *slot,
				const struct ibv_wc *wc, int err)
{
	struct weft_status status = weft_status_of(wc);

	weft_report_failure(ep, slot->context, slot->flags, err, &status);
}

int weft_direct_cancel(struct weft_recvq *queue, void *context)
{
	weft_engine_drain(queue->engine);
	return weft_recvq_holds(queue, context) ? -FI_EBUSY : 0;
}
