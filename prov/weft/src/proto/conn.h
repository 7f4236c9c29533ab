/*
 * One connection that speaks weft's packets, under the lock. Its owner opens, connects and closes
 * the channel. Operations may be queued before that is up, and each ends in an error if it fails.
 */
#ifndef WEFT_PROTO_CONN_H
#define WEFT_PROTO_CONN_H

#include "proto/shortcuts.h"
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

/* How far a connection has come in closing by agreement: see proto/closing.h. */
enum weft_closing_stage {
	WEFT_STAGE_OPEN,
	WEFT_STAGE_DRAINING, /* it starts nothing, and waits for what it has started */
	WEFT_STAGE_SETTLING, /* and then for the requests before `mark` to end */
	WEFT_STAGE_FINISHING, /* its FINISH waits to be posted */
	WEFT_STAGE_FINISHED, /* that is the last request before `mark` */
	WEFT_STAGE_CLOSED, /* until the next handshake */
};

struct weft_closing {
	enum weft_closing_stage stage;
	bool wished; /* we are to send an ASK, once nothing makes us stay */
	bool asked; /* and have, with no answer yet */
	bool invited; /* the peer has sent an ASK or a FINISH, which we have not turned down */
	bool peer_finished; /* it was a FINISH */
	bool midway; /* the backlog's first may be stepped whatever the stage */
	bool unreachable; /* the peer can't ask us to connect */
	bool resumes; /* what is open dates from a connection that closed by agreement */
	bool forgetting; /* that is being ended, and the peer must not hear of it */
	int64_t mark;
	struct weft_list postponed; /* urgent operations that wait for the next connection */
	size_t fetches, postponed_fetches; /* the first counts the second too */
	struct weft_work work;
	struct weft_work *wake; /* the owner's; NULL if it never closes so */
};

/* See proto/gpu/. */
struct weft_conn_gpu {
	struct weft_bridge *bridge;
	bool checks_keys; /* the peer has FI_HMEM, and our calls, without it, ignore its keys */
	bool unbridged; /* this channel is to do without one */
	uint8_t pieces; /* in flight */
};

struct weft_conn {
	struct weft_channel *channel;
	struct weft_ep *ep;
	struct weft_rx *rx;
	struct weft_origin *origin;
	enum weft_input input;
	unsigned credits; /* that we may spend */
	unsigned owed, held; /* that the peer has spent: to give back, and to hold back for now */

	struct weft_shortcuts shortcuts[WEFT_PATHS];

	struct weft_params params; /* the peer's, narrowed to what we can send */
	int64_t packet_limit; /* for the channel's `packets`: see proto/buffer_credits.h */
	struct weft_list urgent; /* operations that answer the peer, and so need no credit */
	struct weft_list backlog; /* the application's, in order */
	struct weft_list replies; /* operations that await a reply, in order */
	struct weft_list offers; /* sends that await DONE */
	struct weft_list streams; /* receives that await chunks, in order */
	size_t unfinished, backlogged; /* the application's operations */
	bool pumping, crediting;
	struct weft_fence fence;
	bool binding; /* the backlog's first waits for the send queue to empty, so none may pass */
	struct weft_work pump, watch;
	struct weft_assembly assembly;
	struct weft_list throttle_link;
	bool stopping; /* its channel has been told to, and is not done yet */
	uint64_t errors_before; /* the endpoint's, when that began */
	bool cut_short; /* it had work while it stopped, so errors since then may be its own */
	unsigned withheld; /* what `held` was, as our handshake told it */
	struct weft_closing closing;
	struct weft_branches *branches; /* NULL until a long message has asked for further rails */
	struct weft_conn_gpu gpu;
};

/* `name` is the peer's, as address vectors hold it. Until it has a channel it can only close. */
int weft_conn_open(struct weft_conn *conn, struct weft_ep *ep, struct weft_rx *rx,
		   const union weft_addr *name);

/* What to open a channel with, and the taking of that channel. It must never have been up. */
struct weft_channel_attr weft_conn_channel_attr(struct weft_conn *conn,
						void (*failed)(struct weft_work *on_failure));
void weft_conn_use(struct weft_conn *conn, struct weft_channel *channel);

/* For `failed`: returns whether the channel has stopped. If not, `failed` will be called again. */
bool weft_conn_stop(struct weft_conn *conn);

/* Once that has stopped: ends everything on it. May be repeated. The second also logs why. */
void weft_conn_close(struct weft_conn *conn);
void weft_conn_end(struct weft_conn *conn);

/* The parameters to tell a peer, and the taking of the peer's. */
struct weft_params weft_conn_params(const struct weft_conn *conn);
void weft_conn_agree(struct weft_conn *conn, const struct weft_params *params);

/* For each handshake of ours: how many credits the peer is to start without, since we hold them. */
unsigned weft_conn_withhold(struct weft_conn *conn);

/* After weft_conn_agree, if the peer's handshake has such a number. */
void weft_conn_start_without(struct weft_conn *conn, unsigned credits);

/* Drops the connection over something that the peer sent. */
void weft_conn_reject(struct weft_conn *conn, const char *fault);

enum weft_unacked weft_conn_unacked(struct weft_conn *conn);

/* The error for operations that a failure swept away. */
int weft_conn_error(const struct weft_conn *conn);

static inline struct weft_conn *weft_conn_of(const struct weft_channel *channel)
{
	return channel->user;
}

static inline bool weft_conn_up(const struct weft_conn *conn)
{
	return weft_channel_up(conn->channel);
}

/* Call on starting to wait for the peer: has it sent keepalives for as long as that lasts. */
static inline void weft_conn_watch(struct weft_conn *conn)
{
	if (weft_list_empty(&conn->watch.link))
		weft_loop_tick(conn->rx->loop, &conn->watch);
}

/* Whether a packet has arrived on one that has never been up. */
static inline bool weft_conn_heard(const struct weft_conn *conn)
{
	return conn->owed + conn->held != conn->withheld || conn->input != WEFT_INPUT_READY;
}

#endif
