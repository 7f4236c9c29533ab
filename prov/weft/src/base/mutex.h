/*
 * A mutex for the data path. Uncontended, it is one atomic instruction each way, where the C
 * library's calls take some sixty in all. It starts zeroed, and needs no destroying.
 */
#ifndef WEFT_BASE_MUTEX_H
#define WEFT_BASE_MUTEX_H

#include "base/util.h"
#include <stdatomic.h>

enum { WEFT_MUTEX_FREE, WEFT_MUTEX_HELD, WEFT_MUTEX_AWAITED };

struct weft_mutex {
	atomic_uint state;
};

/* Parts of the two below. They keep errno. */
WEFT_COLD void weft_mutex_wait(struct weft_mutex *mutex);
WEFT_COLD void weft_mutex_wake(struct weft_mutex *mutex);

WEFT_INLINE void weft_mutex_lock(struct weft_mutex *mutex)
{
	unsigned expected = WEFT_MUTEX_FREE;

	if (unlikely(!atomic_compare_exchange_strong_explicit(&mutex->state, &expected,
							      WEFT_MUTEX_HELD, memory_order_acquire,
							      memory_order_relaxed)))
		weft_mutex_wait(mutex);
}

WEFT_INLINE void weft_mutex_unlock(struct weft_mutex *mutex)
{
	if (unlikely(atomic_exchange_explicit(&mutex->state, WEFT_MUTEX_FREE,
					      memory_order_release) == WEFT_MUTEX_AWAITED))
		weft_mutex_wake(mutex);
}

static inline bool weft_mutex_is_held(struct weft_mutex *mutex)
{
	return atomic_load(&mutex->state) != WEFT_MUTEX_FREE;
}

#endif
