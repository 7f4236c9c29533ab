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

/* Whether a request was made before the connection that we now have with its sender. */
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
	if (peer && peer->conn.channel->live) {
		if (is_stale(peer, identity))
			return WEFT_REFUSED_CROSSED;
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

/* Finds or makes the peer that a request should connect, with a fresh channel on that rail. */
static struct weft_peer *admit(struct weft_rdm *rdm, struct weft_rail *rail,
			       const union weft_addr *name, const struct weft_identity *identity)
{
	bool own = identity->instance == rdm->instance;
	struct weft_peer *peer = own ? NULL : weft_peer_find(rdm, name, identity->ctx_index);

	/*
	 * Our own request gives way, but may still be in the peer's kernel, which would take an
	 * answer from the same queue pair for a stale connection and reject it.
	 */
	if (peer && peer->state != WEFT_PEER_ASKING && peer->conn.channel->rail == rail)
		return peer;
	if (!peer && weft_peer_open(&peer, rdm, name, identity->ctx_index, !own))
		return NULL;
	if (!weft_peer_open_channel(peer, rail))
		return peer;
	if (!peer->conn.channel)
		weft_peer_close(peer);
	return NULL;
}

static void accept_request(struct weft_peer *peer, void *request,
			   const struct weft_handshake *handshake)
{
	struct weft_channel *channel = peer->conn.channel;
	uint8_t data[WEFT_HANDSHAKE_MAX];

	peer->state = WEFT_PEER_ACCEPTING;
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
	peer = reason ? NULL : admit(rdm, listener->rail, &name, &handshake.identity);
	if (peer)
		accept_request(peer, event->request, &handshake);
	else if (reason || !local)
		weft_handshake_refuse(
			listener->transport, event->request,
			(struct weft_handshake){ .reason = reason ? reason : WEFT_REFUSED_BUSY });
}
