/*
 * Spreads the data of a rendezvous over further ports: see docs/rails.md. A branch is a channel on
 * a further rail, which belongs to one connection and lasts no longer than that one's channel. A
 * stripe is the part of a message that goes over a branch. An offer's own keys still cover the
 * whole message, so a branch may end at any moment. Under the lock unless it says otherwise.
 */
#ifndef WEFT_PROTO_RAILS_RAILS_H
#define WEFT_PROTO_RAILS_RAILS_H

#include "proto/framed.h"
#include "proto/op.h"

/* Who keeps count of an endpoint's queue pairs. */
struct weft_rails_budget {
	bool (*has_spare)(struct weft_ep *ep);
	void (*count)(struct weft_ep *ep, bool opened); /* or closed */
};

/*
 * With no lock held. The first sets framed->rails if the started endpoint has further rails that it
 * can listen on. The second undoes that, once its connections are closed.
 */
void weft_rails_open(struct weft_framed *framed, const struct weft_rails_budget *budget);
void weft_rails_close(struct weft_framed *framed);

/* Has the oldest branches closed, until no more than `most` will be left. */
void weft_rails_keep(struct weft_rails *rails, size_t most);

/* Whether a connection could have branches, with the channel that it has now. */
static inline bool weft_rails_serve(const struct weft_conn *conn)
{
	return weft_framed_of(conn->ep)->rails && conn->channel->rail != conn->rx->local;
}

/*
 * For a connection with branches whose channel has failed, before that is stopped. Returns whether
 * they have all gone. If not, call it again after a poll.
 */
bool weft_branches_stop(struct weft_conn *conn);

const char *weft_branches_on_packet(struct weft_conn *conn, const struct weft_packet *packet);

/*
 * The sender's steps, where the peer's params have rails: once its offer has keys; as a step, just
 * before the OFFER; and at the DONE. Each stripe holds the operation until its keys have ended.
 */
void weft_stripes_lend(struct weft_op *op);
weft_step weft_stripes_announce;
void weft_stripes_revoke(struct weft_op *op);

const char *weft_stripes_on_packet(struct weft_conn *conn, const struct weft_packet *packet);

/*
 * The receiver's, on a connection with branches: as an offer arrives, and as it is declined or
 * fetched. The last lowers op->xfer.len to what is left for the operation itself to read.
 */
void weft_stripes_note(const struct weft_message *offer);
void weft_stripes_decline(const struct weft_message *offer);
void weft_stripes_fetch(struct weft_op *op);

#endif
