/* What plain endpoints, their shared receive contexts and their fast paths share. */
#ifndef WEFT_ENDPOINT_MSG_PLAIN_H
#define WEFT_ENDPOINT_MSG_PLAIN_H

#include "endpoint/direct/direct.h"
#include "endpoint/msg/endpoint.h"

/* For struct weft_ep_class. */
ssize_t weft_plain_receive(struct weft_ep *ep, const struct weft_xfer *xfer);
int weft_plain_cancel(struct weft_ep *ep, void *context);
size_t weft_plain_room(struct weft_ep *ep, bool receive);
void weft_plain_tune(struct weft_handle *handle);
void weft_plain_tune_mlx5(struct weft_handle *handle); /* a part of that */

/* Reports a receive that failed or that carries CQ data. */
void weft_plain_report_unusual(struct weft_ep *ep, const struct weft_slot *slot,
			       const struct ibv_wc *wc, int err);

/*
 * For a receive with WEFT_GPU, which ends alone: sees that the GPU can see the message, and gives
 * the entry back its queue's `reap`. Returns the receive's error.
 */
int weft_plain_land(struct weft_ep *ep, struct weft_recv *recv, weft_reap *reap,
		    const struct ibv_wc *wc, int err);

/* Reports any receive. */
WEFT_INLINE void weft_plain_report(struct weft_ep *ep, const struct weft_slot *slot,
				   const struct ibv_wc *wc, int err)
{
	if (unlikely(err || wc->wc_flags & IBV_WC_WITH_IMM)) {
		weft_plain_report_unusual(ep, slot, wc, err);
		return;
	}
	weft_traffic_add(&ep->stats.received, wc->byte_len);
	weft_report_received(ep,
			     (struct fi_cq_tagged_entry){ .op_context = slot->context,
							  .flags = FI_RECV | FI_MSG,
							  .len = wc->byte_len },
			     slot->flags, FI_ADDR_NOTAVAIL);
}

/* The body of a `reap` for receives: takes a run of ordinary messages to this endpoint. */
WEFT_INLINE const struct ibv_wc *weft_plain_reap_run(struct weft_ep *ep, struct weft_recvq *queue,
						     const struct ibv_wc *wc,
						     const struct ibv_wc *end)
{
	const struct ibv_wc *first = wc;
	struct weft_slot *spare = queue->free;
	struct weft_cq *cq = ep->rx_cq;
	weft_reap *reap = weft_recv_of(weft_slot_of(wc))->reap;
	uint32_t qp_number = wc->qp_num;
	size_t bytes = 0, count, stride;
	char *to;

	if (!(ep->rx_always & ep->rx_allowed) || (ep->counted & FI_RECV) ||
	    (wc->wc_flags & IBV_WC_WITH_IMM) || !weft_cq_is_fast(cq, (size_t)(end - wc)))
		return weft_reap_one(wc, end);
	to = cq->write;
	stride = cq->stride;
	do {
		struct weft_slot *slot = weft_slot_of(wc);

		*(struct fi_cq_tagged_entry *)(void *)to = (struct fi_cq_tagged_entry){
			.op_context = slot->context, .flags = FI_RECV | FI_MSG, .len = wc->byte_len
		};
		to += stride;
		bytes += wc->byte_len;
		spare = weft_recv_free(slot, spare);
	} while (++wc != end && !(wc->status | (wc->wc_flags & IBV_WC_WITH_IMM)) &&
		 wc->qp_num == qp_number && !weft_slot_of(wc)->channel &&
		 weft_recv_of(weft_slot_of(wc))->reap == reap);
	count = (size_t)(wc - first);
	weft_recvq_release_run(queue, spare, count);
	weft_cq_wrote(cq, to, count);
	ep->stats.received.messages += count;
	ep->stats.received.bytes += bytes;
	return wc;
}

#endif
