/* Sleeps on a contended mutex, and wakes a sleeper. */
#include "base/mutex.h"
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

static void futex(struct weft_mutex *mutex, int command, unsigned value)
{
	int saved = errno;

	syscall(SYS_futex, &mutex->state, command, value, NULL, NULL, 0);
	errno = saved;
}

/* Whoever gets it here can't know that it was the last to wait, so it leaves it awaited. */
void weft_mutex_wait(struct weft_mutex *mutex)
{
	while (atomic_exchange_explicit(&mutex->state, WEFT_MUTEX_AWAITED, memory_order_acquire) !=
	       WEFT_MUTEX_FREE)
		futex(mutex, FUTEX_WAIT_PRIVATE, WEFT_MUTEX_AWAITED);
}

void weft_mutex_wake(struct weft_mutex *mutex)
{
	futex(mutex, FUTEX_WAKE_PRIVATE, 1);
}
