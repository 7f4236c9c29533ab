/*
 * A plain endpoint on a device with no RNR retry, where a send may not reach the wire before its
 * buffer is posted. It is a framed endpoint that keeps a plain one's order of completions.
 */
#include "endpoint/msg/class.h"

static enum weft_ending ending_of(const struct weft_msg *msg, const struct weft_xfer *xfer)
{
	if (xfer->flags & FI_ATOMIC)
		return WEFT_ENDS_BY_REPLY;
	if (!(xfer->flags & FI_SEND))
		return WEFT_ENDS_IN_TURN;
	if (xfer->local.len > msg->conn.params.eager_size)
		return WEFT_ENDS_WHEN_FETCHED;
	return xfer->flags & FI_DELIVERY_COMPLETE ? WEFT_ENDS_BY_REPLY : WEFT_ENDS_IN_TURN;
}

/* Replies come in order. Whatever else follows a transmit that the peer ends could pass it. */
ssize_t weft_emulated_transmit(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	struct weft_msg *msg = weft_msg_of(ep);
	enum weft_ending before = msg->conn.unfinished ? msg->last_ending : WEFT_ENDS_IN_TURN;
	enum weft_ending ending = ending_of(msg, xfer);
	struct weft_xfer fenced;
	ssize_t err;

	if (msg->state != WEFT_MSG_CONNECTED) {
		err = weft_msg_state_error(msg);
		ep->stats.again_connecting += err == -FI_EAGAIN;
		return err;
	}
	if (before == WEFT_ENDS_WHEN_FETCHED ||
	    (before == WEFT_ENDS_BY_REPLY && ending != before)) {
		fenced = *xfer;
		fenced.flags |= FI_FENCE;
		xfer = &fenced;
	}
	/* A reply may come before the device has acknowledged what was posted earlier. */
	err = ending == WEFT_ENDS_BY_REPLY ? weft_framed_transmit_stepped(ep, xfer) :
					     weft_framed_transmit(ep, xfer);
	if (!err)
		msg->last_ending = ending;
	return err;
}
