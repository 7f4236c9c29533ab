/* What plain endpoints, their shared receive contexts and their short ways share. */
#ifndef WEFT_MSG_PLAIN_H
#define WEFT_MSG_PLAIN_H

#include "core/direct.h"
#include "msg/endpoint.h"

/* For struct weft_ep_class. */
ssize_t weft_plain_receive(struct weft_ep *ep, const struct weft_xfer *xfer);
int weft_plain_cancel(struct weft_ep *ep, void *context);
size_t weft_plain_room(struct weft_ep *ep, bool receive);
void weft_plain_tune(struct weft_handle *handle);

/* Reports a receive that failed or that carries CQ data. */
void weft_plain_report_unusual(struct weft_ep *ep, const struct weft_slot *slot,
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

#endif
