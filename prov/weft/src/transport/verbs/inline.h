/*
 * The posts of transport/dynamic.h for queue pairs. One that may chain builds in the engine's
 * chain, and any other in the pair's prebuilt request.
 */
#ifndef WEFT_TRANSPORT_VERBS_INLINE_H
#define WEFT_TRANSPORT_VERBS_INLINE_H

#include "transport/verbs/chain.h"
#include "transport/verbs/request.h"

#define WEFT_TX_PATH WEFT_PATH_DEVICE
#define WEFT_TX_COPY weft_copy_short

WEFT_INLINE bool weft_verbs_clear(struct weft_qp *qp, bool ordered, unsigned way)
{
	return way & WEFT_TX_CHAINS ? weft_chain_entry(qp, ordered) != NULL :
				      weft_sendq_clear(qp, ordered);
}

WEFT_INLINE struct ibv_send_wr *weft_verbs_next(struct weft_qp *qp, unsigned way)
{
	return way & WEFT_TX_CHAINS ? &qp->chain->next->wr : &qp->wr;
}

/* Posts that request, whose addresses are set. `sge.lkey` is unused if it goes inline. */
WEFT_INLINE int weft_verbs_post(struct weft_qp *qp, struct ibv_send_wr *wr,
				enum ibv_wr_opcode opcode, struct ibv_sge sge, bool inlined,
				weft_done *done, void *context, uint64_t flags, unsigned way)
{
	unsigned send_flags = inlined ? IBV_SEND_INLINE : 0;
	int result;

	if (way & WEFT_TX_CHAINS) {
		weft_entry_point(weft_entry_of(wr), opcode, send_flags, (void *)(uintptr_t)sge.addr,
				 sge.length, sge.lkey);
		if (weft_opcode_is_atomic(opcode))
			qp->after_atomic = 1;
		return weft_chain_add(qp, weft_entry_of(wr), done, context, flags);
	}
	weft_sendq_fill(qp, opcode, send_flags, done, context, flags);
	qp->sge.addr = sge.addr;
	qp->sge.length = sge.length;
	if (!inlined)
		qp->sge.lkey = sge.lkey;
	result = weft_sendq_ring(qp);
	return unlikely(result) ? weft_sendq_refused(qp, result) : 0;
}

WEFT_INLINE bool weft_tx_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t size,
				 unsigned way)
{
	struct weft_qp *qp = weft_qp_of(channel);

	tx->size = size;
	if (unlikely(!weft_verbs_clear(qp, true, way)))
		return false;
	if (!weft_verbs_fits_inline(qp, size, way))
		return weft_verbs_stage_packet(qp, tx);
	tx->start = way & WEFT_TX_CHAINS ? qp->chain->next->data : tx->space;
	if (way & WEFT_TX_LONG)
		tx->held = NULL;
	return true;
}

WEFT_INLINE int weft_tx_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done,
			       void *context, uint64_t flags, unsigned way)
{
	struct weft_stage *stage = way & WEFT_TX_LONG ? tx->held : NULL;
	struct ibv_sge sge = { (uintptr_t)tx->start, (uint32_t)tx->size, stage ? stage->lkey : 0 };
	struct weft_qp *qp = weft_qp_of(channel);

	return weft_verbs_post(qp, weft_verbs_next(qp, way), IBV_WR_SEND, sge, !stage, done,
			       context, weft_sendq_hold_stage(qp, stage, flags), way);
}

WEFT_INLINE bool weft_tx_ready(struct weft_channel *channel, const struct weft_access *access,
			       unsigned way)
{
	struct weft_qp *qp = weft_qp_of(channel);

	return weft_verbs_clear(qp, access->request.opcode == WEFT_WRITE, way) &&
	       weft_verbs_may_place(qp, access, way);
}

WEFT_INLINE int weft_tx_access(struct weft_channel *channel, const struct weft_access *access,
			       unsigned way)
{
	const struct weft_sge *buffer = &access->buffer;
	struct ibv_sge sge = { (uintptr_t)buffer->addr, (uint32_t)buffer->len, 0 };
	struct weft_qp *qp = weft_qp_of(channel);
	struct ibv_send_wr *wr = weft_verbs_next(qp, way);
	bool inlined = weft_verbs_goes_inline(qp, access, way);
	uint64_t flags = access->request.flags;
	enum ibv_wr_opcode opcode;

	if (!inlined) {
		flags = weft_verbs_place(qp, access, &sge);
	} else if (way & WEFT_TX_CHAINS) {
		weft_copy_short(weft_entry_of(wr)->data, buffer->addr, buffer->len);
		sge.addr = (uintptr_t)weft_entry_of(wr)->data;
	}
	opcode = weft_sendq_aim(wr, &access->request);
	return weft_verbs_post(qp, wr, opcode, sge, inlined, access->request.done,
			       access->request.context, flags, way);
}

#endif
