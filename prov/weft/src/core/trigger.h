/* Triggered operations: held until a counter reaches a threshold, then started by progress. */
#ifndef WEFT_CORE_TRIGGER_H
#define WEFT_CORE_TRIGGER_H

#include "core/xfer.h"
#include <stdatomic.h>

struct weft_cntr;
struct weft_domain;
struct weft_ep;

extern __attribute__((visibility("hidden"))) atomic_bool weft_triggers_due;

/* The counter has changed: its operations may fall due. From inside a gate or not. */
void weft_trigger_release(struct weft_cntr *cntr);

/* The rest outside any gate. Holds a copy of a checked transfer that has FI_TRIGGER. */
int weft_trigger_add(struct weft_ep *ep, const struct weft_xfer *xfer);

/* Ends a held operation with FI_ECANCELED. Returns whether there was one. */
bool weft_trigger_cancel(struct weft_ep *ep, void *context);

/* Drops a closing endpoint's operations. */
void weft_trigger_drop(struct weft_ep *ep);

/* For the service thread: starts what is due, except in serial domains. */
void weft_trigger_fire(void);

bool weft_trigger_fire_in(struct weft_domain *domain);

/* For a thread that is using `domain`: starts what is due. Returns whether some must try again. */
WEFT_INLINE bool weft_trigger_poll(struct weft_domain *domain)
{
	return unlikely(atomic_load_explicit(&weft_triggers_due, memory_order_relaxed)) &&
	       weft_trigger_fire_in(domain);
}

#endif
