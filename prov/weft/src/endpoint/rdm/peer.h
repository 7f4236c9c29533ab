/* An RDM endpoint's peers: finding them, connecting to them, and losing them. Under the lock. */
#ifndef WEFT_ENDPOINT_RDM_PEER_H
#define WEFT_ENDPOINT_RDM_PEER_H

#include "transport/verbs/cm/patience.h"
#include "endpoint/rdm/endpoint.h"

enum weft_peer_state {
	WEFT_PEER_WAITING, /* to ask again at the next tick, unless its own request comes first */
	WEFT_PEER_ASKING,
	WEFT_PEER_ACCEPTING,
	WEFT_PEER_CONNECTED,
};

#define WEFT_NO_ROUTE SIZE_MAX

/* It lasts as long as one connection; the next operation after a failure makes a new one. */
struct weft_peer {
	struct weft_conn conn;
	struct weft_rdm *rdm;
	enum weft_peer_state state;
	struct weft_cm cm;
	union weft_addr name;
	uint16_t ctx_index;
	uint16_t port; /* to ask at: the name's, or the one that it sent us on to */
	struct weft_identity identity; /* its own, once it has greeted us */
	struct weft_patience patience; /* of connecting */
	int last_error; /* of an attempt */
	size_t route; /* its index in framed.routes */
	bool listed; /* in the directory */
	struct weft_hash_node node;
	struct weft_list link;
};

/* The listed peer of that name and context index whose connection has not failed, or NULL. */
struct weft_peer *weft_peer_find(struct weft_rdm *rdm, const union weft_addr *name, uint16_t ctx_index);

/* Makes a peer in the waiting state. The far end of a connection to ourselves is not `listed`. */
int weft_peer_open(struct weft_peer **peer, struct weft_rdm *rdm, const union weft_addr *name,
		   uint16_t ctx_index, bool listed);

/* Ends its operations and frees it. */
void weft_peer_close(struct weft_peer *peer);

/* For struct weft_framed. */
int weft_peer_dial(struct weft_framed *framed, fi_addr_t addr, struct weft_conn **conn);

/* Forgets where the address at `index` led. */
void weft_peer_forget_routes(struct weft_rdm *rdm, fi_addr_t index);

/* Connecting (connect.c). */
void weft_peer_ask(struct weft_peer *peer);
void weft_peer_tick(struct weft_peer *peer);
weft_cm_handler weft_peer_on_request;

#endif
