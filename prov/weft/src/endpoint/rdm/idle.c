/* Peers whose connection has closed by agreement, and those that have left the address vector. */
#include "base/settings.h"
#include "endpoint/rdm/peer.h"
#include "proto/closing.h"

/* As for keepalives, this much of the peer timeout passes before a silent peer is looked for. */
enum { CHECKS_PER_TIMEOUT = 4, SHORTEST_PERIOD_MS = 1000 };

/* A transmit context only makes requests, so it comes back by itself or not at all. */
static bool can_be_asked(const struct weft_peer *peer)
{
	return peer->ctx_index < WEFT_FIRST_TX_INDEX;
}

void weft_peer_make_dormant(struct weft_peer *peer)
{
	weft_peer_vacate(peer);
	weft_peer_unroute(peer);
	peer->state = WEFT_PEER_DORMANT;
	weft_patience_start(&peer->patience);
	weft_loop_tick(peer->conn.rx->loop, &peer->tick);
	weft_closing_wake(&peer->conn);
}

void weft_peer_review(struct weft_peer *peer)
{
	struct weft_conn *conn = &peer->conn;

	/* Answers need no credit. The backlog can wait for the next tick. */
	if (peer->held_back && conn->backlogged && weft_list_empty(&conn->closing.postponed))
		return;
	/* A transmit that joined that backlog left a route, by which the next would not wake it. */
	weft_peer_unroute(peer);
	if (weft_closing_needs_channel(conn) && can_be_asked(peer))
		weft_peer_resume(peer);
	else if (!weft_closing_has_state(conn))
		weft_peer_close(peer);
}

/*
 * Only connecting again shows that the receiver of our offers is still there. The time since it
 * was last heard counts towards its timeout, unless that would leave too few ticks to connect in.
 */
static void watch_dormant(struct weft_peer *peer)
{
	int64_t period = weft_peer_timeout_ms() / CHECKS_PER_TIMEOUT;

	if (peer->held_back) {
		peer->held_back = false;
		weft_closing_wake(&peer->conn);
	}
	if (weft_list_empty(&peer->conn.offers))
		weft_work_cancel(&peer->tick);
	else if (weft_stopwatch_read(&peer->patience.clock) >= period)
		(period < SHORTEST_PERIOD_MS ? weft_peer_resume : weft_peer_ask_or_fail)(peer);
}

static bool is_to_close(const struct weft_peer *peer)
{
	return peer->dismissed && peer->state == WEFT_PEER_CONNECTED && peer->conn.params.closes &&
	       !peer->conn.channel->error && !weft_closing_has_begun(&peer->conn);
}

static void close_if_idle(struct weft_peer *peer)
{
	if (!weft_bound_was_used(peer) && !peer->conn.unfinished) {
		/* Only once: a peer that comes back has a reason. */
		peer->dismissed = false;
		weft_bound_evict(peer);
	}
}

void weft_peer_on_idle_tick(struct weft_peer *peer)
{
	if (peer->state == WEFT_PEER_DORMANT)
		watch_dormant(peer);
	else if (is_to_close(peer))
		close_if_idle(peer);
	else if (peer->seat.standing != WEFT_STANDING_LEAVING)
		weft_work_cancel(&peer->tick);
}

static void dismiss(struct weft_peer *peer)
{
	peer->dismissed = true;
	if (!is_to_close(peer))
		return;
	weft_loop_tick(peer->conn.rx->loop, &peer->tick);
	/* What it carried before now doesn't count. */
	weft_bound_was_used(peer);
	close_if_idle(peer);
}

/* Origins are found by name alone, whichever of a peer's contexts they stand for. */
void weft_peer_dismiss_all(struct weft_rdm *rdm, const union weft_addr *name)
{
	weft_multimap_each (&rdm->framed.rx->origins, weft_av_key(name), struct weft_origin,
			    by_name, origin)
		if (origin->conn && origin->ep == &rdm->framed.ep &&
		    !weft_addr_compare(&origin->name, name))
			dismiss(weft_container(origin->conn, struct weft_peer, conn));
}
