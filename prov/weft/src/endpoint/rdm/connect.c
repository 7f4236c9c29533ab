/* Connects RDM peers: asking while patience lasts, accepting, and settling requests that cross. */
#include "base/log.h"
#include "endpoint/handshake.h"
#include "proto/op.h"
#include "endpoint/rdm/peer.h"

static struct weft_handshake handshake_for(const struct weft_peer *peer)
{
	const struct weft_rdm *rdm = peer->rdm;

	return (struct weft_handshake){
		.kind = WEFT_HANDSHAKE_RDM,
		.params = weft_conn_params(&peer->conn),
		.identity = { .instance = rdm->instance,
			      .attempt = rdm->attempts,
			      .port = weft_addr_port(&rdm->name),
			      .ctx_index = rdm->ctx_index,
			      .target_index = (uint8_t)peer->ctx_index },
	};
}

static void agree(struct weft_peer *peer, const struct weft_handshake *handshake)
{
	peer->identity = handshake->identity;
	weft_conn_agree(&peer->conn, &handshake->params);
}

static void wait_to_ask(struct weft_peer *peer, int err)
{
	weft_cm_close(&peer->cm);
	weft_patience_rest(&peer->patience);
	peer->state = WEFT_PEER_WAITING;
	peer->port = weft_addr_port(&peer->name);
	peer->last_error = err;
}

static void on_connected(struct weft_peer *peer, const struct weft_cm_event *event)
{
	struct weft_handshake answer;

	if (peer->state == WEFT_PEER_ASKING) {
		if (!weft_handshake_read_answer(event, WEFT_HANDSHAKE_RDM, &peer->name, &answer)) {
			weft_qp_fail(&peer->conn.qp, -FI_ECONNABORTED);
			return;
		}
		agree(peer, &answer);
	}
	weft_patience_rest(&peer->patience);
	peer->state = WEFT_PEER_CONNECTED;
	peer->conn.ep->stats.connects++;
	weft_op_pump(&peer->conn);
}

static void on_refusal(struct weft_peer *peer, const struct weft_handshake *refusal)
{
	bool first_hop = peer->port == weft_addr_port(&peer->name);

	wait_to_ask(peer, -FI_ECONNREFUSED);
	if (refusal->reason == WEFT_REFUSED_ELSEWHERE) {
		if (first_hop && refusal->other_port != peer->port) {
			peer->port = refusal->other_port;
			weft_peer_ask(peer);
		}
	} else if (refusal->reason != WEFT_REFUSED_CROSSED &&
		   refusal->reason != WEFT_REFUSED_BUSY) {
		weft_warn("%s refused to connect because %s", weft_addr_str(&peer->name),
			  weft_refusal_text(refusal->reason));
		weft_qp_fail(&peer->conn.qp, -FI_ECONNREFUSED);
	}
}

/*
 * A handshake broke off half-way. An end that was stopped finds such requests and answers, which
 * their sender has since withdrawn. That is no reason to fail the operations that are waiting here.
 */
static void start_over(struct weft_peer *peer, int err)
{
	struct weft_conn *conn = &peer->conn;

	/* If anything has arrived, the peer had the connection, and has lost it. */
	if (!conn->backlogged || (!weft_conn_renew(conn) && weft_conn_heard(conn)))
		weft_qp_fail(&conn->qp, err);
	else
		wait_to_ask(peer, err);
}

static void on_event(struct weft_cm *cm, const struct weft_cm_event *event)
{
	struct weft_peer *peer = weft_container(cm, struct weft_peer, cm);
	struct weft_handshake refusal;

	if (peer->conn.qp.error)
		return;
	if (event->kind == WEFT_CM_CONNECTED)
		on_connected(peer, event);
	else if (peer->state == WEFT_PEER_CONNECTED)
		weft_qp_fail(&peer->conn.qp, event->err);
	else if (peer->conn.qp.live)
		start_over(peer, event->err);
	else if (weft_handshake_read_refusal(event, &refusal))
		on_refusal(peer, &refusal);
	else if (weft_handshake_refused_by_stranger(event, &peer->name))
		weft_qp_fail(&peer->conn.qp, -FI_ECONNREFUSED);
	else
		wait_to_ask(peer, event->err); /* it may not have started yet */
}

void weft_peer_ask(struct weft_peer *peer)
{
	struct weft_rdm *rdm = peer->rdm;
	union weft_addr source = rdm->name, dest = peer->name;
	struct weft_handshake handshake;
	int err = weft_cm_open(&peer->cm, &rdm->framed.ep.engine->cm, false, on_event);

	rdm->attempts++;
	handshake = handshake_for(peer);
	weft_addr_set_port(&source, 0);
	weft_addr_set_port(&dest, peer->port);
	peer->cm.tclass = rdm->tclass;
	peer->state = WEFT_PEER_ASKING;
	weft_patience_await(&peer->patience);
	if (!err)
		err = weft_handshake_connect(&peer->cm, &peer->conn.qp, &source, &dest, &handshake);
	if (err)
		wait_to_ask(peer, err);
}

void weft_peer_tick(struct weft_peer *peer)
{
	struct weft_rdm *rdm = peer->rdm;

	if (peer->conn.qp.error)
		return;
	if (peer->state == WEFT_PEER_CONNECTED)
		weft_conn_tick(&peer->conn);
	else if (weft_patience_lost(&peer->patience, &rdm->framed.ep.engine->cm, &rdm->name,
				    &peer->name, peer->last_error))
		weft_qp_fail(&peer->conn.qp, peer->last_error);
	else if (peer->state == WEFT_PEER_WAITING)
		weft_peer_ask(peer);
}

/* Of two requests that cross, the one from the greater name and context index counts. */
static bool ours_counts(const struct weft_peer *peer)
{
	int order = weft_addr_compare(&peer->rdm->name, &peer->name);

	return order ? order > 0 : peer->rdm->ctx_index > peer->ctx_index;
}

/* Whether a request was made before the connection that we now have with its sender. */
static bool is_stale(const struct weft_peer *peer, const struct weft_identity *identity)
{
	return identity->instance == peer->identity.instance &&
	       (int32_t)(identity->attempt - peer->identity.attempt) <= 0;
}

/* Finds the peer that a request should connect. Returns 0, or the reason to refuse. */
static enum weft_refusal admit(struct weft_rdm *rdm, const union weft_addr *name,
			       const struct weft_identity *identity, struct weft_peer **admitted)
{
	bool own = identity->instance == rdm->instance;
	struct weft_peer *peer = own ? NULL : weft_peer_find(rdm, name, identity->ctx_index);

	if (identity->target_index != rdm->ctx_index)
		return WEFT_REFUSED_NO_CONTEXT;
	if (peer && peer->state == WEFT_PEER_ASKING && ours_counts(peer))
		return WEFT_REFUSED_CROSSED;
	if (peer && peer->conn.qp.live) {
		if (is_stale(peer, identity))
			return WEFT_REFUSED_CROSSED;
		/* It has restarted, or has given up the connection and we haven't heard yet. */
		if (peer->state == WEFT_PEER_CONNECTED)
			weft_qp_fail(&peer->conn.qp, -FI_ECONNRESET);
		else
			start_over(peer, -FI_ECONNRESET);
	}
	/* All that came over an earlier connection must be taken in before this one starts. */
	weft_engine_settle(rdm->framed.ep.engine);
	peer = own ? NULL : weft_peer_find(rdm, name, identity->ctx_index);
	if (!peer && weft_peer_open(&peer, rdm, name, identity->ctx_index, !own))
		return WEFT_REFUSED_BUSY;
	/*
	 * Our own request gives way, but may still be in the peer's kernel, which would take an
	 * answer from the same queue pair for a stale connection and reject it.
	 */
	weft_cm_close(&peer->cm);
	if (peer->state == WEFT_PEER_ASKING && weft_conn_renew(&peer->conn))
		return WEFT_REFUSED_BUSY;
	*admitted = peer;
	return 0;
}

void weft_peer_on_request(struct weft_cm *listener, const struct weft_cm_event *event)
{
	struct weft_rdm *rdm = weft_container(listener, struct weft_rdm, listener);
	struct weft_handshake handshake;
	enum weft_refusal reason;
	struct weft_peer *peer;
	union weft_addr name;

	if (event->kind != WEFT_CM_REQUEST) {
		weft_warn("%s can take no more connections: %s; reopen the endpoint",
			  weft_addr_str(&rdm->name), fi_strerror(-event->err));
		return;
	}
	if (!weft_handshake_read_request(event, WEFT_HANDSHAKE_RDM, &handshake))
		return;
	weft_cm_peer(event->request, &name);
	weft_addr_set_port(&name, handshake.identity.port);
	reason = admit(rdm, &name, &handshake.identity, &peer);
	if (reason) {
		weft_handshake_refuse(event->request, (struct weft_handshake){ .reason = reason });
		return;
	}
	weft_cm_adopt(&peer->cm, event->request, on_event);
	peer->state = WEFT_PEER_ACCEPTING;
	weft_patience_rest(&peer->patience);
	weft_patience_start(&peer->patience);
	weft_patience_await(&peer->patience);
	agree(peer, &handshake);
	handshake = handshake_for(peer);
	if (weft_handshake_accept(&peer->cm, &peer->conn.qp, &handshake))
		start_over(peer, -FI_ECONNABORTED);
}
