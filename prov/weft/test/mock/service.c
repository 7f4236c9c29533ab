/* Stands in for the clock and the service thread. Link with --wrap for clock_gettime and usleep. */
#include "parts.h"
#include <unistd.h>

/* Short sleeps are stretched, so that a wait of a whole peer timeout takes few of them. */
enum { SLEEP_MS = 5, STEPS_PER_SLEEP = 8 };

static struct weft_list tickers;
static size_t watches;
static int64_t now, next_tick;

void mock_service_reset(void)
{
	weft_list_init(&tickers);
	watches = 0;
	now = 1000000;
	next_tick = now + WEFT_TICK_MS;
}

bool mock_service_idle(void)
{
	return !watches;
}

int weft_service_watch(struct weft_watch *watch, int fd, void (*ready)(struct weft_watch *watch))
{
	watch->fd = fd;
	watch->ready = ready;
	watch->generation = 1;
	watches++;
	if (fd < 0)
		weft_list_append(&tickers, &watch->link);
	return 0;
}

void weft_service_unwatch(struct weft_watch *watch)
{
	if (!watch->generation)
		return;
	watch->generation = 0;
	watches--;
	if (watch->fd < 0)
		weft_list_remove(&watch->link);
}

void weft_service_hurry(void)
{
}

bool weft_service_is_late(int64_t at)
{
	return false;
}

/* Returns when the first ticker wants that done again, or `latest`. */
static int64_t look_in(int64_t latest)
{
	weft_list_each (&tickers, struct weft_watch, link, watch) {
		int wait = watch->look_in ? watch->look_in(watch) : 0;

		if (wait && now + wait < latest)
			latest = now + wait;
	}
	return latest;
}

void mock_advance(int ms)
{
	for (int64_t end = now + ms; now < end;) {
		now = look_in(end < next_tick ? end : next_tick);
		if (now < next_tick)
			continue;
		mock_trace("tick");
		next_tick = now + WEFT_TICK_MS;
		weft_list_each (&tickers, struct weft_watch, link, watch)
			watch->ready(watch);
	}
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	*time = (struct timespec){ now / 1000, now % 1000 * 1000000 };
	return 0;
}

int __wrap_usleep(useconds_t microseconds)
{
	for (int i = 0; i < STEPS_PER_SLEEP; i++)
		mock_step();
	if (mock.on_sleep)
		mock.on_sleep();
	mock_advance(SLEEP_MS);
	return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */
