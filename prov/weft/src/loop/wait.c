/* The waits of a closing endpoint, which let go of the lock between polls. */
#include "base/log.h"
#include "base/settings.h"
#include "base/stopwatch.h"
#include "loop/loop.h"
#include <unistd.h>

enum { OPTIONAL_MS = 500, SLEEP_US = 200 };

void weft_loop_await(struct weft_loop *loop, bool (*done)(void *arg), void *arg)
{
	for (;;) {
		bool over;
		int count;

		weft_lock_enter(loop->lock);
		count = weft_loop_poll(loop);
		over = done(arg);
		weft_lock_leave(loop->lock);
		if (over)
			return;
		if (!count)
			usleep(SLEEP_US);
	}
}

struct linger {
	enum weft_unacked (*unacked)(void *arg);
	void *arg;
	struct weft_stopwatch clock;
};

static bool has_lingered(void *arg)
{
	struct linger *linger = arg;
	enum weft_unacked left = linger->unacked(linger->arg);
	int64_t waited = weft_stopwatch_read(&linger->clock);

	if (left == WEFT_UNACKED_NONE || (left == WEFT_UNACKED_OPTIONAL && waited >= OPTIONAL_MS))
		return true;
	if (waited < weft_peer_timeout_ms())
		return false;
	weft_warn("closing with injected messages undelivered after %zu s; the peer must take "
		  "them, or raise FI_WEFT_PEER_TIMEOUT",
		  weft_settings.peer_timeout);
	return true;
}

void weft_loop_linger(struct weft_loop *loop, enum weft_unacked (*unacked)(void *arg), void *arg)
{
	struct linger linger = { .unacked = unacked, .arg = arg };

	weft_stopwatch_start(&linger.clock);
	weft_loop_await(loop, has_lingered, &linger);
}
