/* The shared receive context of plain endpoints: the application's buffers on an SRQ. */
#include "endpoint/msg/msg.h"
#include "endpoint/msg/plain.h"
#include <stdlib.h>

/* Who hears of a buffer that ended with no queue pair: refused by the device, or swallowed. */
static struct weft_ep *first_sharer(struct weft_msg *srx)
{
	weft_list_each (&srx->sharers, struct weft_msg, sharers, msg)
		if (!msg->ep.closing)
			return &msg->ep;
	return NULL;
}

static struct weft_ep *reporter(struct weft_ep *srx)
{
	struct weft_ep *sharer = first_sharer(weft_msg_of(srx));

	return sharer ? sharer : srx;
}

static weft_reap reap_received;

static void received(struct weft_recv *recv, const struct ibv_wc *wc, int err)
{
	struct weft_slot *slot = &recv->slot;
	struct weft_msg *srx = slot->owner;
	struct weft_qp *qp = weft_qp_find(srx->recvq.engine, wc->qp_num);
	struct weft_ep *ep =
		likely(qp) ? &weft_container(qp, struct weft_msg, qp)->ep : first_sharer(srx);

	/* With nobody to tell, the buffer stays the context's and goes back on its queue. */
	if (unlikely(!ep || ep->closing)) {
		weft_recvq_recycle(&srx->recvq, recv);
		weft_loop_retry(srx->ep.loop, &srx->recvq.flush);
		return;
	}
	if (unlikely(slot->flags & WEFT_GPU))
		err = weft_plain_land(ep, recv, reap_received, wc, err);
	weft_recvq_release(&srx->recvq, slot);
	weft_plain_report(ep, slot, wc, err);
}

static const struct ibv_wc *reap_received(const struct ibv_wc *wc, const struct ibv_wc *end)
{
	struct weft_msg *srx = weft_slot_of(wc)->owner;
	struct weft_qp *qp = weft_qp_find(srx->recvq.engine, wc->qp_num);

	if (unlikely(!qp))
		return weft_reap_one(wc, end);
	return weft_plain_reap_run(&weft_container(qp, struct weft_msg, qp)->ep, &srx->recvq, wc,
				   end);
}

static int enable(struct weft_ep *ep)
{
	struct weft_msg *srx = weft_msg_of(ep);
	size_t depth = ep->info->rx_attr->size;
	int err = weft_ep_start_own(ep, depth);

	if (err)
		return err;
	weft_lock_enter(ep->lock);
	err = weft_engine_choose_path(weft_engine_on(ep->loop));
	if (!err)
		err = weft_recvq_open(&srx->recvq, weft_engine_on(ep->loop), depth, ep->iov_limit,
				      true, received, srx);
	if (!err)
		weft_recvq_reap_with(&srx->recvq, reap_received);
	weft_lock_leave(ep->lock);
	return err;
}

static void close_srx(struct weft_ep *ep)
{
	if (ep->lock) {
		weft_lock_enter(ep->lock);
		weft_recvq_close(&weft_msg_of(ep)->recvq);
		weft_lock_leave(ep->lock);
	}
	weft_ep_destroy(ep);
	free(weft_msg_of(ep));
}

static const struct weft_ep_class srx_class = {
	.receive = weft_plain_receive,
	.cancel = weft_plain_cancel,
	.reporter = reporter,
	.room = weft_plain_room,
	.enable = enable,
	.tune = weft_plain_tune,
	.close = close_srx,
};

int weft_plain_srx_open(struct weft_domain *domain, const struct fi_rx_attr *attr,
			struct fid_ep **fid, void *context)
{
	struct weft_msg *srx = calloc(1, sizeof(*srx));

	if (!srx)
		return -FI_ENOMEM;
	weft_list_init(&srx->sharers);
	return weft_srx_open(&srx->ep, &srx_class, domain, attr, fid, context);
}
