/*
 * How long to go on trying to connect. A peer gets FI_WEFT_PEER_TIMEOUT. But while it leaves a
 * request unanswered, we knock at a closed port of its host. If the kernel there refuses, the host
 * is alive and the process only stopped or slow, so it gets FI_WEFT_CONNECT_TIMEOUT. Under the
 * lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_CM_PATIENCE_H
#define WEFT_TRANSPORT_VERBS_CM_PATIENCE_H

#include "base/stopwatch.h"
#include "transport/verbs/cm/cm.h"

struct weft_patience {
	struct weft_cm knock;
	struct weft_stopwatch clock;
	int64_t knock_at; /* on that clock; 0 while no request is waiting */
	int64_t heard_at; /* when the host last showed that it is alive, or 0 */
};

/* Starts the clock. It must be zeroed or at rest. */
void weft_patience_start(struct weft_patience *patience);

/* A request, or our answer to one, has been sent and now waits for the peer's process. */
void weft_patience_await(struct weft_patience *patience);

/* That wait is over, though the clock runs on. Call it before freeing; it may be repeated. */
void weft_patience_rest(struct weft_patience *patience);

/*
 * Call at each tick. When it is time to give up, returns true and logs why, with `err` as the cause
 * of the last failure. The ports of `source` and `peer` matter only to the log.
 */
bool weft_patience_lost(struct weft_patience *patience, struct weft_cm_channel *channel,
			const union weft_addr *source, const union weft_addr *peer, int err);

#endif
