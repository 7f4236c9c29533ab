/*
 * Closing a connection by agreement, so that the application sees nothing. Under the lock.
 *
 * One end asks, and goes on as before, since its peer may be stopped. The other then starts nothing
 * new, waits for what it has started, and says FINISH; the first does the same. Each still answers
 * the other meanwhile. Queued operations, open offers and held credits are left for the next
 * channel. The owner's `failed` is called as for any other end, and asks weft_closing_is_agreed.
 */
#ifndef WEFT_PROTO_CLOSING_H
#define WEFT_PROTO_CLOSING_H

#include "proto/op.h"

void weft_closing_init(struct weft_conn *conn);

/* At a handshake. Unless both ends have kept the last connection's offers, ours end in errors. */
void weft_closing_start(struct weft_conn *conn, bool peer_resumes);

/* Has it closed as soon as both ends can. The peer's params must have `closes`. */
void weft_closing_wish(struct weft_conn *conn);

/* Takes the next step, if there is one, after the current batch. */
void weft_closing_advance(struct weft_conn *conn);

/* Whether this end has a reason to keep the channel, however idle. */
bool weft_closing_must_stay(const struct weft_conn *conn);

const char *weft_closing_on_packet(struct weft_conn *conn, const struct weft_packet *packet);

/* In place of weft_op_urge, for a fetch or a DONE that comes too late for this channel. */
void weft_closing_postpone(struct weft_op *op);

/*
 * Makes all ready for another channel. Call it before closing one that has stopped, by agreement or
 * with nothing heard on it.
 */
void weft_closing_suspend(struct weft_conn *conn);

/* For weft_conn_close: leaves what was postponed to be failed with the rest. */
void weft_closing_abandon(struct weft_conn *conn);

/* If it is between channels, has the owner look whether it needs one, or is needed at all. */
void weft_closing_wake(struct weft_conn *conn);

static inline bool weft_closing_has_begun(const struct weft_conn *conn)
{
	const struct weft_closing *closing = &conn->closing;

	return closing->wished || closing->asked || closing->invited;
}

/* Whether the channel's end, for whatever reason, may turn out to be agreed. */
static inline bool weft_closing_has_finished(const struct weft_conn *conn)
{
	return conn->closing.stage == WEFT_STAGE_FINISHED;
}

/* Of a stopped one: whether it was. */
static inline bool weft_closing_is_agreed(const struct weft_conn *conn)
{
	return weft_closing_has_finished(conn) && conn->closing.peer_finished &&
	       conn->input == WEFT_INPUT_READY;
}

/* Whether a DONE could still reach the peer, on this channel or the next. */
static inline bool weft_closing_may_answer(const struct weft_conn *conn)
{
	const struct weft_closing *closing = &conn->closing;

	return !closing->forgetting &&
	       (!conn->channel->error || closing->stage || closing->resumes);
}

/* Whether it has operations that wait for a channel. */
static inline bool weft_closing_needs_channel(const struct weft_conn *conn)
{
	return conn->backlogged || !weft_list_empty(&conn->urgent) ||
	       !weft_list_empty(&conn->closing.postponed);
}

/* Whether it has anything else that must outlive a channel. */
static inline bool weft_closing_has_state(const struct weft_conn *conn)
{
	return conn->unfinished || conn->origin->offers || conn->held;
}

#endif
