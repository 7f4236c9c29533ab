/*
 * The posts of transport/dynamic.h for queue pairs, as far as they need no bounce buffer. One that
 * `chains` builds in the engine's chain, and any other in the pair's prebuilt request.
 */
#ifndef WEFT_TRANSPORT_VERBS_INLINE_H
#define WEFT_TRANSPORT_VERBS_INLINE_H

#include "transport/verbs/chain.h"
#include "transport/verbs/request.h"

#define WEFT_TX_PATH WEFT_PATH_DEVICE
#define WEFT_TX_BOUND (WEFT_TX_SPACE + 1)
#define WEFT_TX_SHORT SIZE_MAX
#define WEFT_TX_COPY weft_copy_short

WEFT_INLINE bool weft_tx_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t size,
				 bool chains)
{
	struct weft_entry *entry;

	if (!chains) {
		tx->size = size;
		tx->start = tx->space;
		return weft_sendq_clear(weft_qp_of(channel), true);
	}
	entry = weft_chain_entry(weft_qp_of(channel), true);
	if (unlikely(!entry))
		return false;
	weft_entry_inline(entry, IBV_WR_SEND, size);
	tx->start = entry->data;
	tx->held = entry;
	return true;
}

WEFT_INLINE int weft_verbs_ring(struct weft_qp *qp)
{
	int result = weft_sendq_ring(qp);

	return unlikely(result) ? weft_sendq_refused(qp, result) : 0;
}

WEFT_INLINE int weft_tx_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done,
			       void *context, uint64_t flags, bool chains)
{
	struct weft_qp *qp = weft_qp_of(channel);

	if (chains)
		return weft_chain_add(qp, tx->held, done, context, flags);
	weft_sendq_fill(qp, IBV_WR_SEND, IBV_SEND_INLINE, done, context, flags);
	qp->sge.addr = (uintptr_t)tx->space;
	qp->sge.length = (uint32_t)tx->size;
	return weft_verbs_ring(qp);
}

WEFT_INLINE bool weft_tx_ready(struct weft_channel *channel, enum weft_opcode opcode, bool chains)
{
	struct weft_qp *qp = weft_qp_of(channel);

	if (opcode != WEFT_WRITE)
		return !chains && weft_sendq_clear(qp, false) && qp->staging->free_cells;
	return chains ? weft_chain_entry(qp, false) != NULL : weft_sendq_clear(qp, false);
}

WEFT_INLINE int weft_tx_access(struct weft_channel *channel, const struct weft_request *request,
			       bool chains)
{
	const struct weft_sge *buffer = request->sges;
	struct weft_qp *qp = weft_qp_of(channel);
	bool writes = request->opcode == WEFT_WRITE;
	struct weft_slot *slot;

	if (chains) {
		struct weft_entry *entry = qp->chain->next;

		weft_entry_inline(entry, IBV_WR_RDMA_WRITE, buffer->len);
		weft_sendq_aim(&entry->wr, request);
		weft_copy_short(entry->data, buffer->addr, buffer->len);
		return weft_chain_add(qp, entry, request->done, request->context, request->flags);
	}
	weft_sendq_aim(&qp->wr, request);
	slot = weft_sendq_fill(qp, qp->wr.opcode, writes ? IBV_SEND_INLINE : 0, request->done,
			       request->context,
			       writes ? request->flags : request->flags & ~WEFT_SILENT);
	if (writes) {
		qp->sge.addr = (uintptr_t)buffer->addr;
		qp->sge.length = (uint32_t)buffer->len;
	} else {
		slot->held = weft_verbs_take_cell(qp, &qp->sge, buffer->addr);
		qp->staged++;
	}
	return weft_verbs_ring(qp);
}

#endif
