/*
 * Transfers that are one work request on the application's own registered buffers, as on plain MSG
 * and DGRAM endpoints. Under the lock.
 */
#ifndef WEFT_ENDPOINT_DIRECT_DIRECT_H
#define WEFT_ENDPOINT_DIRECT_DIRECT_H

#include "api/completion/report.h"
#include "transport/verbs/sendq.h"

/*
 * Fills in wr's SGEs from `sge`, which has room for WEFT_IOV_LIMIT, inline if `may_inline` and they
 * fit. Returns -FI_EINVAL, with a log line, if a descriptor is needed and missing.
 */
int weft_direct_gather(struct ibv_send_wr *wr, struct ibv_sge *sge,
		       const struct weft_buffers *buffers, const struct weft_qp *qp,
		       bool may_inline);

/* Posts a receive. The first `skip` SGEs of each entry are the queue owner's, and are kept. */
int weft_direct_receive(struct weft_ep *ep, struct weft_recvq *queue, const struct weft_xfer *xfer,
			size_t skip);

/* Posts `wr` for `xfer`, to end through weft_report_slot. Polls once if the queue is full. */
int weft_direct_post(struct weft_ep *ep, struct weft_qp *qp, struct ibv_send_wr *wr,
		     const struct weft_xfer *xfer);

/* Reports a receive that failed. */
void weft_direct_report_failure(struct weft_ep *ep, const struct weft_slot *slot,
				const struct ibv_wc *wc, int err);

/* fi_cancel: the device never gives a receive back, so -FI_EBUSY if it has it, else 0. */
int weft_direct_cancel(struct weft_recvq *queue, void *context);

#endif
