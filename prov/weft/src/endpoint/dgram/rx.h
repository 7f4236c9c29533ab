/*
 * A datagram receive queue, an endpoint's own or shared. Each receive starts with scratch memory
 * for the routing header. One that is shorter than the MTU also ends with some, so that a datagram
 * too long for it is reported alike on every device, and fails no queue pair. Under the lock.
 */
#ifndef WEFT_ENDPOINT_DGRAM_RX_H
#define WEFT_ENDPOINT_DGRAM_RX_H

#include "api/ep/ep.h"
#include "transport/verbs/recvq.h"

struct weft_dgram_rx {
	struct weft_recvq queue;
	struct weft_ep *owner; /* the endpoint, or the shared context */
	struct weft_region scratch; /* room for an overflow, then a header for each entry */
	size_t mtu;
	struct weft_list members; /* the enabled endpoints that receive through it */
};

int weft_dgram_rx_open(struct weft_dgram_rx *rx, struct weft_ep *owner, bool shared);

/* May be repeated, and is harmless on a zeroed one. */
void weft_dgram_rx_close(struct weft_dgram_rx *rx);

/* Who hears of a receive that failed before any endpoint took it: the oldest endpoint. */
struct weft_ep *weft_dgram_rx_reporter(const struct weft_dgram_rx *rx);

int weft_dgram_rx_post(struct weft_dgram_rx *rx, struct weft_ep *ep, const struct weft_xfer *xfer);

#endif
