/*
 * Posts work requests and packets for a connection. Each call posts nothing unless it returns 0;
 * -FI_EAGAIN is for want of a slot or a bounce buffer. Under the lock.
 */
#ifndef WEFT_PROTO_POST_H
#define WEFT_PROTO_POST_H

#include "proto/op.h"

/* A packet being built: inline if it is short enough, or else in a bounce buffer. */
struct weft_outgoing {
	struct weft_conn *conn;
	struct weft_bounce *bounce;
	uint8_t *start, *body;
	size_t size;
	bool solicits; /* may be set, to have the peer poll even if its application doesn't */
	uint8_t space[WEFT_INLINE_MAX];
};

/* Encodes the header and leaves `body` for the caller to fill. One of the two below must follow. */
int weft_post_start(struct weft_outgoing *out, struct weft_conn *conn,
		    const struct weft_packet *packet, size_t body_len);

/* Sends it as part of `op`. `flags` are FI_MORE and FI_FENCE. */
int weft_post_for_op(struct weft_outgoing *out, struct weft_op *op, uint64_t flags);

/* Sends it as the whole of one of the application's operations. */
int weft_post_for_xfer(struct weft_outgoing *out, const struct weft_xfer *xfer);

/*
 * How many of `left` bytes this packet should carry. That is only what goes inline while slow peers
 * hold every bounce buffer and no more can be pinned.
 */
size_t weft_post_piece_len(struct weft_conn *conn, const struct weft_packet *packet, size_t left);

/* Sends a packet of `op` whose body is `len` bytes from `offset` in xfer.local. */
int weft_post_packet(struct weft_op *op, const struct weft_packet *packet, size_t offset,
		     size_t len, uint64_t flags);

/* Sends a control packet with no body, now or as soon as it can. */
void weft_post_control(struct weft_conn *conn, enum weft_packet_type type, uint32_t number,
		       uint64_t word);

/* The step of a control operation whose packet is op->control and whose body is xfer.local. */
weft_step weft_post_step_control;

/* Posts a request that holds `op` until `done`, which must end with weft_post_ended. */
int weft_post_request(struct weft_op *op, struct ibv_send_wr *wr, weft_done *done, void *context,
		      uint64_t flags);
void weft_post_ended(struct weft_op *op, const struct ibv_wc *wc, int err);

/* What to return from a step for the result of weft_sendq_post: a refusal fails the connection. */
int weft_post_result(struct weft_conn *conn, int err);

/*
 * `done` for requests whose context is: an operation; a bounce buffer, whose own context is an
 * operation and whose `len` bytes, if any, go to `offset` in xfer.local; nothing; the
 * application's.
 */
weft_done weft_post_op_done, weft_post_bounce_done, weft_post_control_done, weft_post_xfer_done;

/* Whether it has no bounce buffer and can get none, so that it would wait on other peers. */
bool weft_post_starved(struct weft_conn *conn);

/* Returns NULL if the connection must wait for one of those that it has, or is starved. */
struct weft_bounce *weft_post_borrow(struct weft_conn *conn);
void weft_post_give_back(struct weft_conn *conn, struct weft_bounce *bounce);

/* The error that a peer's outcome stands for. */
int weft_post_outcome_error(uint64_t outcome);

#endif
