/*
 * The unit of progress and of locking: hardware CQs, the queue pairs that complete on them, their
 * connection events and their timers. Everything on an engine is touched only under its lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_ENGINE_H
#define WEFT_TRANSPORT_VERBS_ENGINE_H

#include "base/hash.h"
#include "transport/verbs/cm/cm.h"
#include "transport/verbs/device.h"
#include "transport/verbs/slot.h"

/* Something to call later. It is on at most one of an engine's lists. */
struct weft_work {
	struct weft_list link;
	void (*run)(struct weft_work *work);
};

struct weft_hwcq {
	struct ibv_cq *cq;
	size_t size, reserved;
	struct weft_hwcq *next;
};

struct weft_engine {
	struct weft_lock *lock;
	struct weft_hwcq hwcq; /* more follow only when the device can't make this one larger */
	bool attention; /* a chain or some work may be waiting */
	struct weft_sendq *chained; /* whose requests are in the chain; NULL while it is empty */
	struct weft_hash qps; /* by number */
	struct weft_list deferred, retries, parked, tickers;
	struct weft_chain *chain;
	struct weft_device *device;
	size_t srq_depth;
	struct ibv_comp_channel *channel;
	struct weft_cm_channel cm;
	struct weft_watch tick_watch, channel_watch;
	bool slept_on; /* its CQs have been armed for every completion, and not just solicited ones
			*/
	atomic_bool wants_help; /* work has had to wait, so the service thread looks in */
	atomic_uint attended; /* counts the polls that found work waiting */
	unsigned attended_seen; /* the service thread's own, like the next */
	int64_t look_at;
	/* Called by the service thread after leaving the lock, if set. */
	void (*after)(struct weft_engine *engine);
	atomic_uint references;
	struct weft_lock own_lock;
};

struct weft_engine_attr {
	struct weft_lock *lock; /* NULL: a mutex of its own */
	size_t srq_depth; /* of the one shared receive queue that it will serve, if any */
	bool automatic; /* the service thread polls whenever there are completions */
	void (*after)(struct weft_engine *engine);
};

/* These three with no lock held. The last put closes the engine. */
int weft_engine_open(struct weft_engine **engine, struct weft_device *device,
		     const struct weft_engine_attr *attr);
struct weft_engine *weft_engine_hold(struct weft_engine *engine);
void weft_engine_put(struct weft_engine *engine);

/* Makes automatic an engine that was not opened so. At most once, and with no lock held. */
int weft_engine_automate(struct weft_engine *engine);

/* The parts of weft_engine_poll. An empty poll calls nothing but the device. */
enum { WEFT_POLL_BATCH = 32 };

void weft_engine_dispatch(struct weft_engine *engine, const struct ibv_wc *wc, int count);
int weft_engine_poll_from(struct weft_engine *engine, const struct weft_hwcq *hwcq);
void weft_engine_attend(struct weft_engine *engine);

WEFT_INLINE int weft_engine_poll_one(struct weft_engine *engine, const struct weft_hwcq *hwcq)
{
	struct ibv_wc batch[WEFT_POLL_BATCH];
	int count = ibv_poll_cq(hwcq->cq, WEFT_POLL_BATCH, batch);

	if (count <= 0)
		return 0;
	weft_engine_dispatch(engine, batch, count);
	return count;
}

/*
 * Posts a waiting chain, hands a batch of completions to their slots, then runs deferred work.
 * Returns how many completions there were. Not from a slot's `done`.
 */
WEFT_INLINE int weft_engine_poll(struct weft_engine *engine)
{
	int count = weft_engine_poll_one(engine, &engine->hwcq);

	if (unlikely(engine->hwcq.next))
		count += weft_engine_poll_from(engine, engine->hwcq.next);
	if (unlikely(engine->attention))
		weft_engine_attend(engine);
	return count;
}

/* Hands over every completion that is ready, and runs no work. Not from a slot's `done`. */
void weft_engine_drain(struct weft_engine *engine);

/* Runs deferred work now. Not from a slot's `done`. */
void weft_engine_settle(struct weft_engine *engine);

/* Polls until nothing is left, such that any later completion makes weft_engine_fd readable. */
void weft_engine_arm(struct weft_engine *engine);
int weft_engine_fd(const struct weft_engine *engine);

enum weft_unacked {
	WEFT_UNACKED_NONE,
	WEFT_UNACKED_OPTIONAL, /* worth a short wait: the peer would otherwise see an error */
	WEFT_UNACKED_PROMISED, /* the application was told that it had been sent */
};

/* With no lock held: drives progress while `unacked`, called inside it, says so, within bounds. */
void weft_engine_linger(struct weft_engine *engine, enum weft_unacked (*unacked)(void *arg), void *arg);

/* Finds a hardware CQ with room for `entries` more, so that none can overrun. */
int weft_engine_reserve(struct weft_engine *engine, size_t entries, struct weft_hwcq **hwcq);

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
void weft_engine_defer(struct weft_engine *engine, struct weft_work *work);

/*
 * Runs it once, in a later poll: for work that waits for completions to free something. While there
 * is such work and the application doesn't poll, the service thread does.
 */
void weft_engine_retry(struct weft_engine *engine, struct weft_work *work);

/* Has the engine polled likewise, until the work is cancelled: it waits for a packet. */
void weft_engine_park(struct weft_engine *engine, struct weft_work *work);

/* Runs it every WEFT_TICK_MS, on the service thread, until it is cancelled. */
void weft_engine_tick(struct weft_engine *engine, struct weft_work *work);
void weft_engine_run_tick(struct weft_engine *engine);

#endif
