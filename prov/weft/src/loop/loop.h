/*
 * The unit of progress and of locking: things to poll, work that is put off, and timers. Everything
 * on a loop is touched only under its lock. It needs no device.
 */
#ifndef WEFT_LOOP_LOOP_H
#define WEFT_LOOP_LOOP_H

#include "base/lock.h"
#include "base/service.h"

/* Something to call later. It is on at most one of a loop's lists. */
struct weft_work {
	struct weft_list link;
	void (*run)(struct weft_work *work);
};

/* A source of completions and arrivals. Its loop owns it. All but `close` run under the lock. */
struct weft_poller {
	/* Handles a batch, and returns how many there were. */
	int (*poll)(struct weft_poller *poller);
	/* Polls until nothing is left, such that any later news makes `fd` readable. */
	void (*arm)(struct weft_poller *poller);
	void (*close)(struct weft_poller *poller);
	int fd;
	struct weft_loop *loop;
	struct weft_poller *next; /* among all of the loop's */
	struct weft_poller *next_polled;
	struct weft_watch watch; /* of `fd`, once the loop is automatic */
};

struct weft_loop {
	struct weft_lock *lock;
	struct weft_poller *polled; /* those that can have news */
	bool attention; /* a chain or some work may be waiting */
	/* Posts the requests that FI_MORE has held back; NULL while there are none. */
	struct weft_work *chain;
	struct weft_list deferred, retries, parked, tickers;
	struct weft_poller *pollers; /* in the order of adding */
	struct weft_watch tick_watch;
	bool chain_is_stale; /* a tick has seen it */
	bool automatic; /* the service thread polls whenever there is news */
	atomic_bool wants_help; /* work has had to wait, so the service thread looks in */
	atomic_uint attended; /* counts the polls that found work waiting */
	unsigned attended_seen; /* the service thread's own, like the next */
	int64_t look_at;
	void (*after)(void *arg); /* called by the service thread after it lets go of the lock */
	void *after_arg;
	atomic_uint references;
	struct weft_lock own_lock;
};

/* These run with no lock held. Without `lock` it has a mutex of its own. The last put closes it. */
int weft_loop_open(struct weft_loop **loop, struct weft_lock *lock, void (*after)(void *arg),
		   void *after_arg);
struct weft_loop *weft_loop_hold(struct weft_loop *loop);
void weft_loop_put(struct weft_loop *loop);

/* Adds a poller, which is not polled yet. Add them all before anyone sleeps or automates. */
void weft_loop_add(struct weft_loop *loop, struct weft_poller *poller);

/* Has the service thread poll whenever there is news. May be repeated. */
int weft_loop_automate(struct weft_loop *loop);

/* For the service thread: takes the lock; runs deferred work and lets the lock go. */
void weft_loop_seize(struct weft_loop *loop);
void weft_loop_release(struct weft_loop *loop);

/* What a close would cut short. */
enum weft_unacked {
	WEFT_UNACKED_NONE,
	WEFT_UNACKED_OPTIONAL, /* worth a short wait: the peer would otherwise see an error */
	WEFT_UNACKED_PROMISED, /* the application was told that it had been sent */
};

/*
 * With no lock held: drives progress for a bounded time, while `unacked` says that a close would
 * cut something short. `unacked` is called under the lock.
 */
void weft_loop_linger(struct weft_loop *loop, enum weft_unacked (*unacked)(void *arg), void *arg);

/* With no lock held: drives progress until `done`, which runs locked and must bound the wait. */
void weft_loop_await(struct weft_loop *loop, bool (*done)(void *arg), void *arg);

/* The rest run under the lock. This says whether weft_loop_poll calls the poller. */
void weft_loop_set_polled(struct weft_poller *poller, bool polled);

/* A part of weft_loop_poll. */
void weft_loop_attend(struct weft_loop *loop);

/*
 * Handles a batch from each poller, posts a waiting chain, then runs deferred work. Returns the
 * number of completions and arrivals. Not from a slot's `done`, nor while packets are delivered.
 */
WEFT_INLINE int weft_loop_poll(struct weft_loop *loop)
{
	int count = 0;

	for (struct weft_poller *poller = loop->polled; poller; poller = poller->next_polled)
		count += poller->poll(poller);
	if (unlikely(loop->attention))
		weft_loop_attend(loop);
	return count;
}

/* Arms every poller, and runs deferred work. */
void weft_loop_arm(struct weft_loop *loop);

/* Runs deferred work now. Not from a slot's `done`. */
void weft_loop_settle(struct weft_loop *loop);

/* What the service thread does every WEFT_TICK_MS. */
void weft_loop_run_tick(struct weft_loop *loop);

/* Notes a chain that `post` will send on its way. None may be waiting. */
static inline void weft_loop_start_chain(struct weft_loop *loop, struct weft_work *post)
{
	loop->chain = post;
	loop->chain_is_stale = false;
	loop->attention = true;
}

/* Posts the waiting chain, if any. */
static inline void weft_loop_flush(struct weft_loop *loop)
{
	struct weft_work *post = loop->chain;

	if (post) {
		loop->chain = NULL;
		post->run(post);
	}
}

static inline void weft_work_init(struct weft_work *work, void (*run)(struct weft_work *work))
{
	weft_list_init(&work->link);
	work->run = run;
}

static inline void weft_work_cancel(struct weft_work *work)
{
	weft_list_remove(&work->link);
}

/* Runs the work once, after the current batch of completions, or at the next poll or tick. */
void weft_loop_defer(struct weft_loop *loop, struct weft_work *work);

/*
 * Runs it once, in a later poll: for work that waits for completions to free something. While there
 * is such work and the application doesn't poll, the service thread does.
 */
void weft_loop_retry(struct weft_loop *loop, struct weft_work *work);

/* Has the loop polled likewise, until the work is cancelled: it waits for a packet. */
void weft_loop_park(struct weft_loop *loop, struct weft_work *work);

/* Runs it every WEFT_TICK_MS, on the service thread, until it is cancelled. May be repeated. */
void weft_loop_tick(struct weft_loop *loop, struct weft_work *work);

#endif
