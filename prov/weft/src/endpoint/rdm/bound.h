/*
 * Keeps an endpoint's queue pairs within its bound: counts them, gives peers their turns to ask,
 * and picks the connections to close. Under the lock.
 *
 * Connections over the bound are closed once they are idle. A few more may be opened meanwhile, so
 * that nobody waits for a round trip to another peer. When even that room is used up, or memory is,
 * peers wait in line and busy connections are closed too, oldest first. Branches on further rails
 * get only the room that connections leave.
 */
#ifndef WEFT_ENDPOINT_RDM_BOUND_H
#define WEFT_ENDPOINT_RDM_BOUND_H

#include "proto/rails/rails.h"

struct weft_peer;

/* What a peer is to the bound. From ASKING on, it has a queue pair. */
enum weft_standing {
	WEFT_STANDING_NONE,
	WEFT_STANDING_QUEUED, /* for its turn to ask */
	WEFT_STANDING_ASKING,
	WEFT_STANDING_JOINING, /* it has accepted, or will ask */
	WEFT_STANDING_IN_USE,
	WEFT_STANDING_LEAVING,
	/* These two don't count towards the bound. */
	WEFT_STANDING_STALLED, /* in joining or leaving, as for a stopped peer or a lent key */
	WEFT_STANDING_KEPT, /* its peer can't close by agreement */
	WEFT_STANDING_BRANCH, /* no peer's: see proto/rails/rails.h */
	WEFT_STANDINGS,
};

/* A peer's part. */
struct weft_seat {
	enum weft_standing standing;
	unsigned ticks; /* in that standing */
	uint64_t activity; /* of its connection, at the last look */
	struct weft_list link; /* in `queue` or `in_use` */
};

struct weft_bound {
	struct weft_ep *ep;
	size_t limit;
	size_t counts[WEFT_STANDINGS];
	struct weft_list queue; /* first come, first served */
	struct weft_list in_use; /* the longest idle first, as far as the looks have shown */
	size_t ceiling; /* how many there were when memory last ran short; SIZE_MAX if not lately */
	unsigned ceiling_ticks; /* for which that still holds */
	bool shortage; /* an open has failed since the last close or tick */
	bool starving; /* the queue's first has failed to open, and none has opened since */
	unsigned starving_ticks;
	bool refused; /* a request has been, for want of room */
	bool asked_last; /* we have made a request since we last admitted one */
	unsigned seniority; /* the failed attempts that a request needs to get the last place */
	unsigned seniority_ticks; /* for which that still holds */
	unsigned pleas_seen;
	struct weft_work serve, tick;
};

/* The first needs a started endpoint, and no lock. The second is for when no peer is left. */
void weft_bound_init(struct weft_bound *bound, struct weft_ep *ep);
void weft_bound_stop(struct weft_bound *bound);

void weft_bound_place(struct weft_peer *peer, enum weft_standing standing);

/* At each of the peer's own ticks. */
void weft_bound_age(struct weft_peer *peer);

/* Whether it may ask the device now. If not, it is to be placed in the queue. */
bool weft_bound_has_turn(const struct weft_peer *peer);

/* Whether a request that has failed `tries` times may have a queue pair. */
bool weft_bound_admits(const struct weft_bound *bound, unsigned tries);

/* It has got one; or it has not, for want of room or memory, and room is to be made. */
void weft_bound_note_admitted(struct weft_bound *bound, unsigned tries);
void weft_bound_note_refused(struct weft_bound *bound, unsigned tries);

/*
 * A queue pair could not be made, for that reason. Returns whether it is worth waiting for others
 * to close. `own` says that it was for a request of ours.
 */
bool weft_bound_ran_short(struct weft_bound *bound, int err, bool own);

/* Whether a queue pair that has no use just now should be given up. */
bool weft_bound_is_pressed(const struct weft_bound *bound);

/* Whether memory has run short lately. */
bool weft_bound_is_short(const struct weft_bound *bound);

/* Whether the queue is so long that the application should wait before it adds to it. */
bool weft_bound_is_crowded(const struct weft_bound *bound);

/* Whether a connection has work in hand, or has carried anything since this was last asked. */
bool weft_bound_was_used(struct weft_peer *peer);

/* Has a connection closed by agreement. */
void weft_bound_evict(struct weft_peer *peer);

/* For weft_rails_open. */
extern const struct weft_rails_budget weft_bound_budget;

/* Whether a rail's channels count. Those of shared memory don't. */
static inline bool weft_rail_has_pairs(const struct weft_rail *rail)
{
	return rail->transport != weft_transports.local;
}

static inline bool weft_seat_has_pair(const struct weft_seat *seat)
{
	return seat->standing >= WEFT_STANDING_ASKING;
}

#endif
