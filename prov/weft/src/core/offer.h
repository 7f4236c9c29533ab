/* The most that each kind of endpoint can do on a port. */
#ifndef WEFT_CORE_OFFER_H
#define WEFT_CORE_OFFER_H

#include "core/info.h"

#define WEFT_MR_REMOTE (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
#define WEFT_DOMAIN_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM | FI_SHARED_AV)
#define WEFT_MESSAGE_MODIFIERS (FI_SEND | FI_RECV)
#define WEFT_MEMORY_MODIFIERS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define WEFT_ATOMIC_ORDERS \
	(FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

/* Sizes are limits, and bits are all that may be asked. `info` points into the same struct. */
struct weft_offer {
	const char *name; /* for the log */
	const struct weft_port *port;
	struct fi_info info;
	struct fi_tx_attr tx;
	struct fi_rx_attr rx;
	struct fi_ep_attr ep;
	struct fi_domain_attr domain;
	size_t tx_default, rx_default;
	uint64_t costly_orders; /* given only to those who ask */
	const char *lacks; /* what the device would need for this kind at all, or NULL */
};

void weft_offer_make(struct weft_offer *offer, enum weft_flavor flavor,
		     const struct weft_port *port);

#endif
