/* Opens and closes a loop, keeps its pollers, and serves it from the service thread. */
#include "loop/loop.h"
#include <stdlib.h>

/* How long the application gets to come back for waiting work, and our pace once we do it. */
enum { GRACE_MS = 10, HELPING_MS = 1 };

void weft_loop_seize(struct weft_loop *loop)
{
	weft_lock_seize(loop->lock);
}

void weft_loop_release(struct weft_loop *loop)
{
	weft_loop_settle(loop);
	weft_lock_release(loop->lock);
	if (loop->after)
		loop->after(loop->after_arg);
}

static void on_tick(struct weft_watch *watch)
{
	struct weft_loop *loop = weft_container(watch, struct weft_loop, tick_watch);

	weft_loop_seize(loop);
	weft_loop_run_tick(loop);
	weft_loop_release(loop);
}

/* Polls in the application's place. Returns how long to wait before doing so again. */
static int help(struct weft_loop *loop)
{
	int count;

	weft_loop_seize(loop);
	count = weft_loop_poll(loop);
	loop->wants_help = loop->attention;
	loop->attended_seen = loop->attended;
	weft_loop_release(loop);
	return count ? HELPING_MS : GRACE_MS;
}

/* An application that is polling is left alone, so this costs it nothing. */
static int look_in(struct weft_watch *watch)
{
	struct weft_loop *loop = weft_container(watch, struct weft_loop, tick_watch);
	unsigned attended = atomic_load_explicit(&loop->attended, memory_order_relaxed);
	int64_t now = weft_now_ms();
	int wait = GRACE_MS;

	if (!loop->wants_help)
		return 0;
	if (now < loop->look_at)
		return (int)(loop->look_at - now);
	if (loop->look_at && attended == loop->attended_seen)
		wait = help(loop);
	else
		loop->attended_seen = attended;
	loop->look_at = loop->wants_help ? now + wait : 0;
	return wait;
}

static void destroy(struct weft_loop *loop)
{
	weft_service_unwatch(&loop->tick_watch);
	for (struct weft_poller *poller = loop->pollers; poller; poller = poller->next)
		weft_service_unwatch(&poller->watch);
	for (struct weft_poller *poller = loop->pollers, *next; poller; poller = next) {
		next = poller->next;
		poller->close(poller);
	}
	weft_lock_destroy(&loop->own_lock);
	free(loop);
}

int weft_loop_open(struct weft_loop **opened, struct weft_lock *lock, void (*after)(void *arg),
		   void *after_arg)
{
	struct weft_loop *loop = calloc(1, sizeof(*loop));
	int err;

	if (!loop)
		return -FI_ENOMEM;
	weft_lock_init(&loop->own_lock, false);
	loop->lock = lock ? lock : &loop->own_lock;
	loop->after = after;
	loop->after_arg = after_arg;
	atomic_init(&loop->references, 1);
	weft_list_init(&loop->deferred);
	weft_list_init(&loop->retries);
	weft_list_init(&loop->parked);
	weft_list_init(&loop->tickers);
	loop->tick_watch.look_in = look_in;
	err = weft_service_watch(&loop->tick_watch, -1, on_tick);
	if (err)
		destroy(loop);
	else
		*opened = loop;
	return err;
}

struct weft_loop *weft_loop_hold(struct weft_loop *loop)
{
	atomic_fetch_add(&loop->references, 1);
	return loop;
}

void weft_loop_put(struct weft_loop *loop)
{
	if (atomic_fetch_sub(&loop->references, 1) == 1)
		destroy(loop);
}

void weft_loop_add(struct weft_loop *loop, struct weft_poller *poller)
{
	struct weft_poller **end = &loop->pollers;

	weft_assert(!loop->automatic);
	while (*end)
		end = &(*end)->next;
	poller->loop = loop;
	poller->next = NULL;
	*end = poller;
}

/* A poller that leaves keeps its `next_polled`, since a poll may be going through the list. */
void weft_loop_set_polled(struct weft_poller *poller, bool polled)
{
	struct weft_poller **at = &poller->loop->polled;

	while (*at && *at != poller)
		at = &(*at)->next_polled;
	if (*at && !polled) {
		*at = poller->next_polled;
	} else if (!*at && polled) {
		poller->next_polled = NULL;
		*at = poller;
	}
}

void weft_loop_arm(struct weft_loop *loop)
{
	for (struct weft_poller *poller = loop->pollers; poller; poller = poller->next)
		poller->arm(poller);
	weft_loop_attend(loop);
}

static void on_news(struct weft_watch *watch)
{
	struct weft_poller *poller = weft_container(watch, struct weft_poller, watch);

	weft_loop_seize(poller->loop);
	poller->arm(poller);
	weft_loop_attend(poller->loop);
	weft_loop_release(poller->loop);
}

int weft_loop_automate(struct weft_loop *loop)
{
	bool already;
	int err = 0;

	weft_lock_enter(loop->lock);
	already = loop->automatic;
	loop->automatic = true;
	if (!already)
		weft_loop_arm(loop);
	weft_lock_leave(loop->lock);
	if (already)
		return 0;
	for (struct weft_poller *poller = loop->pollers; poller && !err; poller = poller->next)
		if (!poller->watch.generation)
			err = weft_service_watch(&poller->watch, poller->fd, on_news);
	if (err) {
		weft_lock_enter(loop->lock);
		loop->automatic = false;
		weft_lock_leave(loop->lock);
	}
	return err;
}
