/*
 * Connection management over rdma_cm, for queue pairs that we make ourselves. Events are read by
 * the service thread and handed over under the lock of the channel that the identifier is on.
 * Call the weft_cm_* functions under that lock too.
 */
#ifndef WEFT_TRANSPORT_VERBS_CM_CM_H
#define WEFT_TRANSPORT_VERBS_CM_CM_H

#include "base/addr.h"
#include "base/lock.h"
#include "base/service.h"
#include <rdma/rdma_cma.h>

struct weft_qp;

enum { WEFT_CM_DATA_MAX = 56 }; /* the least that connect, accept and reject all carry */

struct weft_cm_channel {
	struct rdma_event_channel *events;
	struct weft_lock *lock;
	void (*settle)(struct weft_cm_channel *channel); /* called after events; may be NULL */
	struct weft_watch watch;
};

enum weft_cm_kind {
	WEFT_CM_REQUEST, /* to a listener */
	WEFT_CM_CONNECTED, /* the queue pair can send; or a datagram peer has answered */
	WEFT_CM_REJECTED, /* by the peer, or by its kernel if there is no listener */
	WEFT_CM_FAILED,
	WEFT_CM_CLOSED,
};

struct weft_cm_event {
	enum weft_cm_kind kind;
	int err; /* for REJECTED, FAILED and CLOSED */
	int status; /* rdma_cm's own */
	const void *data; /* the peer's private data, padded */
	size_t len;
	/* REQUEST: copy it with weft_cm_adopt, or it is closed when the handler returns. */
	struct weft_cm *request;
	const struct rdma_ud_param *datagram; /* CONNECTED, for a datagram identifier */
};

struct weft_cm;

/* May close the identifier. */
typedef void weft_cm_handler(struct weft_cm *cm, const struct weft_cm_event *event);

struct weft_cm {
	struct rdma_cm_id *id; /* NULL while closed */
	weft_cm_handler *handler; /* NULL to ignore events */
	struct weft_qp *qp;
	int tclass; /* the traffic class byte, or -1 */
	uint8_t reads_in, reads_out; /* what the requester can take */
	uint8_t data_len;
	uint8_t data[WEFT_CM_DATA_MAX]; /* to send once the route is known */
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
 */
int weft_cm_connect(struct weft_cm *cm, struct weft_qp *qp, const union weft_addr *source,
		    const union weft_addr *dest, const void *data, size_t len);

/* The queue pair may receive from now on, even before CONNECTED. */
int weft_cm_accept(struct weft_cm *cm, struct weft_qp *qp, const void *data, size_t len);
int weft_cm_reject(struct weft_cm *cm, const void *data, size_t len);
/* Closes it, first telling the peer if the queue pair was ever connected. */
void weft_cm_hang_up(struct weft_cm *cm);

void weft_cm_local(const struct weft_cm *cm, union weft_addr *addr);
void weft_cm_peer(const struct weft_cm *cm, union weft_addr *addr);

/* The device that the identifier is bound to, or NULL. */
const char *weft_cm_device(const struct weft_cm *cm);

#endif
