/* The directory of peers, and the table that leads from addresses to their connections. */
#include "endpoint/rdm/peer.h"
#include "base/log.h"
#include <stdlib.h>

/* Many context bits make indices sparse. Those past this are looked up by name each time. */
enum { ROUTES_MAX = 1 << 22 };

static uint64_t key_of(const union weft_addr *name, uint16_t ctx_index)
{
	return weft_addr_hash(name) + ctx_index;
}

void weft_peer_unroute(struct weft_peer *peer)
{
	if (peer->route != WEFT_NO_ROUTE)
		peer->rdm->framed.routes[peer->route] = NULL;
	peer->route = WEFT_NO_ROUTE;
}

static struct weft_peer *seek(struct weft_rdm *rdm, const union weft_addr *name, uint16_t ctx_index,
			      bool (*suits)(const struct weft_peer *peer))
{
	uint64_t key = key_of(name, ctx_index);

	for (struct weft_hash_node *node = weft_hash_find(&rdm->directory, key); node;
	     node = weft_hash_seek(node->next, key)) {
		struct weft_peer *peer = weft_container(node, struct weft_peer, node);

		if (peer->ctx_index == ctx_index && !weft_addr_compare(&peer->name, name) &&
		    suits(peer))
			return peer;
	}
	return NULL;
}

static bool is_current(const struct weft_peer *peer)
{
	return !weft_peer_is_lost(peer);
}

static bool has_failed(const struct weft_peer *peer)
{
	return peer->conn.channel->error;
}

struct weft_peer *weft_peer_find(struct weft_rdm *rdm, const union weft_addr *name,
				 uint16_t ctx_index)
{
	return seek(rdm, name, ctx_index, is_current);
}

bool weft_peer_is_stopping(struct weft_rdm *rdm, const union weft_addr *name, uint16_t ctx_index)
{
	return seek(rdm, name, ctx_index, has_failed);
}

void weft_peer_drop(struct weft_peer *peer)
{
	peer->state = WEFT_PEER_WAITING;
	weft_channel_fail(peer->conn.channel, -FI_ECANCELED);
}

static void unlist(struct weft_peer *peer)
{
	struct weft_rdm *rdm = peer->rdm;
	struct weft_peer *next;

	weft_hash_remove(&rdm->directory, &peer->node);
	next = weft_peer_find(rdm, &peer->name, peer->ctx_index);
	if (next && next->state == WEFT_PEER_BEHIND &&
	    !weft_peer_is_stopping(rdm, &peer->name, peer->ctx_index))
		weft_peer_resume(next);
}

void weft_peer_close(struct weft_peer *peer)
{
	struct weft_channel *channel = peer->conn.channel;

	weft_conn_close(&peer->conn);
	channel->transport->close(channel);
	weft_bound_place(peer, WEFT_STANDING_NONE);
	weft_backoff_cancel(&peer->backoff);
	weft_work_cancel(&peer->tick);
	weft_work_cancel(&peer->wake);
	weft_peer_unroute(peer);
	if (peer->listed)
		unlist(peer);
	else
		peer->rdm->far_end = NULL;
	weft_list_unlink(&peer->link);
	free(peer);
}

int weft_peer_open(struct weft_peer **opened, struct weft_rdm *rdm, const union weft_addr *name,
		   uint16_t ctx_index, bool listed)
{
	struct weft_peer *peer = calloc(1, sizeof(*peer));
	int err;

	weft_assert(listed || !rdm->far_end);
	if (!peer)
		return -FI_ENOMEM;
	err = weft_conn_open(&peer->conn, &rdm->framed.ep, rdm->framed.rx, name);
	if (err) {
		free(peer);
		return err;
	}
	peer->rdm = rdm;
	peer->name = *name;
	peer->ctx_index = ctx_index;
	peer->port = weft_addr_port(name);
	peer->state = WEFT_PEER_WAITING;
	weft_patience_start(&peer->patience);
	weft_work_init(&peer->tick, weft_peer_on_tick);
	weft_work_init(&peer->wake, weft_peer_on_wake);
	weft_list_init(&peer->backoff.link);
	weft_list_init(&peer->seat.link);
	peer->conn.closing.wake = &peer->wake;
	peer->conn.closing.unreachable = rdm->ctx_index >= WEFT_FIRST_TX_INDEX;
	weft_peer_vacate(peer);
	peer->last_error = -FI_ETIMEDOUT;
	peer->route = WEFT_NO_ROUTE;
	peer->listed = listed;
	if (listed)
		weft_hash_insert(&rdm->directory, &peer->node, key_of(name, ctx_index));
	else
		rdm->far_end = peer;
	weft_list_append(&rdm->peers, &peer->link);
	*opened = peer;
	return 0;
}

static bool make_room(struct weft_rdm *rdm, size_t index)
{
	struct weft_framed *framed = &rdm->framed;
	size_t old = framed->route_count, count = weft_max(index + 1, 2 * old);
	struct weft_conn **routes;
	uint8_t *contacted;

	if (index < old || index >= ROUTES_MAX)
		return index < old;
	routes = realloc(framed->routes, count * sizeof(void *));
	if (!routes)
		return false;
	framed->routes = routes;
	contacted = realloc(rdm->contacted, count);
	if (!contacted)
		return false;
	rdm->contacted = contacted;
	memset(routes + old, 0, (count - old) * sizeof(void *));
	memset(contacted + old, 0, count - old);
	framed->route_count = count;
	return true;
}

static struct weft_peer *routed(struct weft_rdm *rdm, size_t index)
{
	struct weft_conn *conn = rdm->framed.routes[index];

	return conn ? weft_container(conn, struct weft_peer, conn) : NULL;
}

static void route(struct weft_peer *peer, size_t index)
{
	struct weft_rdm *rdm = peer->rdm;

	if (peer->route == index || !make_room(rdm, index))
		return;
	weft_peer_unroute(peer);
	if (routed(rdm, index))
		weft_peer_unroute(routed(rdm, index));
	rdm->framed.routes[index] = &peer->conn;
	peer->route = index;
	rdm->framed.ep.stats.reconnects += rdm->contacted[index];
	rdm->contacted[index] = true;
}

/* All that came over an earlier connection must be taken in before a new one starts. */
static int approach(struct weft_peer **peer, struct weft_rdm *rdm, const union weft_addr *name,
		    uint16_t ctx_index)
{
	bool behind = weft_peer_is_stopping(rdm, name, ctx_index);
	int err = weft_peer_open(peer, rdm, name, ctx_index, true);

	if (err)
		return err;
	(*peer)->state = WEFT_PEER_BEHIND;
	err = behind ? 0 : weft_peer_ask(*peer);
	if (err)
		weft_peer_close(*peer);
	return err;
}

/* What waits to connect takes memory, so there is an end to the line. Local peers join none. */
static bool must_wait(const struct weft_rdm *rdm, const union weft_addr *name, uint64_t flags)
{
	return weft_bound_is_crowded(&rdm->bound) && !(flags & WEFT_HOOKED) &&
	       !(rdm->framed.rx->local && weft_addr_same_host(name, &rdm->name));
}

int weft_peer_dial(struct weft_framed *framed, fi_addr_t addr, uint64_t flags,
		   struct weft_conn **conn)
{
	struct weft_rdm *rdm = weft_rdm_of(&framed->ep);
	unsigned bits = framed->context_bits;
	uint64_t ctx_index = bits ? addr >> (64 - bits) : 0;
	struct weft_peer *peer;
	union weft_addr name;

	if (ctx_index >= WEFT_RX_CONTEXTS_MAX ||
	    weft_av_get(framed->ep.av, addr & UINT64_MAX >> bits, &name)) {
		weft_warn("address %#llx is not in the address vector; insert it first",
			  (unsigned long long)addr);
		return -FI_EINVAL;
	}
	peer = weft_peer_find(rdm, &name, (uint16_t)ctx_index);
	if (!peer) {
		int err = must_wait(rdm, &name, flags) ?
				  -FI_EAGAIN :
				  approach(&peer, rdm, &name, (uint16_t)ctx_index);

		if (err)
			return err;
	} else if (peer->state == WEFT_PEER_DORMANT &&
		   !(peer->held_back && peer->conn.backlogged)) {
		weft_peer_resume(peer);
	}
	peer->dismissed = false;
	route(peer, weft_framed_index(framed, addr));
	*conn = &peer->conn;
	return 0;
}

void weft_peer_forget_routes(struct weft_rdm *rdm, fi_addr_t index)
{
	unsigned bits = rdm->framed.context_bits;

	for (size_t ctx_index = 0; ctx_index < WEFT_RX_CONTEXTS_MAX && ctx_index >> bits == 0;
	     ctx_index++) {
		size_t at = index << bits | ctx_index;

		if (at >= rdm->framed.route_count)
			return;
		if (routed(rdm, at))
			weft_peer_unroute(routed(rdm, at));
		rdm->contacted[at] = false;
	}
}
