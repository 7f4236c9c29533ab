/*
 * Gives an engine's identifiers their paths on InfiniBand. All who want a path that the domain
 * lacks wait for one query, which has an identifier of its own and so outlives any of them. On
 * Ethernet the kernel asks nobody, so there is no router. Under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_CM_ROUTER_H
#define WEFT_TRANSPORT_VERBS_CM_ROUTER_H

#include "transport/verbs/cm/cm.h"
#include "transport/verbs/cm/paths.h"

struct weft_router {
	struct weft_paths *paths; /* NULL unless it is open */
	struct weft_cm_channel *channel;
	struct weft_hash by_path; /* the queries */
	struct weft_list queries;
	struct weft_list asking; /* identifiers that have a kept path, and no answer yet */
};

/* Close it after every identifier that it serves. Closing a zeroed one is harmless. */
void weft_router_open(struct weft_router *router, struct weft_cm_channel *channel,
		      struct weft_paths *paths);
void weft_router_close(struct weft_router *router);

/* For cm.c: takes the place of rdma_resolve_route. */
int weft_router_resolve(struct weft_cm *cm);

/* For cm.c: learns from the event that ends a request. */
void weft_router_hear(struct weft_cm *cm, const struct weft_cm_event *event);

/* Asks again for paths that have gone stale, and fails the requests that went astray on them. */
void weft_router_on_tick(struct weft_router *router);

#endif
