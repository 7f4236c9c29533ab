/* Asks RDM peers to connect: choosing a rail, waiting for a turn, and while patience lasts. */
#include "base/log.h"
#include "endpoint/rdm/peer.h"
#include "transport/placeholder.h"

void weft_peer_wait_to_ask(struct weft_peer *peer, int err, bool soon)
{
	struct weft_loop *loop = peer->conn.rx->loop;

	weft_patience_rest(&peer->patience);
	peer->state = WEFT_PEER_WAITING;
	peer->port = weft_addr_port(&peer->name);
	peer->last_error = err;
	peer->is_short = false;
	weft_peer_place_pair(peer, WEFT_STANDING_JOINING);
	weft_backoff_start(&peer->rdm->backoffs, &peer->backoff, loop, soon);
	weft_loop_defer(loop, &peer->wake);
}

void weft_peer_ask_or_fail(struct weft_peer *peer)
{
	int err = weft_peer_ask(peer);

	if (err)
		weft_peer_fail(peer, err);
}

void weft_peer_shun_local(struct weft_peer *peer, int err)
{
	peer->local_error = err;
	peer->shuns_local = true;
}

static int open_channel(struct weft_peer *peer, struct weft_rail *rail,
			struct weft_channel **channel)
{
	struct weft_channel_attr attr = weft_conn_channel_attr(&peer->conn, weft_peer_on_failure);

	attr.on_event = weft_peer_on_event;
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
	struct weft_channel_attr attr = weft_conn_channel_attr(&peer->conn, weft_peer_on_failure);

	discard(peer->conn.channel);
	weft_placeholder_init(&peer->placeholder, peer->conn.rx->loop, &attr);
	weft_conn_use(&peer->conn, &peer->placeholder);
	weft_peer_place_pair(peer, WEFT_STANDING_NONE);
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
		weft_peer_shun_local(peer, err);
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
	int err = weft_channel_is_fresh_on(peer->conn.channel, rail) ?
			  0 :
			  weft_peer_open_channel(peer, rail);

	if (err) {
		if (!weft_rail_has_pairs(rail) ||
		    !weft_bound_ran_short(&peer->rdm->bound, err, true))
			return err;
		join_queue(peer);
		return 0;
	}
	weft_peer_place_pair(peer, WEFT_STANDING_ASKING);
	err = send_request(peer);
	if (err == -FI_EHOSTUNREACH) {
		weft_warn("%s is on another host, which the domain %s can't reach; use an RDMA "
			  "device, without FI_WEFT_DEVICE=%s",
			  weft_addr_str(&peer->name), rail->device->port.device,
			  rail->device->port.device);
		weft_peer_fail(peer, err);
	} else if (err) {
		weft_peer_wait_to_ask(peer, err, false);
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
		weft_peer_fail(peer, err);
	}
}

/* A stopped peer could keep our request waiting for the whole connect timeout. */
void weft_peer_on_host_alive(struct weft_peer *peer)
{
	weft_patience_hear(&peer->patience);
	if (peer->state == WEFT_PEER_ASKING && weft_seat_has_pair(&peer->seat) &&
	    weft_bound_is_short(&peer->rdm->bound))
		join_queue(peer);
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
		weft_peer_fail(peer, peer->last_error);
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
