/*
 * Connection management over rdma_cm, for queue pairs that we make ourselves. Events are read by
 * the service thread and handed over under the lock of the channel that the identifier is on.
 * Call the weft_cm_* functions under that lock too.
 */
#ifndef WEFT_TRANSPORT_VERBS_CM_CM_H
#define WEFT_TRANSPORT_VERBS_CM_CM_H

#include "transport/transport.h"
#include "wire/handshake.h"
#include <rdma/rdma_cma.h>

struct weft_host_path;
struct weft_qp;
struct weft_router;

struct weft_cm_channel {
	struct rdma_event_channel *events;
	struct weft_lock *lock;
	void (*settle)(struct weft_cm_channel *channel); /* called after events; may be NULL */
	struct weft_router *router; /* may be NULL */
	struct weft_watch watch;
	bool iwarp; /* it is an iWARP engine's */
	struct weft_list tcp_knocks; /* an engine's: see tcp.h */
};

struct weft_cm;

/*
 * May close the identifier. An event's `request` is a struct weft_cm: copy it with weft_cm_adopt,
 * or it is closed when the handler returns. Its `datagram` is a struct rdma_ud_param.
 */
typedef void weft_cm_handler(struct weft_cm *cm, const struct weft_cm_event *event);

struct weft_cm {
	struct rdma_cm_id *id; /* NULL while closed */
	weft_cm_handler *handler; /* NULL to ignore events */
	struct weft_qp *qp;
	int tclass; /* the traffic class byte, or -1 */
	uint8_t reads_in, reads_out; /* what the requester can take */
	uint8_t data_len;
	uint8_t data[WEFT_HANDSHAKE_MAX + WEFT_BEACON_BYTES]; /* to send */
	struct weft_beacon beacon; /* the peer's, on iWARP */
	struct weft_list link; /* in a list of router.c's, early.c's or tcp.c's, or else zeroed */
	struct weft_router *router; /* if it shares paths; router.c's, like the next three */
	struct weft_host_path *path;
	unsigned path_version;
	int query_ms; /* if set, it only asks for the route, for so long, and is then CONNECTED */
	int64_t accepted_at, look_at; /* early.c's */
	bool established; /* its pair's owner has had CONNECTED, perhaps before the kernel knows */
	bool has_socket; /* in place of `id`: it is a knock of tcp.c's */
	int socket;
};

/* Both with no lock held. Close a channel's identifiers first. Closing a zeroed one is harmless. */
int weft_cm_channel_open(struct weft_cm_channel *channel, struct weft_lock *lock);
void weft_cm_channel_close(struct weft_cm_channel *channel);

/* With no channel, events wait until weft_cm_move gives it one. */
int weft_cm_open(struct weft_cm *cm, struct weft_cm_channel *channel, bool datagram,
		 weft_cm_handler *handler);
void weft_cm_close(struct weft_cm *cm); /* may be repeated */
void weft_cm_adopt(struct weft_cm *cm, struct weft_cm *from, weft_cm_handler *handler);
int weft_cm_move(struct weft_cm *cm, struct weft_cm_channel *channel);

/* Opens and binds, and puts the port that was chosen in *name. On error it is closed. */
int weft_cm_open_bound(struct weft_cm *cm, struct weft_cm_channel *channel, bool datagram,
		       union weft_addr *name, weft_cm_handler *handler);

/*
 * For fi_setname: replaces *name and its identifier, if any. If `wanted` has no port number, that
 * of *name is kept. On error both are as they were.
 */
int weft_cm_rebind(struct weft_cm *cm, struct weft_cm_channel *channel, bool datagram,
		   union weft_addr *name, const union weft_addr *wanted);

int weft_cm_listen(struct weft_cm *cm, int backlog);

/*
 * Resolves the address and route, then asks for a connection for `qp`; with no qp, asks a datagram
 * listener for its queue pair. `source` is NULL if the identifier is bound. One event will follow.
 * One that is not bound shares the domain's paths, and fails if its own proves stale.
 */
int weft_cm_connect(struct weft_cm *cm, struct weft_qp *qp, const union weft_addr *source,
		    const union weft_addr *dest, const void *data, size_t len);

/* The queue pair may receive from now on, even before CONNECTED. */
int weft_cm_accept(struct weft_cm *cm, struct weft_qp *qp, const void *data, size_t len);
int weft_cm_reject(struct weft_cm *cm, const void *data, size_t len);
/* Closes it, first telling the peer if the queue pair was ever connected. */
void weft_cm_hang_up(struct weft_cm *cm);

/* For events.c: the steps of connecting. */
int weft_cm_resolve_again(struct weft_cm *cm);
int weft_cm_ask(struct weft_cm *cm);
int weft_cm_finish(struct weft_cm *cm, const struct rdma_conn_param *answer);

/* For this transport: hands its handler CONNECTED, or a failure; takes it out of any list. */
void weft_cm_establish(struct weft_cm *cm);
void weft_cm_fail(struct weft_cm *cm, int err);
void weft_cm_unlist(struct weft_cm *cm);

void weft_cm_local(const struct weft_cm *cm, union weft_addr *addr);
void weft_cm_peer(const struct weft_cm *cm, union weft_addr *addr);

static inline bool weft_cm_is_iwarp(const struct weft_cm *cm)
{
	return cm->id->verbs && cm->id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

/* The device that the identifier is bound to, or NULL. */
const char *weft_cm_device(const struct weft_cm *cm);

#endif
