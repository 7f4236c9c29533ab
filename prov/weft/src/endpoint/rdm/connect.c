/* Connects RDM peers: choosing a rail, asking while patience lasts, and starting over. */
#include "base/log.h"
#include "endpoint/handshake.h"
#include "endpoint/rdm/peer.h"
#include "proto/op.h"

size_t weft_peer_introduce(const struct weft_peer *peer, uint8_t data[WEFT_HANDSHAKE_MAX])
{
	const struct weft_rdm *rdm = peer->rdm;
	struct weft_handshake handshake = {
		.kind = WEFT_HANDSHAKE_RDM,
		.params = weft_conn_params(&peer->conn),
		.identity = { .instance = rdm->instance,
			      .attempt = rdm->attempts,
			      .port = weft_addr_port(&rdm->name),
			      .ctx_index = rdm->ctx_index,
			      .target_index = (uint8_t)peer->ctx_index },
	};

	return weft_handshake_encode(&handshake, data);
}

void weft_peer_agree(struct weft_peer *peer, const struct weft_handshake *handshake)
{
	peer->identity = handshake->identity;
	weft_conn_agree(&peer->conn, &handshake->params);
}

static void fail(struct weft_peer *peer, int err)
{
	weft_channel_fail(peer->conn.channel, err);
}

static bool is_on_local_rail(const struct weft_peer *peer)
{
	return peer->conn.channel->rail == peer->rdm->framed.rx->local;
}

static void wait_to_ask(struct weft_peer *peer, int err)
{
	weft_patience_rest(&peer->patience);
	peer->state = WEFT_PEER_WAITING;
	peer->port = weft_addr_port(&peer->name);
	peer->last_error = err;
}

static void ask_or_fail(struct weft_peer *peer)
{
	int err = weft_peer_ask(peer);

	if (err)
		fail(peer, err);
}

/* From now on only the device is tried. */
static void shun_local(struct weft_peer *peer, int err)
{
	peer->local_error = err;
	peer->shuns_local = true;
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
			fail(peer, -FI_ECONNABORTED);
			return;
		}
		weft_peer_agree(peer, &answer);
	}
	explain_device(peer);
	weft_work_cancel(&peer->tick);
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
			ask_or_fail(peer);
		}
	} else if (refusal->reason != WEFT_REFUSED_CROSSED &&
		   refusal->reason != WEFT_REFUSED_BUSY) {
		weft_warn("%s refused to connect because %s", weft_addr_str(&peer->name),
			  weft_refusal_text(refusal->reason));
		fail(peer, -FI_ECONNREFUSED);
	}
}

void weft_peer_start_over(struct weft_peer *peer, int err)
{
	peer->state = WEFT_PEER_RENEWING;
	fail(peer, err);
}

static void on_event(struct weft_channel *channel, const struct weft_cm_event *event)
{
	struct weft_peer *peer = weft_peer_of(channel);
	struct weft_handshake refusal;

	if (channel->error)
		return;
	if (event->kind == WEFT_CM_HOST_ALIVE) {
		weft_patience_hear(&peer->patience);
	} else if (event->kind == WEFT_CM_CONNECTED) {
		on_connected(peer, event);
	} else if (peer->state == WEFT_PEER_CONNECTED) {
		fail(peer, event->err);
	} else if (channel->live) {
		weft_peer_start_over(peer, event->err);
	} else if (weft_handshake_read_refusal(event, &refusal)) {
		on_refusal(peer, &refusal);
	} else if (is_on_local_rail(peer)) {
		shun_local(peer, event->err);
		ask_or_fail(peer);
	} else if (weft_handshake_refused_by_stranger(event, &peer->name)) {
		fail(peer, -FI_ECONNREFUSED);
	} else {
		wait_to_ask(peer, event->err); /* it may not have started yet */
	}
}

/* If anything has arrived, the peer had the connection, and has lost it. */
static bool renew(struct weft_peer *peer)
{
	struct weft_conn *conn = &peer->conn;
	int err = conn->channel->error;

	if (peer->state != WEFT_PEER_RENEWING || !conn->backlogged || weft_conn_heard(conn) ||
	    weft_peer_open_channel(peer, conn->channel->rail))
		return false;
	wait_to_ask(peer, err);
	return true;
}

static void on_failure(struct weft_work *work)
{
	struct weft_peer *peer =
		weft_peer_of(weft_container(work, struct weft_channel, on_failure));

	if (weft_conn_stop(&peer->conn) && !renew(peer)) {
		weft_conn_end(&peer->conn);
		weft_peer_close(peer);
	}
}

static int open_channel(struct weft_peer *peer, struct weft_rail *rail,
			struct weft_channel **channel)
{
	struct weft_channel_attr attr = weft_conn_channel_attr(&peer->conn, on_failure);

	attr.on_event = on_event;
	return rail->transport->open(channel, rail, &attr);
}

/* Closes one that has stopped or was never live, if there is one. */
static void discard(struct weft_channel *channel)
{
	bool stopped = !channel || channel->transport->stop(channel);

	weft_assert(stopped);
	if (channel)
		channel->transport->close(channel);
}

int weft_peer_open_channel(struct weft_peer *peer, struct weft_rail *rail)
{
	struct weft_channel *channel;
	int err = open_channel(peer, rail, &channel);

	if (err)
		return err;
	discard(peer->conn.channel);
	weft_conn_use(&peer->conn, channel);
	return 0;
}

static int send_request(struct weft_peer *peer)
{
	struct weft_channel *channel = peer->conn.channel;
	uint8_t data[WEFT_HANDSHAKE_MAX];
	union weft_addr dest = peer->name;

	weft_addr_set_port(&dest, peer->port);
	peer->rdm->attempts++;
	return channel->transport->connect(channel, &peer->rdm->name, &dest, data,
					   weft_peer_introduce(peer, data));
}

/* Keeps the channel that it has unless the request goes out. */
static bool ask_locally(struct weft_peer *peer, struct weft_rail *rail)
{
	struct weft_channel *before = peer->conn.channel, *channel = NULL;
	int err = open_channel(peer, rail, &channel);

	if (!err) {
		weft_conn_use(&peer->conn, channel);
		err = send_request(peer);
		peer->conn.channel = err ? before : channel;
		discard(err ? channel : before);
	}
	/* One that refuses may not have started yet. */
	if (err == -FI_ECONNREFUSED)
		peer->local_error = err;
	else if (err)
		shun_local(peer, err);
	return !err;
}

int weft_peer_ask(struct weft_peer *peer)
{
	struct weft_framed *framed = &peer->rdm->framed;
	struct weft_rail *rail = weft_loop_rail(framed->ep.loop), *local = framed->rx->local;
	int err;

	peer->state = WEFT_PEER_ASKING;
	weft_patience_await(&peer->patience);
	if (local && framed->ep.shm && !peer->shuns_local && ask_locally(peer, local))
		return 0;
	if (!peer->conn.channel || peer->conn.channel->rail != rail) {
		err = weft_peer_open_channel(peer, rail);
		if (err)
			return err;
	}
	err = send_request(peer);
	if (err == -FI_EHOSTUNREACH) {
		weft_warn("%s is on another host, which the domain %s can't reach; use an RDMA "
			  "device, without FI_WEFT_DEVICE=%s",
			  weft_addr_str(&peer->name), rail->device->port.device,
			  rail->device->port.device);
		fail(peer, err);
	} else if (err) {
		wait_to_ask(peer, err);
	}
	return 0;
}

void weft_peer_resume(struct weft_peer *peer)
{
	weft_patience_start(&peer->patience);
	ask_or_fail(peer);
}

void weft_peer_on_tick(struct weft_work *tick)
{
	struct weft_peer *peer = weft_container(tick, struct weft_peer, tick);
	struct weft_channel *channel = peer->conn.channel;

	if (channel->error || peer->state == WEFT_PEER_BEHIND)
		return;
	switch (weft_patience_check(&peer->patience, &peer->name, peer->last_error)) {
	case WEFT_GIVE_UP:
		fail(peer, peer->last_error);
		break;
	case WEFT_KNOCK:
		channel->transport->knock(channel, &peer->rdm->name, &peer->name);
		break;
	default:
		if (peer->state == WEFT_PEER_WAITING)
			ask_or_fail(peer);
	}
}
