/* The gate's slow sides: the mutex, and seizing a biased gate. */
#include "base/gate.h"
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

void weft_gate_init(struct weft_gate *gate, bool biased)
{
	gate->biased = biased && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
	gate->locked = false;
	gate->stays_closed = !gate->biased;
	atomic_init(&gate->inside, false);
	atomic_init(&gate->closed, !gate->biased);
	pthread_mutex_init(&gate->mutex, NULL);
}

void weft_gate_destroy(struct weft_gate *gate)
{
	pthread_mutex_destroy(&gate->mutex);
}

void weft_gate_lock(struct weft_gate *gate)
{
	atomic_store_explicit(&gate->inside, false, memory_order_release);
	pthread_mutex_lock(&gate->mutex);
	gate->locked = true;
}

void weft_gate_unlock(struct weft_gate *gate)
{
	gate->locked = false;
	pthread_mutex_unlock(&gate->mutex);
}

/*
 * With no barrier to be had, time has to do: a processor holds a store back for far less than this,
 * and not at all across an interrupt.
 */
static void close_for_good(struct weft_gate *gate)
{
	int64_t drained = weft_now_ms() + DRAIN_MS;

	weft_info("membarrier now fails (%s), so this domain takes a lock; allow the call in the "
		  "seccomp filter to avoid that",
		  strerror(errno));
	gate->stays_closed = true;
	while (weft_now_ms() < drained)
		usleep(SLEEP_US);
}

void weft_gate_seize(struct weft_gate *gate)
{
	pthread_mutex_lock(&gate->mutex);
	if (gate->stays_closed)
		return;

	/* After the barrier, either the other thread sees `closed` or we see `inside`. */
	atomic_store(&gate->closed, true);
	if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
		close_for_good(gate);
	for (int spins = 0; atomic_load_explicit(&gate->inside, memory_order_acquire); spins++) {
		if (spins < SPINS_BEFORE_SLEEP)
			sched_yield();
		else
			usleep(SLEEP_US);
	}
}

void weft_gate_release(struct weft_gate *gate)
{
	if (!gate->stays_closed)
		atomic_store_explicit(&gate->closed, false, memory_order_release);
	pthread_mutex_unlock(&gate->mutex);
}
