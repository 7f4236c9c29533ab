/* Timers, in a list that is sorted by when they are due. */
#include "base/timer.h"

#include <time.h>

static TAILQ_HEAD(timers, timer) timers = TAILQ_HEAD_INITIALIZER(timers);

int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

/* There may be thousands, so the search starts from the nearer end. */
static struct timer *first_after(int64_t due)
{
	struct timer *first = TAILQ_FIRST(&timers), *last = TAILQ_LAST(&timers, timers);

	if (!last || last->due <= due)
		return NULL;
	if (due - first->due < last->due - due) {
		while (first->due <= due)
			first = TAILQ_NEXT(first, link);
		return first;
	}
	while (last->due > due)
		last = TAILQ_PREV(last, timers, link);
	return TAILQ_NEXT(last, link);
}

void timer_start(struct timer *timer, int64_t delay, void (*fire)(struct timer *timer))
{
	struct timer *next;

	timer_stop(timer);
	timer->due = now() + delay;
	timer->fire = fire;
	next = first_after(timer->due);
	if (next)
		TAILQ_INSERT_BEFORE(next, timer, link);
	else
		TAILQ_INSERT_TAIL(&timers, timer, link);
}

void timer_stop(struct timer *timer)
{
	if (timer->due)
		TAILQ_REMOVE(&timers, timer, link);
	timer->due = 0;
}

void timers_fire(void)
{
	int64_t time = now();
	struct timer *timer;

	while ((timer = TAILQ_FIRST(&timers)) && timer->due <= time) {
		timer_stop(timer);
		timer->fire(timer);
	}
}

int64_t timers_wait(int64_t limit)
{
	struct timer *timer = TAILQ_FIRST(&timers);

	return timer ? MAX(MIN(timer->due - now(), limit), 0) : limit;
}
