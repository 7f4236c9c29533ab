/* What becomes of an RDM peer's channel: its handshake, a refusal, starting over, and its end. */
#include "base/log.h"
#include "endpoint/handshake.h"
#include "endpoint/rdm/peer.h"
#include "proto/rails/rails.h"
#include "wire/bytes.h"

size_t weft_peer_introduce(struct weft_peer *peer, uint8_t data[WEFT_HANDSHAKE_MAX])
{
	const struct weft_rdm *rdm = peer->rdm;
	unsigned withheld = weft_conn_withhold(&peer->conn);
	size_t tries = weft_min(peer->backoff.tries, UINT8_MAX);
	uint8_t user[WEFT_WITHHELD_BYTES + WEFT_TRIES_BYTES], *at = user;
	struct weft_handshake handshake = {
		.kind = WEFT_HANDSHAKE_RDM,
		.params = weft_conn_params(&peer->conn),
		.identity = { .instance = rdm->instance,
			      .attempt = rdm->attempts,
			      .port = weft_addr_port(&rdm->name),
			      .ctx_index = rdm->ctx_index,
			      .target_index = (uint8_t)peer->ctx_index },
		.user = user,
		.user_len = withheld || tries ? sizeof(user) : 0,
	};

	weft_put(&at, withheld, WEFT_WITHHELD_BYTES);
	weft_put(&at, tries, WEFT_TRIES_BYTES);
	return weft_handshake_encode(&handshake, data);
}

void weft_peer_agree(struct weft_peer *peer, const struct weft_handshake *handshake)
{
	struct weft_params params = handshake->params;
	const uint8_t *at = handshake->user;

	/* A connection to ourselves has two ends here, of which only one can be found by name. */
	params.closes &= handshake->identity.instance != peer->rdm->instance;
	params.resumes &= handshake->identity.instance == peer->identity.instance;
	peer->identity = handshake->identity;
	weft_conn_agree(&peer->conn, &params);
	if (params.closes && handshake->user_len >= WEFT_WITHHELD_BYTES)
		weft_conn_start_without(&peer->conn, (unsigned)weft_get(&at, WEFT_WITHHELD_BYTES));
	peer->held_back = peer->conn.credits < params.credits / 2U;
}

static bool is_on_local_rail(const struct weft_peer *peer)
{
	const struct weft_rail *rail = peer->conn.channel->rail;

	return rail && rail == peer->rdm->framed.rx->local;
}

static void explain_device(const struct weft_peer *peer)
{
	const char *name = weft_addr_str(&peer->name);

	if (!peer->local_error || peer->local_error == -FI_EHOSTUNREACH || is_on_local_rail(peer))
		return;
	if (peer->local_error == -FI_ECONNREFUSED)
		weft_info(
			"reaching %s through the device, since it takes no shared memory from us; "
			"that needs one user, one network namespace and FI_WEFT_SHM at both ends",
			name);
	else
		weft_warn("reaching %s through the device, since shared memory failed: %s; check "
			  "ulimit -n at both ends, and that one user runs both",
			  name, fi_strerror(-peer->local_error));
}

static void on_connected(struct weft_peer *peer, const struct weft_cm_event *event)
{
	struct weft_handshake answer;

	if (peer->state == WEFT_PEER_ASKING) {
		if (!weft_handshake_read_answer(event, WEFT_HANDSHAKE_RDM, &peer->name, &answer)) {
			weft_peer_fail(peer, -FI_ECONNABORTED);
			return;
		}
		weft_peer_agree(peer, &answer);
	}
	explain_device(peer);
	if (!peer->dismissed)
		weft_work_cancel(&peer->tick);
	peer->state = WEFT_PEER_CONNECTED;
	peer->port = weft_addr_port(&peer->name);
	peer->backoff.tries = 0;
	peer->is_short = false;
	peer->last_error = -FI_ETIMEDOUT;
	peer->conn.ep->stats.connects++;
	weft_op_pump(&peer->conn);
	weft_peer_place_pair(peer,
			     peer->conn.params.closes ? WEFT_STANDING_IN_USE : WEFT_STANDING_KEPT);
	/* The peer was up first, and may have asked to close already. */
	if (weft_closing_has_begun(&peer->conn))
		weft_closing_advance(&peer->conn);
}

static void on_refusal(struct weft_peer *peer, const struct weft_handshake *refusal)
{
	bool first_hop = peer->port == weft_addr_port(&peer->name);
	enum weft_refusal reason = refusal->reason;

	weft_peer_wait_to_ask(peer, reason == WEFT_REFUSED_SHORT ? -FI_ENOMEM : -FI_ECONNREFUSED,
			      reason == WEFT_REFUSED_BUSY || reason == WEFT_REFUSED_FULL);
	switch (reason) {
	case WEFT_REFUSED_ELSEWHERE:
		if (first_hop && refusal->other_port != peer->port) {
			peer->port = refusal->other_port;
			weft_peer_ask_or_fail(peer);
		}
		break;
	case WEFT_REFUSED_FULL:
		weft_patience_hear(&peer->patience);
		break;
	case WEFT_REFUSED_CROSSED:
	case WEFT_REFUSED_BUSY:
	case WEFT_REFUSED_SHORT:
		break;
	default:
		weft_warn("%s refused to connect because %s", weft_addr_str(&peer->name),
			  weft_refusal_text(reason));
		weft_peer_fail(peer, -FI_ECONNREFUSED);
	}
	peer->is_short = reason == WEFT_REFUSED_SHORT;
}

void weft_peer_start_over(struct weft_peer *peer, int err)
{
	peer->state = WEFT_PEER_RENEWING;
	weft_peer_fail(peer, err);
}

void weft_peer_on_event(struct weft_channel *channel, const struct weft_cm_event *event)
{
	struct weft_peer *peer = weft_peer_of(channel);
	struct weft_handshake refusal;

	if (channel->error)
		return;
	if (event->kind == WEFT_CM_HOST_ALIVE) {
		weft_peer_on_host_alive(peer);
	} else if (event->kind == WEFT_CM_CONNECTED) {
		on_connected(peer, event);
	} else if (peer->state == WEFT_PEER_CONNECTED) {
		weft_peer_fail(peer, event->err);
	} else if (channel->live) {
		weft_peer_start_over(peer, event->err);
	} else if (weft_handshake_read_refusal(event, &refusal)) {
		on_refusal(peer, &refusal);
	} else if (is_on_local_rail(peer)) {
		weft_peer_shun_local(peer, event->err);
		weft_peer_ask_or_fail(peer);
	} else if (weft_handshake_refused_by_stranger(event, &peer->name)) {
		weft_peer_fail(peer, -FI_ECONNREFUSED);
	} else {
		weft_peer_wait_to_ask(peer, event->err, false); /* it may not have started yet */
	}
}

/* If anything has arrived, the peer had the connection, and has lost it. */
static bool renew(struct weft_peer *peer)
{
	struct weft_conn *conn = &peer->conn;
	int err = conn->channel->error;

	if (peer->state != WEFT_PEER_RENEWING || weft_conn_heard(conn) ||
	    !(conn->backlogged || conn->closing.resumes))
		return false;
	weft_closing_suspend(conn);
	if (weft_closing_needs_channel(conn) && peer->ctx_index < WEFT_FIRST_TX_INDEX) {
		weft_peer_vacate(peer);
		weft_peer_wait_to_ask(peer, err, false);
	} else {
		weft_peer_make_dormant(peer);
	}
	return true;
}

void weft_peer_on_failure(struct weft_work *work)
{
	struct weft_peer *peer =
		weft_peer_of(weft_container(work, struct weft_channel, on_failure));

	if (peer->seat.standing != WEFT_STANDING_STALLED)
		weft_peer_place_pair(peer, WEFT_STANDING_LEAVING);
	if (peer->conn.branches && !weft_branches_stop(&peer->conn)) {
		weft_loop_retry(peer->conn.rx->loop, work);
		return;
	}
	if (!weft_conn_stop(&peer->conn) || renew(peer))
		return;
	if (peer->state == WEFT_PEER_CONNECTED && weft_closing_is_agreed(&peer->conn)) {
		peer->conn.ep->stats.idle_closes++;
		weft_closing_suspend(&peer->conn);
		weft_peer_make_dormant(peer);
	} else {
		weft_conn_end(&peer->conn);
		weft_peer_close(peer);
	}
}
