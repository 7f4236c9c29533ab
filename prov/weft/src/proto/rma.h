/* Reads and writes, which need no call at the target, and the notices that tell it of them. */
#ifndef WEFT_PROTO_RMA_H
#define WEFT_PROTO_RMA_H

#include "proto/op.h"

/* The first step of the application's reads and writes. */
weft_step weft_rma_step;

/* Moves xfer.len bytes between xfer.local and xfer.remote. */
weft_step weft_rma_step_transfer;

/*
 * Describes the next request of that, as far as one buffer at each end reaches, but for its `done`.
 * Returns the index of ours.
 */
size_t weft_rma_next(const struct weft_op *op, struct weft_request *request, struct weft_sge *sge);

/* The last step of an access that the device has made: a notice, if the target needs one. */
weft_step weft_rma_step_notice;

const char *weft_rma_on_notice(struct weft_conn *conn, const struct weft_packet *packet);

/*
 * Tells the application that a peer has accessed packet->segments. `kind` is as entries show it.
 * An atomic that `fetched` is a read to the endpoint's counters, and still a write to the region's.
 */
void weft_rma_announce(struct weft_conn *conn, const struct weft_packet *packet, uint64_t kind,
		       bool fetched);

/* Whether that tells it anything of an access that has no CQ data. */
static inline bool weft_rma_is_watched(const struct weft_ep *ep)
{
	return (ep->caps & FI_RMA_EVENT) || (ep->counted & WEFT_REMOTE_FLAGS);
}

static inline bool weft_rma_needs_notice(const struct weft_op *op)
{
	/* Our own writes only ask whether the peer is alive. */
	if (op->xfer.flags & WEFT_HOOKED)
		return false;
	return op->conn->params.rma_events || (op->xfer.flags & FI_REMOTE_CQ_DATA);
}

#endif
