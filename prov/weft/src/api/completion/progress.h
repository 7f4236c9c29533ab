/*
 * The loops that feed one CQ or counter: polls them all, and sleeps until one of them, or another
 * thread, has news. Locks are taken in the order: this one's, a loop's lock, the CQ's or
 * counter's own.
 */
#ifndef WEFT_API_COMPLETION_PROGRESS_H
#define WEFT_API_COMPLETION_PROGRESS_H

#include "api/domain/domain.h"

struct weft_feed {
	struct weft_loop *loop;
	unsigned uses;
};

struct weft_progress {
	struct weft_feed *feeds;
	size_t count;
	struct weft_domain *domain;
	pthread_rwlock_t lock; /* of feeds; unused in a serial domain */
	enum fi_wait_obj wait_obj;
	int epoll_fd; /* its loops' descriptors, and event_fd; -1 if nobody can sleep */
	int event_fd;
	atomic_uint armed; /* who wants event_fd written at the next news */
	/* One thread at a time sleeps on epoll_fd. The others wait for it to wake. */
	pthread_mutex_t turn_lock;
	pthread_cond_t turn_over;
	atomic_uint turn;
	bool watched;
	_Atomic uint8_t polls; /* each time it wraps, the poller gives way */
};

int weft_progress_init(struct weft_progress *progress, struct weft_domain *domain,
		       enum fi_wait_obj wait_obj);
void weft_progress_destroy(struct weft_progress *progress);

/* All with no lock held. Adds and removes are counted. */
int weft_progress_add(struct weft_progress *progress, struct weft_loop *loop);
void weft_progress_remove(struct weft_progress *progress, struct weft_loop *loop);
void weft_progress_poll(struct weft_progress *progress);

/* Returns once every thread that is under the lock of one of the loops has left it. */
void weft_progress_sync(struct weft_progress *progress);

/* What becomes of a wait when its thread runs a signal handler. */
enum weft_on_signal { WEFT_SIGNAL_ENDS, WEFT_SIGNAL_RESUMES };

/*
 * Drives progress until `ready`, sleeping if there is a wait descriptor and else yielding. Gives
 * up once `timeout` milliseconds have passed; a negative one never does. With no lock held.
 */
void weft_progress_wait(struct weft_progress *progress, bool (*ready)(void *arg), void *arg,
			int timeout, enum weft_on_signal on_signal);

/* After 0, any news makes the descriptor readable; the caller must still look for earlier news. */
int weft_progress_trywait(struct weft_progress *progress);

/* FI_GETWAIT and FI_GETWAITOBJ. */
int weft_progress_control(struct weft_progress *progress, int command, void *arg);

/* Makes the descriptor readable. Any thread may call this and the next, under a lock or not. */
void weft_progress_ring(struct weft_progress *progress);

/* There is news: wakes those who sleep, or are about to. */
static inline void weft_progress_wake(struct weft_progress *progress)
{
	if (unlikely(atomic_load(&progress->armed)) && atomic_exchange(&progress->armed, 0))
		weft_progress_ring(progress);
}

#endif
