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

/* Handles a run of at most `most` that have one segment and no CQ data, and returns its length. */
size_t weft_atomic_on_run(const struct weft_arrival *first, size_t most);

static inline bool weft_atomic_suits_device(unsigned datatype)
{
	return datatype == FI_INT64 || datatype == FI_UINT64;
}

static inline bool weft_atomic_is_devices(const struct weft_conn *conn, unsigned datatype)
{
	return conn->params.device_atomics && weft_atomic_suits_device(datatype);
}

static inline bool weft_atomic_is_for_device(const struct weft_op *op)
{
	return weft_atomic_is_devices(op->conn, op->xfer.datatype);
}

#endif
