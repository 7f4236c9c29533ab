/*
 * The engines that feed one CQ or counter: polls them all, and sleeps until one of them, or another
 * thread, has news. Locks are taken in the order: this one's, an engine's gate, the CQ's or
 * counter's own.
 */
#ifndef WEFT_CORE_PROGRESS_H
#define WEFT_CORE_PROGRESS_H

#include "core/domain.h"

struct weft_feed {
	struct weft_engine *engine;
	unsigned uses;
};

struct weft_progress {
	struct weft_feed *feeds;
	size_t count;
	struct weft_domain *domain;
	pthread_rwlock_t lock; /* of feeds; unused in a serial domain */
	enum fi_wait_obj wait_obj;
	int epoll_fd; /* the wait descriptor: every engine's, and event_fd; -1 with no wait object
		       */
	int event_fd;
};

int weft_progress_init(struct weft_progress *progress, struct weft_domain *domain,
		       enum fi_wait_obj wait_obj);
void weft_progress_destroy(struct weft_progress *progress);

/* All outside any gate. Adds and removes are counted. */
int weft_progress_add(struct weft_progress *progress, struct weft_engine *engine);
void weft_progress_remove(struct weft_progress *progress, struct weft_engine *engine);
void weft_progress_poll(struct weft_progress *progress);

#endif
