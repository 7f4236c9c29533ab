/* Who sent a message, and what the address vector now calls that sender. Under the lock. */
#ifndef WEFT_PROTO_ORIGIN_H
#define WEFT_PROTO_ORIGIN_H

#include "proto/rx.h"

/* It lives as long as its connection or any of its kept messages. */
struct weft_origin {
	struct weft_source source;
	struct weft_ep *ep; /* that it sends to */
	struct weft_conn *conn; /* NULL once that has ended */
	struct weft_list messages; /* kept, oldest first */
	size_t offers,
		keyed_offers; /* that no receive has taken; and those of them with segments */
	union weft_addr name;
	struct weft_multimap_node by_name;
	struct weft_list link; /* among the endpoint's */
};

struct weft_origin *weft_origin_open(struct weft_rx *rx, struct weft_ep *ep, struct weft_conn *conn,
				     const union weft_addr *name);

/* Frees it, if it has neither a connection nor messages. */
void weft_origin_tidy(struct weft_rx *rx, struct weft_origin *origin);

void weft_origin_catch_up(struct weft_rx *rx);

WEFT_INLINE bool weft_origin_is_fresh(const struct weft_rx *rx)
{
	return rx->av_generation == atomic_load_explicit(&weft_av_generation, memory_order_relaxed);
}

/* Call before reading any origin's source. */
WEFT_INLINE void weft_origin_refresh(struct weft_rx *rx)
{
	if (unlikely(!weft_origin_is_fresh(rx)))
		weft_origin_catch_up(rx);
}

#endif
