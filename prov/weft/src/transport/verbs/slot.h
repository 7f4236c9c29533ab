/* What we remember about a work request while the device has it. Its address is the wr_id. */
#ifndef WEFT_TRANSPORT_VERBS_SLOT_H
#define WEFT_TRANSPORT_VERBS_SLOT_H

#include "base/util.h"
#include <infiniband/verbs.h>

struct weft_slot;

/*
 * Called exactly once for each request, under the lock, with err 0 or a negative FI_E* code.
 * On success `wc` is meaningful only for receives; on failure, only its status, vendor_err and
 * qp_num. A send slot is free again on entry: read it before posting. With an error, don't post.
 */
typedef void weft_done(struct weft_slot *slot, const struct ibv_wc *wc, int err);

/*
 * Ends one or more requests of a polled batch, from `wc`, which succeeded, to at most `end`.
 * Returns the first that it left. It has the effect of retiring each and calling its `done`, but
 * can take a run of ordinary completions for less.
 */
typedef const struct ibv_wc *weft_reap(const struct ibv_wc *wc, const struct ibv_wc *end);

/* Takes just the one. Slots have this unless their queue is given another. */
weft_reap weft_reap_one;

struct weft_slot {
	struct weft_sendq *sendq; /* NULL for a receive */
	weft_done *done;
	weft_reap *reap;
	void *owner; /* the queue's, as given when it opened */
	void *context; /* the poster's own, like flags */
	uint64_t flags;
	struct weft_slot *next;
	unsigned signal; /* IBV_SEND_SIGNALED on enough send slots to reclaim the queue */
};

static inline struct weft_slot *weft_slot_of(const struct ibv_wc *wc)
{
	return (struct weft_slot *)(uintptr_t)wc->wr_id;
}

/* Whether `reap` may go on to `wc`. */
WEFT_INLINE bool weft_reap_goes_on(const struct ibv_wc *wc, const struct ibv_wc *end,
				   weft_reap *reap)
{
	return wc != end && likely(!wc->status && weft_slot_of(wc)->reap == reap);
}

/* Flags of our own, in bits that libfabric leaves to providers. */
#define WEFT_SILENT (1ULL << 60) /* `done` may be skipped on success, so no signal is needed */
#define WEFT_OWED (1ULL << 61) /* nobody waits for it, so closing must: an inject, or a reply */
#define WEFT_HOOKED (1ULL << 62) /* see struct weft_hook */

#endif
