/*
 * The process's service thread, which sleeps until a watched descriptor is readable or a tick is
 * due. It runs while anything is watched. A forked child starts with nothing watched.
 */
#ifndef WEFT_BASE_SERVICE_H
#define WEFT_BASE_SERVICE_H

#include "base/list.h"
#include <pthread.h>

enum { WEFT_TICK_MS = 250 };

struct weft_watch {
	int fd; /* or -1, to be called at each tick */
	void (*ready)(struct weft_watch *watch);
	/* A ticker's; may be NULL. Returns the milliseconds until it wants another call, or 0. */
	int (*look_in)(struct weft_watch *watch);
	struct weft_list link;
	unsigned generation; /* 0 while not watched */
};

/* Call neither from under a lock nor from `ready`. After unwatch, `ready` is not running. */
int weft_service_watch(struct weft_watch *watch, int fd, void (*ready)(struct weft_watch *watch));
void weft_service_unwatch(struct weft_watch *watch); /* does nothing to a zeroed watch */

/* Has every ticker's `look_in` called soon. From anywhere, while something is watched. */
void weft_service_hurry(void);

/* Whether a tick is well overdue at this weft_now_ms. */
bool weft_service_is_late(int64_t now);

#endif
