/* Counts queue pairs, serves the line of peers that want one, and closes the longest idle. */
#include "base/settings.h"
#include "endpoint/rdm/peer.h"
#include "mem/shortage.h"
#include "proto/closing.h"

enum {
	DEFAULT_LIMIT = 1024,
	MEMORY_SHARE = 3, /* they get a third of the locked-memory limit */
	SLACK_LEAST = 2,
	ASKING_MAX = 64,
	CROWD = 256,
	LOOKS = 32, /* connections that one look, or one search for a victim, may visit */
	WORKING_SET = 16, /* connections that the application's registrations can't crowd out */
	STALL_TICKS = 3,
	SENIORITY_TICKS = 4, /* longer than any backoff */
	SENIORITY_MAX = UINT8_MAX, /* the most that a request can say */
	CEILING_TICKS = 4000 / WEFT_TICK_MS,
};

/* The limit is the process's, so an endpoint that has nothing to close pleads with the others. */
static atomic_size_t pairs_that_may_close;
static atomic_uint pleas;

static size_t choose_limit(const struct weft_rail *rail)
{
	if (weft_settings.max_connections > 0)
		return (size_t)weft_settings.max_connections;
	if (!rail->channel_bytes)
		return DEFAULT_LIMIT;
	return weft_max(
		1, weft_min(DEFAULT_LIMIT, rail->pin_limit / MEMORY_SHARE / rail->channel_bytes));
}

static size_t uncounted(const struct weft_bound *bound)
{
	return bound->counts[WEFT_STANDING_STALLED] + bound->counts[WEFT_STANDING_KEPT];
}

static size_t connecting(const struct weft_bound *bound)
{
	return bound->counts[WEFT_STANDING_ASKING] + bound->counts[WEFT_STANDING_JOINING];
}

static size_t counted(const struct weft_bound *bound)
{
	return connecting(bound) + bound->counts[WEFT_STANDING_IN_USE] +
	       bound->counts[WEFT_STANDING_LEAVING];
}

static size_t less(size_t count, size_t by)
{
	return count > by ? count - by : 1;
}

/*
 * How many may count, with `slacks` margins over the bound. Our requests get one and our peers' get
 * two, so that endpoints which are all asking still have room to accept.
 */
static size_t allowance(const struct weft_bound *bound, size_t slacks)
{
	size_t slack = weft_max(SLACK_LEAST, weft_min(bound->limit / 8, ASKING_MAX));
	size_t fit = less(bound->ceiling, uncounted(bound));

	return weft_min(bound->limit + slacks * slack,
			less(fit, (2 - slacks) * weft_max(1, fit / 8)));
}

static bool has_room(const struct weft_bound *bound, size_t slacks)
{
	return !bound->shortage && counted(bound) < allowance(bound, slacks);
}

static bool is_last_place(const struct weft_bound *bound)
{
	return counted(bound) + 1 >= allowance(bound, 2);
}

/* Our own requests take turns with those that we have refused. */
static bool has_room_for_ours(const struct weft_bound *bound)
{
	return has_room(bound, 1) &&
	       !(bound->seniority && bound->asked_last && is_last_place(bound));
}

static bool is_over(const struct weft_bound *bound)
{
	return bound->counts[WEFT_STANDING_IN_USE] > allowance(bound, 0);
}

static size_t branches(const struct weft_bound *bound)
{
	return bound->counts[WEFT_STANDING_BRANCH];
}

static size_t room_for_branches(const struct weft_bound *bound)
{
	size_t used = counted(bound) + bound->counts[WEFT_STANDING_QUEUED];

	return bound->ceiling_ticks || used > bound->limit ? 0 : bound->limit - used;
}

static void shed_branches(struct weft_bound *bound)
{
	if (branches(bound))
		weft_rails_keep(weft_framed_of(bound->ep)->rails, room_for_branches(bound));
}

static bool may_ask(const struct weft_bound *bound)
{
	return bound->counts[WEFT_STANDING_ASKING] < ASKING_MAX;
}

static struct weft_peer *first_of(struct weft_list *list)
{
	return weft_list_first(list, struct weft_peer, seat.link);
}

static bool is_busy(const struct weft_conn *conn)
{
	return weft_closing_needs_channel(conn) || conn->closing.fetches ||
	       !weft_list_empty(&conn->replies) || conn->input == WEFT_INPUT_ASSEMBLING;
}

/* Every post moves one of these counts, and every message that arrives another. */
bool weft_bound_was_used(struct weft_peer *peer)
{
	const struct weft_conn *conn = &peer->conn;
	uint64_t before = peer->seat.activity;

	peer->seat.activity = (uint64_t)conn->channel->posted << 16 | (conn->owed + conn->held);
	return peer->seat.activity != before || is_busy(conn);
}

/* Returns whether it has been used, and so has gone to the back. */
static bool reprieve(struct weft_bound *bound, struct weft_peer *peer)
{
	if (!weft_bound_was_used(peer))
		return false;
	weft_list_unlink(&peer->seat.link);
	weft_list_append(&bound->in_use, &peer->seat.link);
	return true;
}

static size_t looks(const struct weft_bound *bound)
{
	return weft_min(bound->counts[WEFT_STANDING_IN_USE], LOOKS);
}

/* Brings the order of the next few victims up to date. */
static void look(struct weft_bound *bound)
{
	struct weft_list *at = bound->in_use.next;

	for (size_t left = looks(bound); left; left--) {
		struct weft_peer *peer = weft_container(at, struct weft_peer, seat.link);

		at = at->next;
		reprieve(bound, peer);
	}
}

void weft_bound_evict(struct weft_peer *peer)
{
	bool stays = weft_closing_must_stay(&peer->conn);

	if (weft_seat_has_pair(&peer->seat))
		weft_bound_place(peer, stays ? WEFT_STANDING_STALLED : WEFT_STANDING_LEAVING);
	weft_closing_wish(&peer->conn);
}

/* Returns whether it did. With `force` it closes a busy one if it finds no other. */
static bool evict_one(struct weft_bound *bound, bool force)
{
	size_t left = looks(bound);

	if (!left)
		return false;
	while (left && reprieve(bound, first_of(&bound->in_use)))
		left--;
	if (left || force)
		weft_bound_evict(first_of(&bound->in_use));
	return left || force;
}

static void trim(struct weft_bound *bound)
{
	bool force = bound->refused || (!weft_list_empty(&bound->queue) && !has_room(bound, 1));

	bound->refused = false;
	while (is_over(bound) && evict_one(bound, force))
		;
	if (force && !bound->counts[WEFT_STANDING_LEAVING] && !connecting(bound))
		evict_one(bound, true);
}

static void serve(struct weft_work *work)
{
	struct weft_bound *bound = weft_container(work, struct weft_bound, serve);

	shed_branches(bound);
	while (!weft_list_empty(&bound->queue) && may_ask(bound) && has_room_for_ours(bound))
		weft_peer_take_turn(first_of(&bound->queue));
	trim(bound);
}

static void plead(struct weft_bound *bound)
{
	unsigned before = atomic_fetch_add(&pleas, 1);

	if (bound->pleas_seen == before)
		bound->pleas_seen++;
}

static void answer_pleas(struct weft_bound *bound)
{
	unsigned now = atomic_load_explicit(&pleas, memory_order_relaxed);

	if (now == bound->pleas_seen)
		return;
	bound->pleas_seen = now;
	if (branches(bound))
		bound->ceiling_ticks = CEILING_TICKS;
	for (size_t left = weft_min((bound->counts[WEFT_STANDING_IN_USE] + 3) / 4, LOOKS); left;
	     left--)
		evict_one(bound, true);
}

static size_t channel_bytes(const struct weft_bound *bound)
{
	return weft_loop_rail(bound->ep->loop)->channel_bytes;
}

/* How many connections could be closed for the sake of a registration. */
static size_t surplus(const struct weft_bound *bound)
{
	size_t open = bound->counts[WEFT_STANDING_IN_USE] + bound->counts[WEFT_STANDING_LEAVING];

	return open > WORKING_SET ? open - WORKING_SET : 0;
}

static size_t spare_bytes(const struct weft_bound *bound)
{
	return (surplus(bound) + branches(bound)) * channel_bytes(bound);
}

/* The margins under the ceiling close a quarter more, so small registrations seldom wait. */
static void yield_memory(struct weft_bound *bound)
{
	size_t wanted = weft_shortage_wanted(), fewer;

	if (wanted && branches(bound))
		bound->ceiling_ticks = CEILING_TICKS;
	if (!wanted || !surplus(bound) || !channel_bytes(bound))
		return;
	fewer = weft_min(surplus(bound), wanted / channel_bytes(bound));
	bound->ceiling = weft_min(bound->ceiling, counted(bound) + uncounted(bound) - fewer);
	bound->ceiling_ticks = CEILING_TICKS;
}

static void on_tick(struct weft_work *work)
{
	struct weft_bound *bound = weft_container(work, struct weft_bound, tick);

	bound->shortage = false;
	if (bound->ceiling_ticks && !--bound->ceiling_ticks)
		bound->ceiling = SIZE_MAX;
	if (bound->seniority_ticks && !--bound->seniority_ticks)
		bound->seniority = 0;
	bound->starving &= !weft_list_empty(&bound->queue);
	bound->starving_ticks = bound->starving ? bound->starving_ticks + 1 : 0;
	answer_pleas(bound);
	yield_memory(bound);
	serve(&bound->serve);
	if (!is_over(bound) && 2 * bound->counts[WEFT_STANDING_IN_USE] > allowance(bound, 0))
		look(bound);
}

static bool may_close(enum weft_standing standing)
{
	return standing >= WEFT_STANDING_ASKING && standing != WEFT_STANDING_KEPT;
}

static void count(struct weft_bound *bound, enum weft_standing from, enum weft_standing to)
{
	struct fi_weft_stats *stats = &bound->ep->stats;
	uint64_t before = stats->connections;
	size_t offered = spare_bytes(bound);

	bound->counts[from] -= from != WEFT_STANDING_NONE;
	bound->counts[to] += to != WEFT_STANDING_NONE;
	weft_shortage_offer(offered, spare_bytes(bound));
	atomic_fetch_add(&pairs_that_may_close, (size_t)may_close(to) - may_close(from));
	stats->connections = counted(bound) + uncounted(bound) + branches(bound);
	stats->peak_connections = weft_max(stats->peak_connections, stats->connections);
	if (stats->connections < before)
		bound->shortage = false;
	if (from == WEFT_STANDING_QUEUED && to == WEFT_STANDING_JOINING) {
		bound->starving = false;
		bound->starving_ticks = 0;
	}
}

void weft_bound_place(struct weft_peer *peer, enum weft_standing standing)
{
	struct weft_bound *bound = &peer->rdm->bound;
	struct weft_loop *loop = bound->ep->loop;
	struct weft_seat *seat = &peer->seat;

	if (standing == seat->standing)
		return;
	if (weft_list_empty(&bound->tick.link)) {
		bound->pleas_seen = pleas;
		weft_loop_tick(loop, &bound->tick);
	}
	if (standing == WEFT_STANDING_IN_USE)
		look(bound);
	count(bound, seat->standing, standing);
	bound->asked_last |= standing == WEFT_STANDING_ASKING;
	seat->standing = standing;
	seat->ticks = 0;
	weft_list_remove(&seat->link);
	if (standing == WEFT_STANDING_QUEUED) {
		weft_list_append(&bound->queue, &seat->link);
	} else if (standing == WEFT_STANDING_IN_USE) {
		weft_bound_was_used(peer);
		weft_list_append(&bound->in_use, &seat->link);
	} else if (standing == WEFT_STANDING_LEAVING) {
		weft_loop_tick(loop, &peer->tick);
	}
	/* The first may be in a call, after which the application need not poll. */
	if (standing == WEFT_STANDING_QUEUED)
		weft_loop_retry(loop, &bound->serve);
	else if (!weft_list_empty(&bound->queue) || is_over(bound) ||
		 branches(bound) > room_for_branches(bound))
		weft_loop_defer(loop, &bound->serve);
}

void weft_bound_age(struct weft_peer *peer)
{
	enum weft_standing standing = peer->seat.standing;

	if ((standing == WEFT_STANDING_ASKING || standing == WEFT_STANDING_JOINING ||
	     standing == WEFT_STANDING_LEAVING) &&
	    ++peer->seat.ticks >= STALL_TICKS)
		weft_bound_place(peer, WEFT_STANDING_STALLED);
}

bool weft_bound_has_turn(const struct weft_peer *peer)
{
	const struct weft_bound *bound = &peer->rdm->bound;

	return weft_list_empty(&bound->queue) && may_ask(bound) &&
	       (weft_seat_has_pair(&peer->seat) || has_room_for_ours(bound));
}

/*
 * A busy peer that is closed to make room asks again at once, long before the backoff of the one
 * that was refused ends. So the last place is kept for a request that has failed as often.
 */
bool weft_bound_admits(const struct weft_bound *bound, unsigned tries)
{
	if (tries < bound->seniority)
		return has_room(bound, 2) && !is_last_place(bound);
	/* With nothing to close, only trying can tell whether memory is still short. */
	return has_room(bound, 2) || !counted(bound);
}

void weft_bound_note_admitted(struct weft_bound *bound, unsigned tries)
{
	if (tries >= bound->seniority) {
		bound->seniority = 0;
		bound->asked_last = false;
	}
}

void weft_bound_note_refused(struct weft_bound *bound, unsigned tries)
{
	if (tries >= bound->seniority) {
		bound->seniority = (unsigned)weft_min(tries + 1, SENIORITY_MAX);
		bound->seniority_ticks = SENIORITY_TICKS;
	}
	bound->refused = true;
	weft_loop_defer(bound->ep->loop, &bound->serve);
}

bool weft_bound_ran_short(struct weft_bound *bound, int err, bool own)
{
	if ((err != -FI_ENOMEM && err != -FI_ENOSPC) || !pairs_that_may_close)
		return false;
	if (own && (int64_t)bound->starving_ticks * WEFT_TICK_MS > weft_peer_timeout_ms())
		return false;
	bound->starving |= own;
	bound->shortage = true;
	bound->ceiling = counted(bound) + uncounted(bound);
	bound->ceiling_ticks = CEILING_TICKS;
	weft_loop_tick(bound->ep->loop, &bound->tick);
	if (!counted(bound))
		plead(bound);
	return own || counted(bound);
}

bool weft_bound_is_pressed(const struct weft_bound *bound)
{
	return !weft_list_empty(&bound->queue) || weft_bound_is_short(bound) ||
	       counted(bound) + bound->counts[WEFT_STANDING_STALLED] > bound->limit;
}

bool weft_bound_is_short(const struct weft_bound *bound)
{
	return bound->ceiling_ticks;
}

bool weft_bound_is_crowded(const struct weft_bound *bound)
{
	return bound->counts[WEFT_STANDING_QUEUED] >= CROWD;
}

static bool has_spare(struct weft_ep *ep)
{
	const struct weft_bound *bound = &weft_rdm_of(ep)->bound;

	return branches(bound) < room_for_branches(bound);
}

static void count_branch(struct weft_ep *ep, bool opened)
{
	struct weft_bound *bound = &weft_rdm_of(ep)->bound;

	count(bound, opened ? WEFT_STANDING_NONE : WEFT_STANDING_BRANCH,
	      opened ? WEFT_STANDING_BRANCH : WEFT_STANDING_NONE);
	if (!weft_list_empty(&bound->queue))
		weft_loop_defer(ep->loop, &bound->serve);
}

const struct weft_rails_budget weft_bound_budget = { has_spare, count_branch };

void weft_bound_init(struct weft_bound *bound, struct weft_ep *ep)
{
	*bound = (struct weft_bound){ .ep = ep,
				      .limit = choose_limit(weft_loop_rail(ep->loop)),
				      .ceiling = SIZE_MAX,
				      .pleas_seen = pleas };
	weft_list_init(&bound->queue);
	weft_list_init(&bound->in_use);
	weft_work_init(&bound->serve, serve);
	weft_work_init(&bound->tick, on_tick);
}

void weft_bound_stop(struct weft_bound *bound)
{
	weft_work_cancel(&bound->serve);
	weft_work_cancel(&bound->tick);
}
