/* The steps of enabling and closing that plain and framed endpoints share. With no lock held. */
#ifndef WEFT_ENDPOINT_MSG_CLASS_H
#define WEFT_ENDPOINT_MSG_CLASS_H

#include "endpoint/msg/endpoint.h"

extern const struct weft_ep_class weft_msg_framed_class, weft_msg_emulated_class;

/* For the second of those. */
ssize_t weft_emulated_transmit(struct weft_ep *ep, const struct weft_xfer *xfer);

/* The loop for an endpoint with no shared context, held for the caller. */
int weft_msg_loop(struct weft_ep *ep, struct weft_loop **loop);

/*
 * What follows weft_ep_start. `open_queues` is called under the lock. On error, `stop` is called
 * outside it and the start is undone.
 */
int weft_msg_finish_enable(struct weft_msg *msg, int (*open_queues)(struct weft_msg *msg),
			   void (*stop)(struct weft_msg *msg));

/* Lingers and calls `stop` if it was enabled, then frees it. */
void weft_msg_close(struct weft_msg *msg, void (*stop)(struct weft_msg *msg));

#endif
