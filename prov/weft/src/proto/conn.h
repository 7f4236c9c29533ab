/*
 * One connection that speaks weft's packets. Its owner connects `qp`; operations may be queued
 * before that is done. When it fails, each of them ends in an error. Under the lock.
 */
#ifndef WEFT_PROTO_CONN_H
#define WEFT_PROTO_CONN_H

#include "proto/unexpected.h"
#include "wire/handshake.h"

enum weft_input {
	WEFT_INPUT_READY,
	WEFT_INPUT_ASSEMBLING, /* between the packets of an eager message */
	WEFT_INPUT_DEAF, /* the peer has broken the protocol */
};

/* What a fence must still wait for: see proto/fence.h. */
struct weft_fence {
	uint64_t credits; /* what we would have, but for eager messages that no answer covers */
	bool owed; /* a fence has passed, with such messages before it */
	bool asking; /* whether the peer has taken them in */
};

/* The eager message that is arriving, into either a receive or a kept copy. */
struct weft_assembly {
	struct weft_message message;
	struct weft_receive *receive;
	struct weft_unexpected *unexpected;
	size_t offset;
};

/* Anything shorter goes inline, by a fast path. */
struct weft_short_limits {
	size_t send, write;
};

struct weft_conn {
	struct weft_qp qp;
	struct weft_ep *ep;
	struct weft_rx *rx;
	struct weft_origin *origin;
	enum weft_input input;
	unsigned credits; /* that we may spend */
	unsigned owed, held; /* that the peer has spent: to give back, and to hold back for now */

	/* What the fast paths may do, once the params are known. */
	struct weft_short_limits short_limits, inject_limits;
	bool short_atomics;

	struct weft_params params; /* the peer's, narrowed to what we can send */
	struct weft_list urgent; /* operations that answer the peer, and so need no credit */
	struct weft_list backlog; /* the application's, in order */
	struct weft_list replies; /* operations that await a reply, in order */
	struct weft_list offers; /* sends that await DONE */
	struct weft_list streams; /* receives that await chunks, in order */
	size_t unfinished, backlogged; /* the application's operations */
	size_t bounces; /* borrowed */
	bool pumping, crediting;
	struct weft_fence fence;
	bool binding; /* the backlog's first waits for the send queue to empty, so none may pass */
	struct weft_work pump;
	struct weft_assembly assembly;
	struct weft_list throttle_link;
	void (*ended)(struct weft_conn *conn, int err); /* after a failure; may free it */
};

/* `name` is the peer's, as address vectors hold it. */
int weft_conn_open(struct weft_conn *conn, struct weft_ep *ep, struct weft_rx *rx,
		   const union weft_addr *name, void (*ended)(struct weft_conn *conn, int err));

/* Gives one that has never been up a new queue pair. If that fails, so does the connection. */
int weft_conn_renew(struct weft_conn *conn);

/* Ends everything on it, without calling `ended`. Not from a slot's `done`. May be repeated. */
void weft_conn_close(struct weft_conn *conn);

/* The params to greet a peer with, and the taking of the peer's. */
struct weft_params weft_conn_params(const struct weft_conn *conn);
void weft_conn_agree(struct weft_conn *conn, const struct weft_params *params);

/* Sets what the fast paths may do, after the params or the fence have changed. */
void weft_conn_tune(struct weft_conn *conn);

/* Drops the connection over something that the peer sent. */
void weft_conn_reject(struct weft_conn *conn, const char *fault);

/* At each tick: probes a peer that we are waiting on. */
void weft_conn_tick(struct weft_conn *conn);

enum weft_unacked weft_conn_unacked(struct weft_conn *conn);

/* The error for operations that a failure swept away. */
int weft_conn_error(const struct weft_conn *conn);

static inline struct weft_conn *weft_conn_of(struct weft_qp *qp)
{
	return weft_container(qp, struct weft_conn, qp);
}

static inline bool weft_conn_up(const struct weft_conn *conn)
{
	return !(conn->qp.sendq.holds & WEFT_HOLD_DOWN);
}

/* Whether a packet has arrived on one that has never been up. */
static inline bool weft_conn_heard(const struct weft_conn *conn)
{
	return conn->owed || conn->held || conn->input != WEFT_INPUT_READY;
}

#endif
