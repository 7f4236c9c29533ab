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

static void unroute(struct weft_peer *peer)
{
	if (peer->route != WEFT_NO_ROUTE)
		peer->rdm->framed.routes[peer->route] = NULL;
	peer->route = WEFT_NO_ROUTE;
}

static void unlist(struct weft_peer *peer)
{
	unroute(peer);
	if (peer->listed)
		weft_hash_remove(&peer->rdm->directory, &peer->node);
	peer->listed = false;
}

struct weft_peer *weft_peer_find(struct weft_rdm *rdm, const union weft_addr *name, uint16_t ctx_index)
{
	uint64_t key = key_of(name, ctx_index);

	for (struct weft_hash_node *node = weft_hash_find(&rdm->directory, key); node;
	     node = weft_hash_seek(node->next, key)) {
		struct weft_peer *peer = weft_container(node, struct weft_peer, node);

		if (peer->ctx_index != ctx_index || weft_addr_compare(&peer->name, name))
			continue;
		if (!peer->conn.qp.error)
			return peer;
		/* Its deferred close comes before any event of the connection that replaces it. */
		unlist(peer);
		break;
	}
	return NULL;
}

void weft_peer_close(struct weft_peer *peer)
{
	weft_conn_close(&peer->conn);
	weft_cm_hang_up(&peer->cm);
	weft_patience_rest(&peer->patience);
	unlist(peer);
	weft_list_unlink(&peer->link);
	free(peer);
}

static void ended(struct weft_conn *conn, int err)
{
	weft_peer_close(weft_container(conn, struct weft_peer, conn));
}

int weft_peer_open(struct weft_peer **opened, struct weft_rdm *rdm, const union weft_addr *name,
		   uint16_t ctx_index, bool listed)
{
	struct weft_peer *peer = calloc(1, sizeof(*peer));
	int err;

	if (!peer)
		return -FI_ENOMEM;
	err = weft_conn_open(&peer->conn, &rdm->framed.ep, rdm->framed.rx, name, ended);
	if (err) {
		free(peer);
		return err;
	}
	peer->rdm = rdm;
	peer->name = *name;
	peer->ctx_index = ctx_index;
	peer->port = weft_addr_port(name);
	weft_patience_start(&peer->patience);
	peer->last_error = -FI_ETIMEDOUT;
	peer->route = WEFT_NO_ROUTE;
	peer->listed = listed;
	if (listed)
		weft_hash_insert(&rdm->directory, &peer->node, key_of(name, ctx_index));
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

	if (!make_room(rdm, index))
		return;
	unroute(peer);
	if (routed(rdm, index))
		unroute(routed(rdm, index));
	rdm->framed.routes[index] = &peer->conn;
	peer->route = index;
	rdm->framed.ep.stats.reconnects += rdm->contacted[index];
	rdm->contacted[index] = true;
}

int weft_peer_dial(struct weft_framed *framed, fi_addr_t addr, struct weft_conn **conn)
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
		int err = weft_peer_open(&peer, rdm, &name, (uint16_t)ctx_index, true);

		if (err)
			return err;
		weft_peer_ask(peer);
	}
	route(peer, weft_framed_index(framed, addr));
	*conn = &peer->conn;
	return 0;
}

void weft_peer_forget_routes(struct weft_rdm *rdm, fi_addr_t index)
{
	unsigned bits = rdm->framed.context_bits;

	for (size_t ctx_index = 0; ctx_index < WEFT_RX_CONTEXTS_MAX && ctx_index >> bits == 0; ctx_index++) {
		size_t at = index << bits | ctx_index;

		if (at >= rdm->framed.route_count)
			return;
		if (routed(rdm, at))
			unroute(routed(rdm, at));
		rdm->contacted[at] = false;
	}
}
