/* When a peer that was refused asks again: ever later, and at random. Under the lock. */
#ifndef WEFT_ENDPOINT_RDM_BACKOFF_H
#define WEFT_ENDPOINT_RDM_BACKOFF_H

#include "loop/loop.h"

/* One peer's. */
struct weft_backoff {
	unsigned tries;
	unsigned ticks; /* still to pass, if it waits for those */
	int64_t due; /* else */
	struct weft_list link;
};

/* An endpoint's timer for the waits that are shorter than a tick. */
struct weft_backoffs {
	struct weft_list waits;
	int64_t due; /* of the first to end, or earlier */
	uint64_t random;
	struct weft_work work;
	struct weft_loop *loop; /* once there has been a wait */
	void (*ended)(struct weft_backoff *backoff);
};

void weft_backoffs_init(struct weft_backoffs *all, uint64_t seed,
			void (*ended)(struct weft_backoff *backoff));
void weft_backoffs_stop(struct weft_backoffs *all);

/*
 * Starts a wait. With `soon`, the first few are short and end in `ended`. The others end when
 * weft_backoff_tick returns true.
 */
void weft_backoff_start(struct weft_backoffs *all, struct weft_backoff *backoff,
			struct weft_loop *loop, bool soon);

static inline bool weft_backoff_tick(struct weft_backoff *backoff)
{
	return backoff->ticks && !--backoff->ticks;
}

/* Ends any wait. May be repeated. */
static inline void weft_backoff_cancel(struct weft_backoff *backoff)
{
	backoff->ticks = 0;
	weft_list_remove(&backoff->link);
}

#endif
