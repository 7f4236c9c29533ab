/* Measures a wait without the time for which this process was stopped, as by a debugger. */
#ifndef WEFT_BASE_STOPWATCH_H
#define WEFT_BASE_STOPWATCH_H

#include "base/service.h"

struct weft_stopwatch {
	int64_t read_at, elapsed;
};

static inline void weft_stopwatch_start(struct weft_stopwatch *watch)
{
	*watch = (struct weft_stopwatch){ .read_at = weft_now_ms() };
}

/*
 * The milliseconds since the start. Read it at every tick, or more often: a gap of several ticks is
 * taken for a stop, and counts as one.
 */
static inline int64_t weft_stopwatch_read(struct weft_stopwatch *watch)
{
	int64_t now = weft_now_ms(), gap = now - watch->read_at;

	watch->read_at = now;
	watch->elapsed += gap / WEFT_TICK_MS >= 4 ? WEFT_TICK_MS : gap;
	return watch->elapsed;
}

#endif
