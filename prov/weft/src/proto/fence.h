/*
 * FI_FENCE, under the lock. The peer's device serves reads, writes and some atomics, so they can
 * pass a message that it has acknowledged but that the peer's provider has yet to copy to its
 * receive. The first such access from a fence on therefore waits until the provider has answered
 * a question.
 */
#ifndef WEFT_PROTO_FENCE_H
#define WEFT_PROTO_FENCE_H

#include "proto/op.h"

/* For the first of the backlog: returns 0 when it may start, or else as a step does. */
int weft_fence_admit(struct weft_op *op);

/* Whether an ATOMIC packet is that question. */
static inline bool weft_fence_is_question(const struct weft_packet *packet)
{
	return !packet->total;
}

static inline bool weft_fence_applies(const struct weft_op *op)
{
	return (op->xfer.flags & FI_FENCE) || op->conn->fence.owed || op->conn->fence.asking;
}

#endif
