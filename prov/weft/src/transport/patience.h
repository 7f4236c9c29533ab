/*
 * How long to go on trying to connect. A peer gets FI_WEFT_PEER_TIMEOUT. But while it leaves a
 * request unanswered, we knock at its host. If that answers, the process is only stopped or slow,
 * so it gets FI_WEFT_CONNECT_TIMEOUT.
 */
#ifndef WEFT_TRANSPORT_PATIENCE_H
#define WEFT_TRANSPORT_PATIENCE_H

#include "base/addr.h"
#include "base/stopwatch.h"

struct weft_patience {
	struct weft_stopwatch clock;
	int64_t knock_at; /* on that clock; 0 while no request is waiting */
	int64_t heard_at; /* when the host last showed that it is alive, or 0 */
};

enum weft_verdict { WEFT_GO_ON, WEFT_KNOCK, WEFT_GIVE_UP };

void weft_patience_start(struct weft_patience *patience);

/* A request, or our answer to one, has been sent and now waits for the peer's process. */
void weft_patience_await(struct weft_patience *patience);

/* That wait is over, though the clock runs on. */
static inline void weft_patience_rest(struct weft_patience *patience)
{
	patience->knock_at = 0;
}

/* The time since the last check was spent waiting for our own turn, and does not count. */
static inline void weft_patience_skip(struct weft_patience *patience)
{
	patience->clock.read_at = weft_now_ms();
}

/* The host has answered a knock, or the peer has shown that it is alive. */
static inline void weft_patience_hear(struct weft_patience *patience)
{
	patience->heard_at = weft_stopwatch_read(&patience->clock);
}

/* Call at each tick. On giving up it logs why, with `err` as the cause of the last failure. */
enum weft_verdict weft_patience_check(struct weft_patience *patience, const union weft_addr *peer,
				      int err);

#endif
