/* Answers requests to connect, and settles those that cross ours. */
#include "base/log.h"
#include "endpoint/handshake.h"
#include "endpoint/rdm/peer.h"

/* Of two requests that cross, the one from the greater name and context index counts. */
static bool ours_counts(const struct weft_peer *peer)
{
	int order = weft_addr_compare(&peer->rdm->name, &peer->name);

	return order ? order > 0 : peer->rdm->ctx_index > peer->ctx_index;
}

/* Whether a request was made before our latest connection with its sender. */
static bool is_stale(const struct weft_peer *peer, const struct weft_identity *identity)
{
	return identity->instance == peer->identity.instance &&
	       (int32_t)(identity->attempt - peer->identity.attempt) <= 0;
}

/* Ends whatever we have with a request's sender. Returns 0, or the reason to refuse. */
static enum weft_refusal make_way(struct weft_rdm *rdm, const union weft_addr *name,
				  const struct weft_identity *identity)
{
	struct weft_peer *peer = weft_peer_find(rdm, name, identity->ctx_index);

	if (peer && peer->state == WEFT_PEER_ASKING && ours_counts(peer))
		return WEFT_REFUSED_CROSSED;
	if (peer && (peer->conn.channel->live || peer->conn.closing.resumes) &&
	    is_stale(peer, identity))
		return WEFT_REFUSED_CROSSED;
	if (peer && peer->conn.channel->live) {
		/* It has restarted, or has given up the connection and we haven't heard yet. */
		if (peer->state == WEFT_PEER_CONNECTED)
			weft_channel_fail(peer->conn.channel, -FI_ECONNRESET);
		else
			weft_peer_start_over(peer, -FI_ECONNRESET);
	}
	/* All that came over an earlier connection must be taken in before this one starts. */
	weft_loop_poll(rdm->framed.ep.loop);
	peer = weft_peer_find(rdm, name, identity->ctx_index);
	if (peer && peer->state == WEFT_PEER_ASKING && ours_counts(peer))
		return WEFT_REFUSED_CROSSED;
	return weft_peer_is_stopping(rdm, name, identity->ctx_index) ? WEFT_REFUSED_BUSY : 0;
}

/* The same for a request of our own. The end that asked has already gone. */
static enum weft_refusal make_way_for_self(struct weft_rdm *rdm,
					   const struct weft_identity *identity)
{
	if (!rdm->far_end)
		return 0;
	if (is_stale(rdm->far_end, identity))
		return WEFT_REFUSED_CROSSED;
	weft_channel_fail(rdm->far_end->conn.channel, -FI_ECONNRESET);
	weft_loop_poll(rdm->framed.ep.loop);
	return rdm->far_end ? WEFT_REFUSED_BUSY : 0;
}

static unsigned tries_of(const struct weft_handshake *request)
{
	const uint8_t *user = request->user;

	return request->user_len > WEFT_WITHHELD_BYTES ? user[WEFT_WITHHELD_BYTES] : 0;
}

/* Why a request got no channel. The first release knows only one such reason. */
static enum weft_refusal excuse(struct weft_rdm *rdm, const struct weft_rail *rail,
				const struct weft_handshake *handshake, int err)
{
	bool soon = weft_rail_has_pairs(rail) && weft_bound_ran_short(&rdm->bound, err, false);

	if (weft_rail_has_pairs(rail) && weft_bound_is_short(&rdm->bound))
		weft_bound_note_refused(&rdm->bound, tries_of(handshake));
	if (!handshake->params.closes)
		return WEFT_REFUSED_BUSY;
	return soon ? WEFT_REFUSED_FULL : WEFT_REFUSED_SHORT;
}

/*
 * Finds or makes the peer that a request should connect, with a fresh channel on that rail.
 * Returns 0, or the reason to refuse.
 */
static enum weft_refusal admit(struct weft_peer **admitted, struct weft_rdm *rdm,
			       struct weft_rail *rail, const union weft_addr *name,
			       const struct weft_handshake *handshake)
{
	const struct weft_identity *identity = &handshake->identity;
	bool own = identity->instance == rdm->instance;
	struct weft_peer *known = own ? NULL : weft_peer_find(rdm, name, identity->ctx_index);
	bool needs_place = weft_rail_has_pairs(rail) && handshake->params.closes && !own &&
			   !(known && weft_seat_has_pair(&known->seat));
	int err;

	*admitted = known;
	/*
	 * Our own request gives way, but may still be in the peer's kernel, which would take an
	 * answer from the same queue pair for a stale connection and reject it.
	 */
	if (known && known->state != WEFT_PEER_ASKING &&
	    weft_channel_is_fresh_on(known->conn.channel, rail)) {
		if (weft_rail_has_pairs(rail))
			weft_bound_place(known, WEFT_STANDING_JOINING);
		return 0;
	}
	if (needs_place && !weft_bound_admits(&rdm->bound, tries_of(handshake))) {
		weft_bound_note_refused(&rdm->bound, tries_of(handshake));
		return WEFT_REFUSED_FULL;
	}
	err = known ? 0 : weft_peer_open(admitted, rdm, name, identity->ctx_index, !own);
	if (!err)
		err = weft_peer_open_channel(*admitted, rail);
	if (err && !known && *admitted)
		weft_peer_close(*admitted);
	if (!err && needs_place)
		weft_bound_note_admitted(&rdm->bound, tries_of(handshake));
	return err ? excuse(rdm, rail, handshake, err) : 0;
}

static void accept_request(struct weft_peer *peer, void *request,
			   const struct weft_handshake *handshake)
{
	struct weft_channel *channel = peer->conn.channel;
	uint8_t data[WEFT_HANDSHAKE_MAX];

	peer->state = WEFT_PEER_ACCEPTING;
	weft_backoff_cancel(&peer->backoff);
	weft_loop_tick(channel->loop, &peer->tick);
	weft_patience_start(&peer->patience);
	weft_patience_await(&peer->patience);
	weft_peer_agree(peer, handshake);
	if (channel->transport->accept(channel, request, data, weft_peer_introduce(peer, data)))
		weft_peer_start_over(peer, -FI_ECONNABORTED);
}

void weft_peer_on_request(struct weft_listener *listener, const struct weft_cm_event *event)
{
	struct weft_rdm *rdm = listener->user;
	bool local = listener == rdm->listeners.local;
	struct weft_handshake handshake;
	union weft_addr name = event->from;
	enum weft_refusal reason = 0;
	struct weft_peer *peer;

	if (event->kind != WEFT_CM_REQUEST) {
		weft_warn("%s can take no more connections: %s; reopen the endpoint",
			  weft_addr_str(&rdm->name), fi_strerror(-event->err));
		return;
	}
	/* A local request that is dropped comes again through the device. */
	if ((local && !rdm->framed.ep.shm) ||
	    !weft_handshake_read_request(listener->transport, event, WEFT_HANDSHAKE_RDM,
					 &handshake))
		return;
	weft_addr_set_port(&name, handshake.identity.port);
	if (handshake.identity.target_index != rdm->ctx_index)
		reason = WEFT_REFUSED_NO_CONTEXT;
	else if (handshake.identity.instance != rdm->instance)
		reason = make_way(rdm, &name, &handshake.identity);
	else
		reason = make_way_for_self(rdm, &handshake.identity);
	if (!reason) {
		reason = admit(&peer, rdm, listener->rail, &name, &handshake);
		if (!reason)
			accept_request(peer, event->request, &handshake);
		if (!reason || local)
			return;
	}
	weft_handshake_refuse(listener->transport, event->request,
			      (struct weft_handshake){ .reason = reason });
}
