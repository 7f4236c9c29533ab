/* Opens and closes an engine, sizes its hardware CQs, and serves it from the service thread. */
#include "transport/verbs/engine.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/stopwatch.h"
#include "transport/verbs/chain.h"
#include "transport/verbs/status.h"
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { FIRST_CQ_SIZE = 1023, OPTIONAL_MS = 500, LINGER_SLEEP_US = 200 };

/* How long the application gets to come back for waiting work, and our pace once we are doing it.
 */
enum { GRACE_MS = 10, HELPING_MS = 1 };

static int create_cq(struct weft_engine *engine, struct weft_hwcq *hwcq, size_t entries)
{
	size_t most = engine->device->limits.max_cqe;

	/* Any queue pair on this CQ may use up the whole shared receive queue. */
	hwcq->reserved = engine->srq_depth;
	hwcq->size = weft_min(weft_max(hwcq->reserved + entries, FIRST_CQ_SIZE), most);
	if (hwcq->reserved + entries > most) {
		weft_warn("queues of %zu entries don't fit %s's CQs of %zu; ask for smaller ones",
			  hwcq->reserved + entries, engine->device->name, most);
		return -FI_EINVAL;
	}
	hwcq->cq =
		ibv_create_cq(engine->device->context, (int)hwcq->size, hwcq, engine->channel, 0);
	if (!hwcq->cq) {
		int err = weft_status_errno();

		weft_warn("cannot create a CQ of %zu entries on %s: %s; check ulimit -l",
			  hwcq->size, engine->device->name, fi_strerror(-err));
		return err;
	}
	/* A thread may be asleep on the engine already. */
	ibv_req_notify_cq(hwcq->cq, !engine->slept_on);
	return 0;
}

static bool make_room(struct weft_engine *engine, struct weft_hwcq *hwcq, size_t entries)
{
	size_t need = hwcq->reserved + entries, most = engine->device->limits.max_cqe;
	size_t size = weft_min(weft_max(need, 2 * hwcq->size + 1), most);

	if (need <= hwcq->size)
		return true;
	if (need > most || !engine->device->limits.resizes_cqs ||
	    ibv_resize_cq(hwcq->cq, (int)size))
		return false;
	hwcq->size = size;
	return true;
}

int weft_engine_reserve(struct weft_engine *engine, size_t entries, struct weft_hwcq **found)
{
	struct weft_hwcq *hwcq = &engine->hwcq;

	while (!make_room(engine, hwcq, entries)) {
		if (!hwcq->next) {
			struct weft_hwcq *extra = calloc(1, sizeof(*extra));
			size_t spare = engine->device->limits.max_cqe - engine->srq_depth;
			size_t size = weft_max(entries, weft_min(4 * hwcq->size, spare));
			int err = extra ? create_cq(engine, extra, size) : -FI_ENOMEM;

			if (err) {
				free(extra);
				return err;
			}
			hwcq->next = extra;
		}
		hwcq = hwcq->next;
	}
	hwcq->reserved += entries;
	*found = hwcq;
	return 0;
}

static void release(struct weft_engine *engine)
{
	weft_lock_release(engine->lock);
	if (engine->after)
		engine->after(engine);
}

static void on_tick(struct weft_watch *watch)
{
	struct weft_engine *engine = weft_container(watch, struct weft_engine, tick_watch);

	weft_lock_seize(engine->lock);
	weft_engine_run_tick(engine);
	release(engine);
}

/* Polls in the application's place. Returns how long to wait before doing so again. */
static int help(struct weft_engine *engine)
{
	int completions;

	weft_lock_seize(engine->lock);
	completions = weft_engine_poll(engine);
	engine->wants_help = engine->attention;
	engine->attended_seen = engine->attended;
	release(engine);
	return completions ? HELPING_MS : GRACE_MS;
}

/* An application that is polling is left alone, so this costs it nothing. */
static int look_in(struct weft_watch *watch)
{
	struct weft_engine *engine = weft_container(watch, struct weft_engine, tick_watch);
	unsigned attended = atomic_load_explicit(&engine->attended, memory_order_relaxed);
	int64_t now = weft_now_ms();
	int wait = GRACE_MS;

	if (!engine->wants_help)
		return 0;
	if (now < engine->look_at)
		return (int)(engine->look_at - now);
	if (engine->look_at && attended == engine->attended_seen)
		wait = help(engine);
	else
		engine->attended_seen = attended;
	engine->look_at = engine->wants_help ? now + wait : 0;
	return wait;
}

static void on_completions(struct weft_watch *watch)
{
	struct weft_engine *engine = weft_container(watch, struct weft_engine, channel_watch);

	weft_lock_seize(engine->lock);
	weft_engine_arm(engine);
	release(engine);
}

static void after_cm_events(struct weft_cm_channel *channel)
{
	weft_engine_settle(weft_container(channel, struct weft_engine, cm));
}

static void destroy(struct weft_engine *engine)
{
	weft_service_unwatch(&engine->channel_watch);
	weft_service_unwatch(&engine->tick_watch);
	weft_cm_channel_close(&engine->cm);
	while (engine->hwcq.next) {
		struct weft_hwcq *extra = engine->hwcq.next;

		engine->hwcq.next = extra->next;
		ibv_destroy_cq(extra->cq);
		free(extra);
	}
	if (engine->hwcq.cq)
		ibv_destroy_cq(engine->hwcq.cq);
	if (engine->channel)
		ibv_destroy_comp_channel(engine->channel);
	weft_hash_destroy(&engine->qps);
	weft_lock_destroy(&engine->own_lock);
	free(engine->chain);
	free(engine);
}

int weft_engine_automate(struct weft_engine *engine)
{
	weft_lock_enter(engine->lock);
	weft_engine_arm(engine);
	weft_lock_leave(engine->lock);
	return weft_service_watch(&engine->channel_watch, engine->channel->fd, on_completions);
}

static int set_up(struct weft_engine *engine, bool automatic)
{
	int err;

	engine->chain = weft_chain_alloc();
	if (!engine->chain)
		return -FI_ENOMEM;
	engine->channel = ibv_create_comp_channel(engine->device->context);
	if (!engine->channel) {
		err = weft_status_errno();
		weft_warn("cannot create a completion channel: %s; check ulimit -n",
			  fi_strerror(-err));
		return err;
	}
	fcntl(engine->channel->fd, F_SETFL, O_NONBLOCK);
	err = create_cq(engine, &engine->hwcq, 0);
	if (err)
		return err;
	engine->cm.settle = after_cm_events;
	engine->tick_watch.look_in = look_in;
	err = weft_cm_channel_open(&engine->cm, engine->lock);
	if (!err)
		err = weft_service_watch(&engine->tick_watch, -1, on_tick);
	if (!err && automatic)
		err = weft_engine_automate(engine);
	return err;
}

int weft_engine_open(struct weft_engine **opened, struct weft_device *device,
		     const struct weft_engine_attr *attr)
{
	struct weft_engine *engine = calloc(1, sizeof(*engine));
	int err;

	if (!engine)
		return -FI_ENOMEM;
	weft_lock_init(&engine->own_lock, false);
	engine->lock = attr->lock ? attr->lock : &engine->own_lock;
	engine->device = device;
	engine->srq_depth = attr->srq_depth;
	engine->after = attr->after;
	atomic_init(&engine->references, 1);
	weft_hash_init(&engine->qps);
	weft_list_init(&engine->deferred);
	weft_list_init(&engine->retries);
	weft_list_init(&engine->parked);
	weft_list_init(&engine->tickers);
	err = set_up(engine, attr->automatic);
	if (err) {
		destroy(engine);
		return err;
	}
	*opened = engine;
	return 0;
}

struct weft_engine *weft_engine_hold(struct weft_engine *engine)
{
	atomic_fetch_add(&engine->references, 1);
	return engine;
}

void weft_engine_put(struct weft_engine *engine)
{
	if (atomic_fetch_sub(&engine->references, 1) == 1)
		destroy(engine);
}

int weft_engine_fd(const struct weft_engine *engine)
{
	return engine->channel->fd;
}

void weft_engine_linger(struct weft_engine *engine, enum weft_unacked (*unacked)(void *arg), void *arg)
{
	struct weft_stopwatch clock;

	weft_stopwatch_start(&clock);
	for (;;) {
		enum weft_unacked left;
		int completions;

		weft_lock_enter(engine->lock);
		completions = weft_engine_poll(engine);
		left = unacked(arg);
		weft_lock_leave(engine->lock);
		if (left == WEFT_UNACKED_NONE)
			return;
		if (left == WEFT_UNACKED_OPTIONAL && weft_stopwatch_read(&clock) >= OPTIONAL_MS)
			return;
		if (weft_stopwatch_read(&clock) >= weft_peer_timeout_ms()) {
			weft_warn(
				"closing with injected messages undelivered after %zu s; the peer "
				"must take them, or raise FI_WEFT_PEER_TIMEOUT",
				weft_settings.peer_timeout);
			return;
		}
		if (!completions)
			usleep(LINGER_SLEEP_US);
	}
}
