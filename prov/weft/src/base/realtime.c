/* Has a real-time thread that starves the service thread sleep for an eighth of its time. */
#include "base/realtime.h"
#include "base/service.h"
#include <sched.h>
#include <stdatomic.h>

enum { CROWDED_MS = 10000, PERIOD_MS = 8 };

/* Sleeping keeps the service thread punctual, so that it was late has to be remembered. */
static atomic_int_least64_t crowded_until;

static bool is_realtime(void)
{
	int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;

	return policy == SCHED_FIFO || policy == SCHED_RR;
}

static void sleep_until(int64_t ms)
{
	struct timespec until = { ms / 1000, ms % 1000 * 1000000 };

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

void weft_realtime_give_way(void)
{
	int64_t now = weft_now_ms();
	bool late = weft_service_is_late(now);

	if ((!late && now >= crowded_until) || !is_realtime())
		return;
	if (late)
		crowded_until = now + CROWDED_MS;
	/* All who share the core sleep at once, or they would only hand it to each other. */
	if (late || now % PERIOD_MS == 0)
		sleep_until(now + 1);
	else
		sched_yield();
}
