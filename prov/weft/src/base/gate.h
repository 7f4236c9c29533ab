/*
 * Keeps the service thread and the application's threads out of each other's way.
 *
 * An ordinary gate is a mutex. A biased gate serves FI_THREAD_DOMAIN, where the application already
 * sends one thread at a time: that thread passes with plain loads and stores, and the service
 * thread, which comes rarely, pays for both with membarrier(2). Gates don't nest.
 */
#ifndef WEFT_BASE_GATE_H
#define WEFT_BASE_GATE_H

#include "base/util.h"
#include <pthread.h>
#include <stdatomic.h>

struct weft_gate {
	atomic_bool inside; /* an application thread came through without the mutex */
	atomic_bool closed; /* application threads must take the mutex */
	bool locked; /* the application thread inside did take it */
	bool biased;
	bool stays_closed; /* it is not biased, or membarrier has failed since */
	pthread_mutex_t mutex;
};

/* Falls back to a mutex if membarrier is refused, now or later. */
void weft_gate_init(struct weft_gate *gate, bool biased);
void weft_gate_destroy(struct weft_gate *gate);

void weft_gate_lock(struct weft_gate *gate);
void weft_gate_unlock(struct weft_gate *gate);

/* For the service thread. */
void weft_gate_seize(struct weft_gate *gate);
void weft_gate_release(struct weft_gate *gate);

/*
 * For application threads that know gate->biased, and have another way to go should the service
 * thread be inside: then it returns false. Quit after every try.
 */
WEFT_INLINE bool weft_gate_try(struct weft_gate *gate, bool biased)
{
	if (!biased) {
		pthread_mutex_lock(&gate->mutex);
		return true;
	}
	atomic_store_explicit(&gate->inside, true, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
	return !atomic_load_explicit(&gate->closed, memory_order_acquire);
}

WEFT_INLINE void weft_gate_quit(struct weft_gate *gate, bool biased)
{
	if (biased)
		atomic_store_explicit(&gate->inside, false, memory_order_release);
	else
		pthread_mutex_unlock(&gate->mutex);
}

/* For application threads; and for any thread if the gate is not biased. */
WEFT_INLINE void weft_gate_enter(struct weft_gate *gate)
{
	if (unlikely(!weft_gate_try(gate, true)))
		weft_gate_lock(gate);
}

WEFT_INLINE void weft_gate_leave(struct weft_gate *gate)
{
	if (unlikely(gate->locked))
		weft_gate_unlock(gate);
	else
		atomic_store_explicit(&gate->inside, false, memory_order_release);
}

#endif
