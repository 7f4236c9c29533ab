/*
 * Credits, which bound what a peer can make us keep. They go back as its packets are handled. While
 * the rx context is over its cap, those for unexpected messages go back as these are taken.
 */
#ifndef WEFT_PROTO_FLOW_H
#define WEFT_PROTO_FLOW_H

#include "base/settings.h"
#include "proto/conn.h"

enum { WEFT_CREDITS = 256, WEFT_CREDIT_BATCH = WEFT_CREDITS / 2 };

/*
 * Queues a CREDIT packet for after the batch. It steps nothing itself: that could end operations,
 * and its caller may be in the middle of writing entries to their CQ.
 */
void weft_flow_repay(struct weft_conn *conn);

/* A part of weft_flow_charge_kept. */
void weft_flow_hold_back(struct weft_conn *conn, unsigned cost);

/* After one of this origin's kept messages, which cost so many credits, has gone. */
void weft_flow_ease(struct weft_rx *rx, struct weft_origin *origin, unsigned cost);

/* Holds back none of this connection's any longer. */
void weft_flow_release(struct weft_conn *conn);

/* Handles a CREDIT packet. Like each handler, it returns NULL or what the peer did wrong. */
const char *weft_flow_on_credit(struct weft_conn *conn, const struct weft_packet *packet);

/* Spends credits on a packet that a fence need not wait for. Eager messages just take theirs. */
static inline void weft_flow_spend(struct weft_conn *conn, unsigned cost)
{
	conn->credits -= cost;
	conn->fence.credits -= cost;
}

/* Spends them on a packet whose reply will show that all before it has been taken in. */
static inline void weft_flow_spend_answered(struct weft_conn *conn, unsigned cost)
{
	conn->fence.credits = conn->credits -= cost;
}

/* Whether enough have been spent to be worth a packet. */
WEFT_INLINE bool weft_flow_due(const struct weft_conn *conn)
{
	return unlikely(conn->owed + conn->held >= WEFT_CREDIT_BATCH);
}

/* Accounts for a packet that has been dealt with. */
WEFT_INLINE void weft_flow_charge(struct weft_conn *conn, unsigned cost)
{
	conn->owed += cost;
	if (weft_flow_due(conn))
		weft_flow_repay(conn);
}

/* And for one that had to be kept. */
WEFT_INLINE void weft_flow_charge_kept(struct weft_conn *conn, unsigned cost)
{
	if (likely(conn->rx->unexpected_bytes <= weft_settings.unexpected_max))
		weft_flow_charge(conn, cost);
	else
		weft_flow_hold_back(conn, cost);
}

#endif
