/*
 * Atomics. The device's and the CPU's don't exclude each other, so each datatype has one actor: the
 * target's device for 64-bit integers if its params say so, and otherwise the target's CPU.
 */
#ifndef WEFT_PROTO_ATOMIC_H
#define WEFT_PROTO_ATOMIC_H

#include "proto/op.h"

/* The first step of any atomic. */
weft_step weft_atomic_step;

/* The first step of one that the target's device does. */
weft_step weft_atomic_step_device;

const char *weft_atomic_on_request(struct weft_conn *conn, const struct weft_packet *packet);

static inline bool weft_atomic_suits_device(unsigned datatype)
{
	return datatype == FI_INT64 || datatype == FI_UINT64;
}

static inline bool weft_atomic_is_for_device(const struct weft_op *op)
{
	return op->conn->params.device_atomics && weft_atomic_suits_device(op->xfer.datatype);
}

#endif
