/* An RDM endpoint's peers: finding them, connecting to them, and losing them. Under the lock. */
#ifndef WEFT_ENDPOINT_RDM_PEER_H
#define WEFT_ENDPOINT_RDM_PEER_H

#include "endpoint/rdm/endpoint.h"
#include "proto/closing.h"
#include "transport/patience.h"

enum weft_peer_state {
	WEFT_PEER_BEHIND, /* an earlier connection, which must stop before this one asks */
	WEFT_PEER_WAITING, /* to ask again after a backoff, unless its own request comes first */
	WEFT_PEER_QUEUED, /* for its turn to ask the device */
	WEFT_PEER_ASKING,
	WEFT_PEER_ACCEPTING,
	WEFT_PEER_RENEWING, /* a handshake broke off; its channel stops, and is then replaced */
	WEFT_PEER_CONNECTED,
	WEFT_PEER_DORMANT, /* its connection has closed by agreement, and left something open */
};

#define WEFT_NO_ROUTE SIZE_MAX

/*
 * It lasts until its connection fails, or closes by agreement with nothing left open. The next
 * operation then makes a new one.
 */
struct weft_peer {
	struct weft_conn conn;
	struct weft_rdm *rdm;
	enum weft_peer_state state;
	union weft_addr name;
	uint16_t ctx_index;
	uint16_t port; /* to ask at: the name's, or the one that it sent us on to */
	struct weft_identity identity; /* its own, from its handshake */
	struct weft_patience patience; /* of connecting */
	struct weft_backoff backoff;
	struct weft_seat seat;
	struct weft_work tick; /* while it connects, leaves, or is to be looked at again */
	struct weft_work wake; /* while it is waiting or dormant */
	bool dismissed; /* from the address vector, so it is to close when idle */
	bool held_back; /* it withheld most of our credits, so coming back at once is no use */
	int last_error; /* of an attempt */
	bool is_short; /* its last refusal said so */
	int local_error; /* why shared memory did not reach it, if it was tried */
	bool shuns_local; /* and will not be tried again */
	size_t route; /* its index in framed.routes */
	bool listed; /* in the directory */
	struct weft_hash_node node;
	struct weft_list link;
	struct weft_channel placeholder; /* its channel while it has no other */
};

/* The listed peer of that name and context index that is not lost, or NULL. */
struct weft_peer *weft_peer_find(struct weft_rdm *rdm, const union weft_addr *name,
				 uint16_t ctx_index);

/* Whether any such peer, lost or not, has a channel that has yet to stop. */
bool weft_peer_is_stopping(struct weft_rdm *rdm, const union weft_addr *name, uint16_t ctx_index);

/* Makes a waiting peer, with no real channel. The far end of a connection to ourselves isn't
 * `listed`. */
int weft_peer_open(struct weft_peer **peer, struct weft_rdm *rdm, const union weft_addr *name,
		   uint16_t ctx_index, bool listed);

/* Has it closed by a later poll, with all its operations cancelled. */
void weft_peer_drop(struct weft_peer *peer);

/* Frees one whose channel has stopped, or was never live. */
void weft_peer_close(struct weft_peer *peer);

/* For struct weft_framed. */
int weft_peer_dial(struct weft_framed *framed, fi_addr_t addr, uint64_t flags,
		   struct weft_conn **conn);

/* Has the next transmit to it find it by name. */
void weft_peer_unroute(struct weft_peer *peer);

/* Forgets where the address at `index` led. */
void weft_peer_forget_routes(struct weft_rdm *rdm, fi_addr_t index);

/* In ask.c. This tries to replace a channel that has stopped or was never live. */
int weft_peer_open_channel(struct weft_peer *peer, struct weft_rail *rail);

/* Gives up such a channel, if it has one, for its placeholder. */
void weft_peer_vacate(struct weft_peer *peer);

/*
 * Asks through shared memory if that may do, else the device when its turn comes. The first fails
 * only for want of a channel; the second then fails the peer.
 */
int weft_peer_ask(struct weft_peer *peer);
void weft_peer_ask_or_fail(struct weft_peer *peer);

/* For one that was behind or dormant: asks now, with its patience renewed. */
void weft_peer_resume(struct weft_peer *peer);

/* For the first in the bound's queue. It leaves that, unless memory is short. */
void weft_peer_take_turn(struct weft_peer *peer);

/* An attempt has failed with `err`. `soon` says that what stood in the way is about to pass. */
void weft_peer_wait_to_ask(struct weft_peer *peer, int err, bool soon);

/* A knock has been answered. If memory is short, its request is withdrawn until its next turn. */
void weft_peer_on_host_alive(struct weft_peer *peer);

/* From now on only the device is tried. */
void weft_peer_shun_local(struct weft_peer *peer, int err);

void weft_peer_on_tick(struct weft_work *tick);
void weft_peer_on_wake(struct weft_work *wake);
void weft_peer_on_backoff(struct weft_backoff *backoff);

/*
 * In connect.c. A handshake broke off half-way. An end that was stopped finds such requests and
 * answers, which their sender has since withdrawn. That is no reason to fail the operations that
 * are waiting here.
 */
void weft_peer_start_over(struct weft_peer *peer, int err);

/* Encodes our handshake, and takes in the peer's. */
size_t weft_peer_introduce(struct weft_peer *peer, uint8_t data[WEFT_HANDSHAKE_MAX]);
void weft_peer_agree(struct weft_peer *peer, const struct weft_handshake *handshake);

void weft_peer_on_event(struct weft_channel *channel, const struct weft_cm_event *event);
void weft_peer_on_failure(struct weft_work *work);

/* In idle.c. After weft_closing_suspend. It is reviewed in a later poll. */
void weft_peer_make_dormant(struct weft_peer *peer);

/* Has a dormant one ask if it has work, and frees it if it has nothing to keep. */
void weft_peer_review(struct weft_peer *peer);

/* The tick of one that is connected or dormant. */
void weft_peer_on_idle_tick(struct weft_peer *peer);

/* Has each connection to that name closed, once it is idle. */
void weft_peer_dismiss_all(struct weft_rdm *rdm, const union weft_addr *name);

/* In accept.c. */
weft_listener_handler weft_peer_on_request;

static inline struct weft_peer *weft_peer_of(const struct weft_channel *channel)
{
	return weft_container(weft_conn_of(channel), struct weft_peer, conn);
}

static inline void weft_peer_fail(struct weft_peer *peer, int err)
{
	weft_channel_fail(peer->conn.channel, err);
}

/* Changes its standing, if it has a queue pair. */
static inline void weft_peer_place_pair(struct weft_peer *peer, enum weft_standing standing)
{
	if (weft_seat_has_pair(&peer->seat))
		weft_bound_place(peer, standing);
}

/* Whether it only waits for its channel to stop, and will then be freed. */
static inline bool weft_peer_is_lost(const struct weft_peer *peer)
{
	return peer->conn.channel->error && peer->state != WEFT_PEER_RENEWING &&
	       !(peer->state == WEFT_PEER_CONNECTED && weft_closing_has_finished(&peer->conn));
}

#endif
