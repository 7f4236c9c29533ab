/* Calls that are due later. Times are in nanoseconds. */
#ifndef CARD_TIMER_H
#define CARD_TIMER_H

#include "base/util.h"

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

struct timer {
	TAILQ_ENTRY(timer) link;
	int64_t due; /* 0 when stopped */
	void (*fire)(struct timer *timer);
};

int64_t now(void);

/* Starting a running timer moves it. Timers that are due together fire in the order of starting. */
void timer_start(struct timer *timer, int64_t delay, void (*fire)(struct timer *timer));
void timer_stop(struct timer *timer);

void timers_fire(void);

/* How long until the next is due, but no more than `limit`. */
int64_t timers_wait(int64_t limit);

#endif
