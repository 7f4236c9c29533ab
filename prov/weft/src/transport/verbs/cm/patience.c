/* Times attempts to connect, and asks a silent peer's host whether it is alive. */
#include "transport/verbs/cm/patience.h"
#include "base/log.h"
#include "base/settings.h"

enum { KNOCKS_PER_TIMEOUT = 4 };

static int64_t connect_timeout_ms(void)
{
	return (int64_t)weft_settings.connect_timeout * 1000;
}

static void plan_knock(struct weft_patience *patience)
{
	size_t seconds = weft_min(weft_settings.peer_timeout, weft_settings.connect_timeout);

	patience->knock_at = weft_stopwatch_read(&patience->clock) +
			     (int64_t)seconds * 1000 / KNOCKS_PER_TIMEOUT;
}

void weft_patience_start(struct weft_patience *patience)
{
	*patience = (struct weft_patience){ 0 };
	weft_stopwatch_start(&patience->clock);
}

void weft_patience_await(struct weft_patience *patience)
{
	weft_cm_close(&patience->knock);
	plan_knock(patience);
}

void weft_patience_rest(struct weft_patience *patience)
{
	weft_cm_close(&patience->knock);
	patience->knock_at = 0;
}

static void on_answer(struct weft_cm *cm, const struct weft_cm_event *event)
{
	struct weft_patience *patience = weft_container(cm, struct weft_patience, knock);

	if (event->err == -FI_ECONNREFUSED)
		patience->heard_at = weft_stopwatch_read(&patience->clock);
	weft_cm_close(cm);
}

/* Nothing can listen on port 0. A datagram request names no queue pair, so it disturbs none. */
static void knock(struct weft_patience *patience, struct weft_cm_channel *channel,
		  union weft_addr source, union weft_addr peer)
{
	weft_patience_await(patience);
	weft_addr_set_port(&source, 0);
	weft_addr_set_port(&peer, 0);
	if (weft_cm_open(&patience->knock, channel, true, on_answer) ||
	    weft_cm_connect(&patience->knock, NULL, &source, &peer, "", 0))
		weft_cm_close(&patience->knock);
}

bool weft_patience_lost(struct weft_patience *patience, struct weft_cm_channel *channel,
			const union weft_addr *source, const union weft_addr *peer, int err)
{
	int64_t now = weft_stopwatch_read(&patience->clock);

	/* The next tick would be too late. */
	if (now + WEFT_TICK_MS - patience->heard_at >= weft_peer_timeout_ms()) {
		weft_warn("cannot connect to %s within %zu s: %s; check that it is running and "
			  "reachable, or raise FI_WEFT_PEER_TIMEOUT",
			  weft_addr_str(peer), weft_settings.peer_timeout, fi_strerror(-err));
		return true;
	}
	if (patience->heard_at && now >= connect_timeout_ms()) {
		weft_warn("%s has not answered in %zu s, though its host is alive; let the process "
			  "run if it is stopped, or raise FI_WEFT_CONNECT_TIMEOUT",
			  weft_addr_str(peer), weft_settings.connect_timeout);
		return true;
	}
	if (patience->knock_at && now >= patience->knock_at)
		knock(patience, channel, *source, *peer);
	return false;
}
