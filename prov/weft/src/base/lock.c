/* The lock's slow sides: the mutex, and seizing a biased lock. */
#include "base/lock.h"
#include "base/log.h"
#include <linux/membarrier.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SPINS_BEFORE_SLEEP = 16, SLEEP_US = 50, DRAIN_MS = 20 };

static bool membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0) == 0;
}

void weft_lock_init(struct weft_lock *lock, bool biased)
{
	lock->biased = biased && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
	lock->locked = false;
	lock->stays_closed = !lock->biased;
	atomic_init(&lock->inside, false);
	atomic_init(&lock->closed, !lock->biased);
	atomic_init(&lock->mutex.state, WEFT_MUTEX_FREE);
}

void weft_lock_destroy(struct weft_lock *lock)
{
	weft_assert(!weft_mutex_is_held(&lock->mutex));
}

void weft_lock_take_mutex(struct weft_lock *lock)
{
	atomic_store_explicit(&lock->inside, false, memory_order_release);
	weft_mutex_lock(&lock->mutex);
	lock->locked = true;
}

void weft_lock_drop_mutex(struct weft_lock *lock)
{
	lock->locked = false;
	weft_mutex_unlock(&lock->mutex);
}

bool weft_lock_is_held(struct weft_lock *lock)
{
	return atomic_load(&lock->inside) || weft_mutex_is_held(&lock->mutex);
}

/*
 * With no barrier to be had, time has to do: a processor holds a store back for far less than this,
 * and not at all across an interrupt.
 */
static void close_for_good(struct weft_lock *lock)
{
	int64_t drained = weft_now_ms() + DRAIN_MS;

	weft_info("membarrier now fails (%s), so this domain takes a lock; allow the call in the "
		  "seccomp filter to avoid that",
		  strerror(errno));
	lock->stays_closed = true;
	while (weft_now_ms() < drained)
		usleep(SLEEP_US);
}

void weft_lock_seize(struct weft_lock *lock)
{
	weft_mutex_lock(&lock->mutex);
	if (lock->stays_closed)
		return;

	/* After the barrier, either the other thread sees `closed` or we see `inside`. */
	atomic_store(&lock->closed, true);
	if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
		close_for_good(lock);
	for (int spins = 0; atomic_load_explicit(&lock->inside, memory_order_acquire); spins++) {
		if (spins < SPINS_BEFORE_SLEEP)
			sched_yield();
		else
			usleep(SLEEP_US);
	}
}

void weft_lock_release(struct weft_lock *lock)
{
	if (!lock->stays_closed)
		atomic_store_explicit(&lock->closed, false, memory_order_release);
	weft_mutex_unlock(&lock->mutex);
}
