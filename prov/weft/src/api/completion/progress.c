/* Polls the loops that feed a CQ or counter, and sleeps on them. */
#include "api/completion/progress.h"
#include "api/completion/trigger.h"
#include "base/log.h"
#include "base/realtime.h"
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { ARMED_BY_SLEEPER = 1 << 0, ARMED_BY_TRYWAIT = 1 << 1 };

/* How long to sleep while a triggered operation waits for room. */
enum { STALLED_SLEEP_MS = 1 };

/* No signal ends a wait on a condition variable, so such a thread looks for one this often. */
enum { TURN_WAIT_MS = 100 };

static int watch_fd(struct weft_progress *progress, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(progress->epoll_fd, EPOLL_CTL_ADD, fd, &event) ? weft_errno() : 0;
}

static int open_descriptors(struct weft_progress *progress)
{
	progress->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (progress->epoll_fd < 0)
		return weft_errno();
	progress->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (progress->event_fd < 0)
		return weft_errno();
	return watch_fd(progress, progress->event_fd);
}

static void init_locks(struct weft_progress *progress)
{
	pthread_rwlockattr_t lock_attr;
	pthread_condattr_t cond_attr;

	/* Threads that poll without pause must not keep a new endpoint out. */
	pthread_rwlockattr_init(&lock_attr);
	pthread_rwlockattr_setkind_np(&lock_attr, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
	pthread_rwlock_init(&progress->lock, &lock_attr);
	pthread_rwlockattr_destroy(&lock_attr);

	pthread_condattr_init(&cond_attr);
	pthread_condattr_setclock(&cond_attr, CLOCK_MONOTONIC);
	pthread_cond_init(&progress->turn_over, &cond_attr);
	pthread_condattr_destroy(&cond_attr);
	pthread_mutex_init(&progress->turn_lock, NULL);
}

int weft_progress_init(struct weft_progress *progress, struct weft_domain *domain,
		       enum fi_wait_obj wait_obj)
{
	bool sleeps = wait_obj == FI_WAIT_UNSPEC || wait_obj == FI_WAIT_FD;
	int err;

	if (!sleeps && wait_obj != FI_WAIT_NONE && wait_obj != FI_WAIT_YIELD) {
		weft_warn("wait object %d is not supported: use FI_WAIT_NONE, FI_WAIT_UNSPEC, "
			  "FI_WAIT_FD or FI_WAIT_YIELD",
			  (int)wait_obj);
		return -FI_ENOSYS;
	}
	*progress = (struct weft_progress){ .domain = domain,
					    .wait_obj = sleeps ? FI_WAIT_FD : wait_obj,
					    .epoll_fd = -1,
					    .event_fd = -1 };
	init_locks(progress);
	err = sleeps ? open_descriptors(progress) : 0;
	if (err) {
		weft_warn("cannot make a wait descriptor: %s; see ulimit -n", fi_strerror(-err));
		weft_progress_destroy(progress);
	}
	return err;
}

void weft_progress_destroy(struct weft_progress *progress)
{
	if (progress->event_fd >= 0)
		close(progress->event_fd);
	if (progress->epoll_fd >= 0)
		close(progress->epoll_fd);
	pthread_mutex_destroy(&progress->turn_lock);
	pthread_cond_destroy(&progress->turn_over);
	pthread_rwlock_destroy(&progress->lock);
	free(progress->feeds);
}

static struct weft_feed *find_feed(struct weft_progress *progress, struct weft_loop *loop)
{
	for (size_t i = 0; i < progress->count; i++)
		if (progress->feeds[i].loop == loop)
			return &progress->feeds[i];
	return NULL;
}

static void unwatch_loop(struct weft_progress *progress, const struct weft_loop *loop)
{
	for (const struct weft_poller *poller = loop->pollers; poller; poller = poller->next)
		epoll_ctl(progress->epoll_fd, EPOLL_CTL_DEL, poller->fd, NULL);
}

static int watch_loop(struct weft_progress *progress, const struct weft_loop *loop)
{
	int err = 0;

	for (const struct weft_poller *poller = loop->pollers; poller && !err;
	     poller = poller->next)
		err = watch_fd(progress, poller->fd);
	if (err)
		unwatch_loop(progress, loop);
	return err;
}

static int append_feed(struct weft_progress *progress, struct weft_loop *loop)
{
	struct weft_feed *feeds = realloc(progress->feeds, (progress->count + 1) * sizeof(*feeds));
	int err;

	if (!feeds)
		return -FI_ENOMEM;
	progress->feeds = feeds;
	err = progress->epoll_fd < 0 ? 0 : watch_loop(progress, loop);
	if (err)
		return err;
	feeds[progress->count++] = (struct weft_feed){ loop, 1 };
	/* Whoever sleeps has not armed this one. */
	weft_progress_wake(progress);
	return 0;
}

int weft_progress_add(struct weft_progress *progress, struct weft_loop *loop)
{
	struct weft_feed *feed;
	int err = 0;

	pthread_rwlock_wrlock(&progress->lock);
	feed = find_feed(progress, loop);
	if (feed)
		feed->uses++;
	else
		err = append_feed(progress, loop);
	pthread_rwlock_unlock(&progress->lock);
	return err;
}

void weft_progress_remove(struct weft_progress *progress, struct weft_loop *loop)
{
	struct weft_feed *feed;

	pthread_rwlock_wrlock(&progress->lock);
	feed = find_feed(progress, loop);
	if (feed && !--feed->uses) {
		if (progress->epoll_fd >= 0)
			unwatch_loop(progress, loop);
		*feed = progress->feeds[--progress->count];
	}
	pthread_rwlock_unlock(&progress->lock);
}

enum visit { VISIT_POLL, VISIT_ARM, VISIT_PASS };

WEFT_INLINE void visit_loops(struct weft_progress *progress, enum visit visit)
{
	bool serial = progress->domain->serial;

	if (!serial)
		pthread_rwlock_rdlock(&progress->lock);
	for (size_t i = 0; i < progress->count; i++) {
		struct weft_loop *loop = progress->feeds[i].loop;

		weft_lock_enter(loop->lock);
		if (visit == VISIT_ARM)
			weft_loop_arm(loop);
		else if (visit == VISIT_POLL)
			weft_loop_poll(loop);
		weft_lock_leave(loop->lock);
	}
	if (!serial)
		pthread_rwlock_unlock(&progress->lock);
}

/* Returns whether a triggered operation is waiting for room. */
static bool arm(struct weft_progress *progress)
{
	visit_loops(progress, VISIT_ARM);
	return weft_trigger_poll(progress->domain);
}

void weft_progress_poll(struct weft_progress *progress)
{
	uint8_t polls = atomic_load_explicit(&progress->polls, memory_order_relaxed);

	atomic_store_explicit(&progress->polls, polls + 1, memory_order_relaxed);
	if (unlikely(!polls))
		weft_realtime_give_way();
	visit_loops(progress, VISIT_POLL);
	weft_trigger_poll(progress->domain);
}

void weft_progress_sync(struct weft_progress *progress)
{
	visit_loops(progress, VISIT_PASS);
}

void weft_progress_ring(struct weft_progress *progress)
{
	if (progress->event_fd >= 0)
		eventfd_write(progress->event_fd, 1);
}

static void clear_ring(struct weft_progress *progress)
{
	eventfd_t rings;

	eventfd_read(progress->event_fd, &rings);
}

/* Has the threads that wait behind the sleeper look again. */
static void end_turn(struct weft_progress *progress, bool watched)
{
	pthread_mutex_lock(&progress->turn_lock);
	progress->watched = watched;
	progress->turn++;
	pthread_cond_broadcast(&progress->turn_over);
	pthread_mutex_unlock(&progress->turn_lock);
}

static struct timespec timespec_of(int64_t ms)
{
	return (struct timespec){ ms / 1000, ms % 1000 * 1000000 };
}

/* Returns true to the one thread that is to sleep on the descriptor. The others have waited. */
static bool take_turn(struct weft_progress *progress, unsigned turn, int64_t left)
{
	struct timespec until =
		timespec_of(weft_now_ms() + (left < TURN_WAIT_MS ? left : TURN_WAIT_MS));
	bool mine;

	pthread_mutex_lock(&progress->turn_lock);
	mine = !progress->watched;
	progress->watched = true;
	if (!mine && progress->turn == turn)
		pthread_cond_timedwait(&progress->turn_over, &progress->turn_lock, &until);
	pthread_mutex_unlock(&progress->turn_lock);
	return mine;
}

struct wait {
	bool (*ready)(void *arg);
	void *arg;
	int64_t deadline;
	const sigset_t *mask; /* the thread's own while signals are held back, else NULL */
};

/* Sleeps on `fd`, which may be -1, with signals let in. Returns whether one ends the wait. */
static bool doze(const struct wait *wait, int fd, int64_t ms)
{
	struct pollfd watched = { .fd = fd, .events = POLLIN };
	struct timespec limit = timespec_of(ms < INT32_MAX ? ms : INT32_MAX);

	return ppoll(&watched, 1, &limit, wait->mask) < 0 && errno == EINTR && wait->mask;
}

/* This and the next return whether the wait is over. */
static bool sleep_once(struct weft_progress *progress, const struct wait *wait, int64_t left)
{
	bool over;

	clear_ring(progress);
	progress->armed |= ARMED_BY_SLEEPER;
	if (arm(progress))
		left = STALLED_SLEEP_MS;
	over = wait->ready(wait->arg);
	if (!over) {
		/* News for the others may have come before the arming. */
		end_turn(progress, true);
		over = doze(wait, progress->epoll_fd, left);
	}
	progress->armed &= ~ARMED_BY_SLEEPER;
	end_turn(progress, false);
	return over;
}

static bool wait_once(struct weft_progress *progress, const struct wait *wait)
{
	unsigned turn = progress->turn;
	int64_t left;

	weft_progress_poll(progress);
	if (wait->ready(wait->arg))
		return true;
	left = wait->deadline - weft_now_ms();
	/* A sleep on a descriptor that is already readable would let no signal in. */
	if (left <= 0 || (wait->mask && doze(wait, -1, 0)))
		return true;
	if (progress->epoll_fd < 0) {
		sched_yield();
		return false;
	}
	return take_turn(progress, turn, left) && sleep_once(progress, wait, left);
}

/*
 * Holds signals back except in `doze`: a handler that ran between two sleeps would go unnoticed.
 * Those that the thread raises itself, by a fault or a trap, can't be put off.
 */
static void hold_signals(sigset_t *before)
{
	static const int immediate[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS };
	sigset_t held;

	sigfillset(&held);
	for (size_t i = 0; i < weft_count(immediate); i++)
		sigdelset(&held, immediate[i]);
	pthread_sigmask(SIG_BLOCK, &held, before);
}

void weft_progress_wait(struct weft_progress *progress, bool (*ready)(void *arg), void *arg,
			int timeout, enum weft_on_signal on_signal)
{
	struct wait wait = { .ready = ready, .arg = arg };
	sigset_t mask;

	weft_progress_poll(progress);
	if (ready(arg) || !timeout)
		return;
	/* The clock rounds down, and a wait must not end early. */
	wait.deadline = timeout < 0 ? INT64_MAX : weft_now_ms() + timeout + 1;
	if (on_signal == WEFT_SIGNAL_ENDS) {
		hold_signals(&mask);
		wait.mask = &mask;
	}
	while (!wait_once(progress, &wait))
		;
	if (wait.mask)
		pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

int weft_progress_trywait(struct weft_progress *progress)
{
	if (progress->epoll_fd < 0)
		return -FI_EINVAL;
	pthread_mutex_lock(&progress->turn_lock);
	if (!progress->watched)
		clear_ring(progress);
	pthread_mutex_unlock(&progress->turn_lock);
	progress->armed |= ARMED_BY_TRYWAIT;
	return arm(progress) ? -FI_EAGAIN : 0;
}

int weft_progress_control(struct weft_progress *progress, int command, void *arg)
{
	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	if (!arg)
		return -FI_EINVAL;
	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)arg = progress->wait_obj;
	else if (progress->epoll_fd >= 0)
		*(int *)arg = progress->epoll_fd;
	else
		return -FI_ENODATA;
	return 0;
}
