/*
 * The general form of each data transfer call: checks it, fills in a struct weft_xfer and hands
 * that to the endpoint's class. A fast path falls back on these tables, with no lock held.
 */
#ifndef WEFT_API_EP_CALLS_H
#define WEFT_API_EP_CALLS_H

#include "api/ep/ep.h"

#define WEFT_LEVEL_FLAGS (FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)

/* The flags that a handle may have as its defaults. */
#define WEFT_TX_DEFAULTS (FI_COMPLETION | FI_INJECT | FI_FENCE | FI_TRIGGER | WEFT_LEVEL_FLAGS)
#define WEFT_RX_DEFAULTS (FI_COMPLETION | FI_MULTI_RECV | FI_TRIGGER)

extern const struct fi_ops_msg weft_calls_msg;
extern const struct fi_ops_tagged weft_calls_tagged;
extern const struct fi_ops_rma weft_calls_rma;
extern const struct fi_ops_atomic weft_calls_atomic;

/*
 * Whether this flavor does an atomic operation, and on how many elements at once: plain MSG has
 * FI_SUM, FI_ATOMIC_READ and FI_CSWAP on one 64-bit integer; RDM and framed MSG have them all.
 */
int weft_calls_atomic_valid(const struct weft_domain *domain, enum weft_flavor flavor,
			    unsigned datatype, unsigned op, enum weft_atomic_form form,
			    size_t *count);

/* Hands a checked transfer to the class, under the lock. */
WEFT_INLINE ssize_t weft_calls_start(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	ssize_t err = (xfer->flags & FI_RECV ? ep->class->receive : ep->class->transmit)(ep, xfer);

	/* A transmit that was only queued ends a run of FI_MORE too. */
	if (unlikely(ep->loop->chain) && (err || !(xfer->flags & (FI_MORE | FI_RECV))))
		weft_loop_flush(ep->loop);
	return err;
}

#endif
