/*
 * Connection requests, from their arrival until they are answered. The application knows one by its
 * handle, which is looked up before it is trusted. A request belongs to the fabric, so it outlives
 * its listener. It can be rejected until it is accepted, whatever has become of an endpoint that
 * was opened for it.
 */
#ifndef WEFT_ENDPOINT_MSG_REQUEST_H
#define WEFT_ENDPOINT_MSG_REQUEST_H

#include "api/domain/fabric.h"
#include "base/hash.h"
#include "transport/verbs/cm/cm.h"
#include "wire/handshake.h"

/* The lock of every passive endpoint and every request. */
extern struct weft_lock weft_listen_lock;

struct weft_connreq {
	struct fid handle;
	struct weft_handshake handshake; /* its kind and params */
	union weft_addr local, peer;
	char device[64];

	/* The rest is request.c's own. */
	struct weft_cm cm; /* closed once it has been refused, or taken for accepting */
	struct weft_hash_node node;
	struct weft_backlog *backlog; /* NULL once the fabric has closed */
	struct weft_list link;
	int64_t deadline; /* of its stage */
	bool claimed; /* by an endpoint */
	bool accepted, rejected; /* by the application */
};

/* The channel for a fabric's listeners, which lasts as long as the fabric. With no lock held. */
int weft_connreq_channel(struct weft_fabric *fabric, struct weft_cm_channel **channel);

/* These four under the lock. Takes over `cm`, or returns NULL when memory has run out. */
struct weft_connreq *weft_connreq_open(struct weft_fabric *fabric, struct weft_cm *cm,
				       const struct weft_handshake *handshake);
struct weft_connreq *weft_connreq_find(const struct fid *handle); /* or NULL */

/* Frees the request, unless an endpoint has claimed it. `data` is cut to fit. */
int weft_connreq_reject(struct weft_connreq *request, enum weft_refusal reason, const void *data,
			size_t len);

/* For an endpoint that is opened with the handle. The request lasts until its release. */
int weft_connreq_claim(struct weft_connreq *request);

/* The rest with no lock held. For fi_accept: moves the identifier into `cm`, on no channel. */
int weft_connreq_take(struct weft_connreq *request, struct weft_cm *cm);
void weft_connreq_accepted(struct weft_connreq *request);
void weft_connreq_release(struct weft_connreq *request);

#endif
