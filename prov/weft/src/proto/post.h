/*
 * Posts the packets and accesses of operations. Each call posts nothing unless it succeeds, and
 * returns what a step does. Under the lock.
 */
#ifndef WEFT_PROTO_POST_H
#define WEFT_PROTO_POST_H

#include "proto/op.h"

/* Encodes the header, and leaves *body for the caller to fill. weft_post_finish must follow. */
int weft_post_start(struct weft_conn *conn, struct weft_tx *tx, const struct weft_packet *packet,
		    size_t body_len, uint8_t **body);

/* Sends it as part of `op`. `flags` are FI_MORE, FI_FENCE and WEFT_URGENT. */
int weft_post_finish(struct weft_op *op, struct weft_tx *tx, uint64_t flags);

/* Sends a packet of `op` with no body. */
int weft_post_packet(struct weft_op *op, const struct weft_packet *packet, uint64_t flags);

/*
 * Sends one with as many of the bytes of xfer.local from op->offset to `end` as there is room for,
 * and advances op->offset. `last_flags` are for the packet that reaches the end. The bytes are
 * not copied if the operation has a region, which must then be that of its only buffer.
 */
int weft_post_piece(struct weft_op *op, const struct weft_packet *packet, size_t end,
		    uint64_t last_flags);

/* Its two ways, from any bytes. The first gives -FI_ENOBUFS if they must be copied after all. */
int weft_post_in_place(struct weft_op *op, const struct weft_packet *packet, struct weft_sge rest,
		       uint64_t last_flags);
int weft_post_copy(struct weft_op *op, const struct weft_packet *packet,
		   const struct weft_buffers *from, size_t offset, size_t left,
		   uint64_t last_flags);

/*
 * The steps of a control operation whose packet is op->control and whose body is xfer.local. The
 * second sends it with WEFT_URGENT.
 */
weft_step weft_post_step_control, weft_post_step_urgent;

/*
 * Posts an access that holds `op`, and returns how many bytes it took. Its flags are FI_MORE or
 * none. It may also give -FI_ENOBUFS, as a transport does.
 */
ssize_t weft_post_access(struct weft_op *op, struct weft_request *request);

/* What to return from a step for the result of a post: a refusal fails the connection. */
int weft_post_result(struct weft_conn *conn, int err);

/* `done` for requests whose context is an operation that they hold; and for those with none. */
weft_done weft_post_op_done, weft_post_control_done;

/* The error that a peer's outcome stands for, and the reverse. */
int weft_post_outcome_error(uint64_t outcome);
enum weft_outcome weft_post_error_outcome(int err);

#endif
