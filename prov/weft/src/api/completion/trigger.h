/* Triggered operations: held until a counter reaches a threshold, then started by progress. */
#ifndef WEFT_API_COMPLETION_TRIGGER_H
#define WEFT_API_COMPLETION_TRIGGER_H

#include "api/ep/xfer.h"
#include "base/list.h"
#include <pthread.h>
#include <stdatomic.h>

struct weft_cntr;
struct weft_domain;
struct weft_ep;

/*
 * A domain's operations that have reached their thresholds.
 * Locks are taken in this order: `firing`, a loop's lock, `due_lock`.
 */
struct weft_triggers {
	pthread_mutex_t firing; /* held to add, start or remove one, so that they start in order */
	pthread_mutex_t due_lock; /* of `due`, and of the thresholds of the domain's counters */
	struct weft_list due; /* not yet tried */
	struct weft_list stalled; /* the first of each line that waits for room */
	size_t stalled_count;
	atomic_bool pending; /* either list has some */
};

/* How many domains have some pending. */
extern __attribute__((visibility("hidden"))) atomic_uint weft_triggers_pending;

void weft_triggers_init(struct weft_triggers *triggers);
void weft_triggers_destroy(struct weft_triggers *triggers);

/* The counter has changed: its operations may fall due. From under a lock or not. */
void weft_trigger_release(struct weft_cntr *cntr);

/* The rest with no lock held. Holds a copy of a checked transfer that has FI_TRIGGER. */
int weft_trigger_add(struct weft_ep *ep, const struct weft_xfer *xfer);

/* Ends a held operation with FI_ECANCELED. Returns whether there was one. */
bool weft_trigger_cancel(struct weft_ep *ep, void *context);

/* Drops a closing endpoint's operations. */
void weft_trigger_drop(struct weft_ep *ep);

/* For the service thread, after it has served a loop: starts what is due in its domain. */
void weft_trigger_serve(void *domain);

bool weft_trigger_fire(struct weft_domain *domain);

WEFT_INLINE bool weft_trigger_any_pending(void)
{
	return atomic_load_explicit(&weft_triggers_pending, memory_order_relaxed);
}

/* For a thread that is using `domain`: starts what is due. Returns whether some must try again. */
WEFT_INLINE bool weft_trigger_poll(struct weft_domain *domain)
{
	return unlikely(weft_trigger_any_pending()) && weft_trigger_fire(domain);
}

#endif
