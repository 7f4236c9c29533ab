/* Waiting for an answer over rdma_cm, by transport/patience.h, and the knock. Under the lock. */
#ifndef WEFT_TRANSPORT_VERBS_CM_WAIT_H
#define WEFT_TRANSPORT_VERBS_CM_WAIT_H

#include "transport/patience.h"
#include "transport/verbs/cm/cm.h"

/*
 * Asks at a closed port of the peer's host, in place of any earlier knock. If the kernel there is
 * alive, `handler` gets -FI_ECONNREFUSED. The ports of `source` and `peer` don't matter.
 */
void weft_cm_knock(struct weft_cm *knock, struct weft_cm_channel *channel, union weft_addr source,
		   union weft_addr peer, weft_cm_handler *handler);

/* For the endpoints that use rdma_cm themselves. */
struct weft_cm_wait {
	struct weft_patience patience;
	struct weft_cm knock;
};

/* Call it before freeing, and before starting the patience again. It may be repeated. */
void weft_cm_wait_rest(struct weft_cm_wait *wait);

/* Call at each tick. Knocks when that is due, and returns whether to give up. */
bool weft_cm_wait_lost(struct weft_cm_wait *wait, struct weft_cm_channel *channel,
		       const union weft_addr *source, const union weft_addr *peer, int err);

#endif
