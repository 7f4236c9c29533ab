/* The most that each kind of endpoint can do on a port. */
#ifndef WEFT_API_INFO_ATTRS_H
#define WEFT_API_INFO_ATTRS_H

#include "api/info/info.h"

#define WEFT_MR_REMOTE (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
#define WEFT_DOMAIN_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM | FI_SHARED_AV | FI_AV_USER_ID)
/* These change what completions look like, so only hints that name them get them. */
#define WEFT_OPT_IN_CAPS (FI_SOURCE_ERR | FI_AV_USER_ID)
#define WEFT_MESSAGE_MODIFIERS (FI_SEND | FI_RECV)
#define WEFT_MEMORY_MODIFIERS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
/* Programs often give both directions the same default flags. These mean nothing to a receive. */
#define WEFT_RX_IGNORED \
	(FI_INJECT | FI_FENCE | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)
#define WEFT_ATOMIC_ORDERS \
	(FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
/* These cover RMA and atomics together. */
#define WEFT_MIXED_ORDERS (FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAW)

/* Sizes are limits, and bits are all that may be asked. `info` points into the same struct. */
struct weft_attrs {
	const char *name; /* for the log */
	const struct weft_port *port;
	struct fi_info info;
	struct fi_tx_attr tx;
	struct fi_rx_attr rx;
	struct fi_ep_attr ep;
	struct fi_domain_attr domain;
	size_t tx_default, rx_default;
	size_t shared_rx_size; /* the limit of rx.size on a shared receive context */
	uint64_t costly_orders; /* given only to those who ask */
	uint64_t one_kind_orders; /* kept with FI_RMA or with FI_ATOMIC, but not with both */
	const char *lacks; /* what the device would need for this kind at all, or NULL */
};

void weft_attrs_make(struct weft_attrs *attrs, enum weft_flavor flavor,
		     const struct weft_port *port);

/* Whether an info promises an order among atomics, which only the target's CPU can keep for all. */
bool weft_attrs_orders_atomics(const struct fi_info *info);

#endif
