/*
 * The bodies of proto/transmit.h for atomics of up to WEFT_BRIEF bytes at one place, with one
 * buffer of each kind, a valid operation, and neither CQ data nor a fence.
 */
#ifndef WEFT_PROTO_TRANSMIT_ATOMIC_H
#define WEFT_PROTO_TRANSMIT_ATOMIC_H

#include "proto/atomic.h"
#include "proto/transmit.h"

/* What a struct weft_transmit lacks, whose `buf` holds the operands. */
struct weft_atomic {
	enum weft_atomic_form form;
	unsigned datatype, op;
	const void *compare;
	void *result;
};

WEFT_INLINE bool weft_atomic_has_operands(const struct weft_atomic *atomic)
{
	return atomic->form != WEFT_ATOMIC_FETCH || atomic->op != FI_ATOMIC_READ;
}

/* Finds the request that does it, if the device has one. */
WEFT_INLINE bool weft_atomic_opcode(const struct weft_atomic *atomic, enum weft_opcode *opcode)
{
	if (atomic->form == WEFT_ATOMIC_COMPARE) {
		*opcode = WEFT_COMPARE_SWAP;
		return atomic->op == FI_CSWAP;
	}
	*opcode = weft_atomic_has_operands(atomic) ? WEFT_FETCH_ADD : WEFT_ATOMIC_READ;
	return atomic->op == FI_SUM || !weft_atomic_has_operands(atomic);
}

/* For one whose datatype is the device's. */
WEFT_INLINE bool weft_may_device_atomic(struct weft_conn *conn,
					const struct weft_transmit *transmit,
					const struct weft_atomic *atomic,
					struct weft_access *access)
{
	enum weft_opcode opcode;

	if (unlikely(!conn->shortcuts[WEFT_TX_PATH].atomics || transmit->len != sizeof(uint64_t) ||
		     transmit->remote % sizeof(uint64_t) || !weft_atomic_opcode(atomic, &opcode)))
		return false;
	weft_access_init(access, transmit, opcode, atomic->result);
	if (weft_atomic_has_operands(atomic))
		memcpy(&access->request.operand, transmit->buf, sizeof(uint64_t));
	if (atomic->form == WEFT_ATOMIC_COMPARE)
		memcpy(&access->request.compare, atomic->compare, sizeof(uint64_t));
	return likely(weft_tx_ready(transmit->channel, access, transmit->way));
}

/* For any other. */
WEFT_INLINE bool weft_may_target_atomic(struct weft_conn *conn,
					const struct weft_transmit *transmit,
					const struct weft_atomic *atomic, struct weft_tx *tx)
{
	size_t copies = weft_atomic_has_operands(atomic) + (atomic->form == WEFT_ATOMIC_COMPARE);
	size_t size = WEFT_SEGMENT_BYTES + copies * transmit->len;

	return likely(size < weft_transmit_sizes(conn, transmit)->send && conn->credits &&
		      weft_reply_may_await(conn) &&
		      weft_transmit_reserve(conn, transmit, tx, WEFT_HEADER_BYTES + size));
}

WEFT_INLINE int weft_target_atomic_now(struct weft_conn *conn, const struct weft_transmit *transmit,
				       const struct weft_atomic *atomic, struct weft_tx *tx)
{
	size_t len = transmit->len;
	uint8_t *body = weft_packet_encode_atomic(
		tx->start, weft_packet_atomic(atomic->op, atomic->datatype, atomic->form),
		(struct fi_rma_iov){ transmit->remote, len, transmit->key });
	struct weft_op *op;
	int err;

	if (weft_atomic_has_operands(atomic))
		weft_copy_brief(body, transmit->buf, len);
	if (atomic->form == WEFT_ATOMIC_COMPARE)
		weft_copy_brief(body + len, atomic->compare, len);
	err = weft_commit_answered(conn, transmit, tx, 1);
	if (unlikely(err))
		return err;
	op = weft_reply_await(conn, transmit->context, transmit->flags);
	if (atomic->form != WEFT_ATOMIC_PLAIN)
		weft_buffers_one(&op->xfer.result, atomic->result, len, NULL);
	weft_traffic_add(&conn->ep->stats.target_atomic, len);
	return 0;
}

#endif
