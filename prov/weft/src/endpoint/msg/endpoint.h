/* A connected endpoint, as the files of msg/ share it. */
#ifndef WEFT_ENDPOINT_MSG_ENDPOINT_H
#define WEFT_ENDPOINT_MSG_ENDPOINT_H

#include "proto/framed.h"
#include "transport/verbs/cm/wait.h"
#include "transport/verbs/sendq.h"

enum weft_msg_state {
	WEFT_MSG_IDLE,
	WEFT_MSG_CONNECTING,
	WEFT_MSG_ACCEPTING,
	WEFT_MSG_CONNECTED,
	WEFT_MSG_ENDED,
};

/* What ends a transmit: see emulated.c. */
enum weft_ending { WEFT_ENDS_IN_TURN, WEFT_ENDS_BY_REPLY, WEFT_ENDS_WHEN_FETCHED };

/* A plain shared receive context is one of these too, with only `ep`, `recvq` and `sharers`. */
struct weft_msg {
	union {
		struct weft_ep ep;
		struct weft_framed framed;
	};
	struct weft_qp qp;
	struct weft_conn conn; /* framed */
	struct weft_packets packets; /* framed, with no shared context */
	struct weft_rail_counts counts; /* of those */
	struct weft_recvq recvq; /* plain */
	struct weft_list sharers; /* a plain shared context's endpoints, or the link among them */
	struct weft_region discard; /* plain: where atomics that fetch nothing put their results */
	struct weft_conn *route; /* framed: its one entry of framed.routes */
	enum weft_ending last_ending; /* emulated: that of its latest transmit */

	enum weft_msg_state state;
	struct weft_connreq *request; /* that it was opened for, if any */
	struct weft_cm cm; /* with a request, closed until fi_accept */
	union weft_addr name, peer;
	struct weft_cm_wait wait; /* of connecting */
	struct weft_work tick;
};

extern const struct weft_ep_class weft_plain_class;
extern struct fi_ops_cm weft_msg_cm_ops;

/* Connection management (connection.c), for both classes. The first three with no lock held. */
int weft_msg_take_name(struct weft_msg *msg, const struct fi_info *info);
int weft_msg_attach(struct weft_msg *msg); /* once the queue pair is open */
void weft_msg_linger(struct weft_msg *msg);
void weft_msg_detach(struct weft_msg *msg);

/* The queue pair has failed and been stopped: tells the peer and the application. */
void weft_msg_ended(struct weft_msg *msg, int err);

/* The error for a transmit in a state other than connected. */
static inline int weft_msg_state_error(const struct weft_msg *msg)
{
	bool soon = msg->state == WEFT_MSG_CONNECTING || msg->state == WEFT_MSG_ACCEPTING;

	return soon && !msg->qp.channel.error ? -FI_EAGAIN : -FI_ENOTCONN;
}

static inline struct weft_msg *weft_msg_of(struct weft_ep *ep)
{
	return weft_container(ep, struct weft_msg, ep);
}

static inline enum weft_handshake_kind weft_msg_handshake_kind(enum weft_flavor flavor)
{
	if (flavor == WEFT_MSG_EMULATED)
		return WEFT_HANDSHAKE_EMULATED;
	return flavor == WEFT_MSG_FRAMED ? WEFT_HANDSHAKE_FRAMED : WEFT_HANDSHAKE_PLAIN;
}

#endif
