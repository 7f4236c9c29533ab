/* The data transfer entries of a datagram endpoint's class. */
#ifndef WEFT_ENDPOINT_DGRAM_TRANSFER_H
#define WEFT_ENDPOINT_DGRAM_TRANSFER_H

#include "api/ep/ep.h"

ssize_t weft_dgram_transmit(struct weft_ep *ep, const struct weft_xfer *xfer);
ssize_t weft_dgram_receive(struct weft_ep *ep, const struct weft_xfer *xfer);
int weft_dgram_cancel(struct weft_ep *ep, void *context);
void weft_dgram_tune(struct weft_handle *handle);

#endif
