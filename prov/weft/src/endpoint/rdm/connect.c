/* Connects RDM peers: choosing a rail, asking while patience lasts, and starting over. */
#include "base/log.h"
#include "endpoint/handshake.h"
#include "endpoint/rdm/peer.h"
#include "transport/placeholder.h"
#include "wire/bytes.h"

size_t weft_peer_introduce(struct weft_peer *peer, uint8_t data[WEFT_HANDSHAKE_MAX])
{
	const struct weft_rdm *rdm = peer->rdm;
	unsigned withheld = weft_conn_withhold(&peer->conn);
	uint8_t user[WEFT_WITHHELD_BYTES], *at = user;
	struct weft_handshake handshake = {
		.kind = WEFT_HANDSHAKE_RDM,
		.params = weft_conn_params(&peer->conn),
		.identity = { .instance = rdm->instance,
			      .attempt = rdm->attempts,
			      .port = weft_addr_port(&rdm->name),
			      .ctx_index = rdm->ctx_index,
			      .target_index = (uint8_t)peer->ctx_index },
		.user = user,
		.user_len = withheld ? sizeof(user) : 0,
	};

	weft_put(&at, withheld, sizeof(user));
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

static void fail(struct weft_peer *peer, int err)
{
	weft_channel_fail(peer->conn.channel, err);
}

static bool is_on_local_rail(const struct weft_peer *peer)
{
	const struct weft_rail *rail = peer->conn.channel->rail;

	return rail && rail == peer->rdm->framed.rx->local;
}

static void place_pair(struct weft_peer *peer, enum weft_standing standing)
{
	if (weft_seat_has_pair(&peer->seat))
		weft_bound_place(peer, standing);
}

/* `soon` says that what stands in the way is about to pass. */
static void wait_to_ask(struct weft_peer *peer, int err, bool soon)
{
	struct weft_loop *loop = peer->conn.rx->loop;

	weft_patience_rest(&peer->patience);
	peer->state = WEFT_PEER_WAITING;
	peer->port = weft_addr_port(&peer->name);
	peer->last_error = err;
	peer->is_short = false;
	place_pair(peer, WEFT_STANDING_JOINING);
	weft_backoff_start(&peer->rdm->backoffs, &peer->backoff, loop, soon);
	weft_loop_defer(loop, &peer->wake);
}

void weft_peer_ask_or_fail(struct weft_peer *peer)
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
	if (!peer->dismissed)
		weft_work_cancel(&peer->tick);
	peer->state = WEFT_PEER_CONNECTED;
	peer->port = weft_addr_port(&peer->name);
	peer->backoff.tries = 0;
	peer->is_short = false;
	peer->last_error = -FI_ETIMEDOUT;
	peer->conn.ep->stats.connects++;
	weft_op_pump(&peer->conn);
	place_pair(peer, peer->conn.params.closes ? WEFT_STANDING_IN_USE : WEFT_STANDING_KEPT);
	/* The peer was up first, and may have asked to close already. */
	if (weft_closing_has_begun(&peer->conn))
		weft_closing_advance(&peer->conn);
}

static void on_refusal(struct weft_peer *peer, const struct weft_handshake *refusal)
{
	bool first_hop = peer->port == weft_addr_port(&peer->name);
	enum weft_refusal reason = refusal->reason;

	wait_to_ask(peer, reason == WEFT_REFUSED_SHORT ? -FI_ENOMEM : -FI_ECONNREFUSED,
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
		fail(peer, -FI_ECONNREFUSED);
	}
	peer->is_short = reason == WEFT_REFUSED_SHORT;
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
		weft_peer_ask_or_fail(peer);
	} else if (weft_handshake_refused_by_stranger(event, &peer->name)) {
		fail(peer, -FI_ECONNREFUSED);
	} else {
		wait_to_ask(peer, event->err, false); /* it may not have started yet */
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
		wait_to_ask(peer, err, false);
	} else {
		weft_peer_make_dormant(peer);
	}
	return true;
}

static void on_failure(struct weft_work *work)
{
	struct weft_peer *peer =
		weft_peer_of(weft_container(work, struct weft_channel, on_failure));

	if (peer->seat.standing != WEFT_STANDING_STALLED)
		place_pair(peer, WEFT_STANDING_LEAVING);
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

void weft_peer_vacate(struct weft_peer *peer)
{
	struct weft_channel_attr attr = weft_conn_channel_attr(&peer->conn, on_failure);

	discard(peer->conn.channel);
	weft_placeholder_init(&peer->placeholder, peer->conn.rx->loop, &attr);
	weft_conn_use(&peer->conn, &peer->placeholder);
	place_pair(peer, WEFT_STANDING_NONE);
}

int weft_peer_open_channel(struct weft_peer *peer, struct weft_rail *rail)
{
	struct weft_channel *channel;
	int err = open_channel(peer, rail, &channel);

	if (err)
		return err;
	discard(peer->conn.channel);
	weft_conn_use(&peer->conn, channel);
	weft_bound_place(peer,
			 weft_rail_has_pairs(rail) ? WEFT_STANDING_JOINING : WEFT_STANDING_NONE);
	return 0;
}

static int send_request(struct weft_peer *peer)
{
	struct weft_channel *channel = peer->conn.channel;
	uint8_t data[WEFT_HANDSHAKE_MAX];
	union weft_addr dest = peer->name;

	peer->state = WEFT_PEER_ASKING;
	weft_patience_await(&peer->patience);
	weft_loop_tick(channel->loop, &peer->tick);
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
	else
		weft_bound_place(peer, WEFT_STANDING_NONE);
	return !err;
}

/* Its patience stands still meanwhile, since the peer is not to blame. */
static void join_queue(struct weft_peer *peer)
{
	weft_peer_vacate(peer);
	weft_patience_rest(&peer->patience);
	weft_work_cancel(&peer->tick);
	peer->state = WEFT_PEER_QUEUED;
	weft_bound_place(peer, WEFT_STANDING_QUEUED);
}

static int ask_device(struct weft_peer *peer, struct weft_rail *rail)
{
	int err = peer->conn.channel->rail == rail ? 0 : weft_peer_open_channel(peer, rail);

	if (err) {
		if (!weft_rail_has_pairs(rail) ||
		    !weft_bound_ran_short(&peer->rdm->bound, err, true))
			return err;
		join_queue(peer);
		return 0;
	}
	place_pair(peer, WEFT_STANDING_ASKING);
	err = send_request(peer);
	if (err == -FI_EHOSTUNREACH) {
		weft_warn("%s is on another host, which the domain %s can't reach; use an RDMA "
			  "device, without FI_WEFT_DEVICE=%s",
			  weft_addr_str(&peer->name), rail->device->port.device,
			  rail->device->port.device);
		fail(peer, err);
	} else if (err) {
		wait_to_ask(peer, err, false);
	}
	return 0;
}

int weft_peer_ask(struct weft_peer *peer)
{
	struct weft_framed *framed = &peer->rdm->framed;
	struct weft_rail *rail = weft_loop_rail(framed->ep.loop), *local = framed->rx->local;
	bool redirected = peer->port != weft_addr_port(&peer->name);

	weft_backoff_cancel(&peer->backoff);
	if (local && framed->ep.shm && !peer->shuns_local && ask_locally(peer, local))
		return 0;
	if (!weft_rail_has_pairs(rail) || (redirected && weft_seat_has_pair(&peer->seat)) ||
	    weft_bound_has_turn(peer))
		return ask_device(peer, rail);
	join_queue(peer);
	return 0;
}

void weft_peer_take_turn(struct weft_peer *peer)
{
	int err = peer->conn.channel->error;

	weft_patience_skip(&peer->patience);
	if (!err)
		err = ask_device(peer, weft_loop_rail(peer->conn.rx->loop));
	if (err) {
		weft_bound_place(peer, WEFT_STANDING_NONE);
		fail(peer, err);
	}
}

void weft_peer_resume(struct weft_peer *peer)
{
	weft_patience_start(&peer->patience);
	weft_peer_ask_or_fail(peer);
}

void weft_peer_on_backoff(struct weft_backoff *backoff)
{
	struct weft_peer *peer = weft_container(backoff, struct weft_peer, backoff);

	if (peer->state == WEFT_PEER_WAITING && !peer->conn.channel->error)
		weft_peer_ask_or_fail(peer);
}

static void spare_pair(struct weft_peer *peer)
{
	if (weft_seat_has_pair(&peer->seat) && weft_bound_is_pressed(&peer->rdm->bound))
		weft_peer_vacate(peer);
}

void weft_peer_on_wake(struct weft_work *wake)
{
	struct weft_peer *peer = weft_container(wake, struct weft_peer, wake);

	if (peer->conn.channel->error)
		return;
	if (peer->state == WEFT_PEER_WAITING)
		spare_pair(peer);
	else if (peer->state == WEFT_PEER_DORMANT)
		weft_peer_review(peer);
}

static void on_connecting_tick(struct weft_peer *peer)
{
	struct weft_channel *channel = peer->conn.channel;

	switch (weft_patience_check(&peer->patience, &peer->name, peer->last_error)) {
	case WEFT_GIVE_UP:
		if (peer->is_short)
			weft_warn("%s refused to connect because %s", weft_addr_str(&peer->name),
				  weft_refusal_text(WEFT_REFUSED_SHORT));
		fail(peer, peer->last_error);
		break;
	case WEFT_KNOCK:
		channel->transport->knock(channel, &peer->rdm->name, &peer->name);
		break;
	default:
		if (peer->state != WEFT_PEER_WAITING)
			break;
		if (weft_backoff_tick(&peer->backoff))
			weft_peer_ask_or_fail(peer);
		else
			spare_pair(peer);
	}
}

void weft_peer_on_tick(struct weft_work *tick)
{
	struct weft_peer *peer = weft_container(tick, struct weft_peer, tick);

	weft_bound_age(peer);
	if (peer->conn.channel->error)
		return;
	if (peer->state == WEFT_PEER_CONNECTED || peer->state == WEFT_PEER_DORMANT)
		weft_peer_on_idle_tick(peer);
	else
		on_connecting_tick(peer);
}
