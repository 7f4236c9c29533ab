/* Times attempts to connect. */
#include "transport/patience.h"
#include "base/log.h"
#include "base/settings.h"

enum { KNOCKS_PER_TIMEOUT = 4 };

void weft_patience_start(struct weft_patience *patience)
{
	*patience = (struct weft_patience){ 0 };
	weft_stopwatch_start(&patience->clock);
}

void weft_patience_await(struct weft_patience *patience)
{
	size_t seconds = weft_min(weft_settings.peer_timeout, weft_settings.connect_timeout);

	patience->knock_at = weft_stopwatch_read(&patience->clock) +
			     (int64_t)seconds * 1000 / KNOCKS_PER_TIMEOUT;
}

enum weft_verdict weft_patience_check(struct weft_patience *patience, const union weft_addr *peer,
				      int err)
{
	int64_t now = weft_stopwatch_read(&patience->clock);

	/* The next tick would be too late. */
	if (now + WEFT_TICK_MS - patience->heard_at >= weft_peer_timeout_ms()) {
		weft_warn("cannot connect to %s within %zu s: %s; check that it is running and "
			  "reachable, or raise FI_WEFT_PEER_TIMEOUT",
			  weft_addr_str(peer), weft_settings.peer_timeout, fi_strerror(-err));
		return WEFT_GIVE_UP;
	}
	if (patience->heard_at && now >= (int64_t)weft_settings.connect_timeout * 1000) {
		weft_warn("%s has not answered in %zu s, though its host is alive; let the process "
			  "run if it is stopped, or raise FI_WEFT_CONNECT_TIMEOUT",
			  weft_addr_str(peer), weft_settings.connect_timeout);
		return WEFT_GIVE_UP;
	}
	if (!patience->knock_at || now < patience->knock_at)
		return WEFT_GO_ON;
	weft_patience_await(patience);
	return WEFT_KNOCK;
}
