/*
 * Keeps the service thread and the application's threads out of each other's way.
 *
 * An ordinary lock is a mutex. A biased lock serves FI_THREAD_DOMAIN, where the application already
 * sends one thread at a time: that thread passes with plain loads and stores, and the service
 * thread, which comes rarely, pays for both with membarrier(2). Locks don't nest.
 */
#ifndef WEFT_BASE_LOCK_H
#define WEFT_BASE_LOCK_H

#include "base/assert.h"
#include "base/mutex.h"
#include <pthread.h>

struct weft_lock {
	atomic_bool inside; /* an application thread came through without the mutex */
	atomic_bool closed; /* application threads must take the mutex */
	bool locked; /* the application thread inside did take it */
	bool biased;
	bool stays_closed; /* it is not biased, or membarrier has failed since */
	struct weft_mutex mutex;
};

/* Falls back to a mutex if membarrier is refused, now or later. */
void weft_lock_init(struct weft_lock *lock, bool biased);
void weft_lock_destroy(struct weft_lock *lock);

void weft_lock_take_mutex(struct weft_lock *lock);
void weft_lock_drop_mutex(struct weft_lock *lock);

/* For asserts: whether any thread holds it. */
bool weft_lock_is_held(struct weft_lock *lock);

/* For the service thread. */
void weft_lock_seize(struct weft_lock *lock);
void weft_lock_release(struct weft_lock *lock);

/*
 * For application threads that know lock->biased, and have another way to go should the service
 * thread be inside: then it returns false. Quit after every try.
 */
WEFT_INLINE bool weft_lock_try(struct weft_lock *lock, bool biased)
{
	if (!biased) {
		weft_mutex_lock(&lock->mutex);
		return true;
	}
	atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
	return !atomic_load_explicit(&lock->closed, memory_order_acquire);
}

WEFT_INLINE void weft_lock_quit(struct weft_lock *lock, bool biased)
{
	if (biased)
		atomic_store_explicit(&lock->inside, false, memory_order_release);
	else
		weft_mutex_unlock(&lock->mutex);
}

/* For application threads; and for any thread if the lock is not biased. */
WEFT_INLINE void weft_lock_enter(struct weft_lock *lock)
{
	if (unlikely(!weft_lock_try(lock, true)))
		weft_lock_take_mutex(lock);
}

WEFT_INLINE void weft_lock_leave(struct weft_lock *lock)
{
	if (unlikely(lock->locked))
		weft_lock_drop_mutex(lock);
	else
		atomic_store_explicit(&lock->inside, false, memory_order_release);
}

#endif
