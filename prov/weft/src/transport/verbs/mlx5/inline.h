/*
 * The posts of transport/dynamic.h for queue pairs whose rings are ours, as far as they need no
 * bounce buffer. A packet is built in the ring itself.
 */
#ifndef WEFT_TRANSPORT_VERBS_MLX5_INLINE_H
#define WEFT_TRANSPORT_VERBS_MLX5_INLINE_H

#include "transport/verbs/mlx5/post.h"
#include "transport/verbs/request.h"

#define WEFT_TX_PATH WEFT_PATH_DEVICE
#define WEFT_TX_BOUND (WEFT_TX_SPACE + 1)
#define WEFT_TX_SHORT SIZE_MAX
#define WEFT_TX_COPY weft_copy_short

/* A packet that would pass the ring's end is left to the general path. */
WEFT_INLINE bool weft_tx_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t size,
				 bool chains)
{
	struct weft_qp *qp = weft_qp_of(channel);

	tx->size = size;
	tx->start = weft_mlx5_sq_send_data(&qp->sq);
	return weft_mlx5_clear(qp, true, chains) && tx->start + size <= qp->sq.end;
}

WEFT_INLINE int weft_tx_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done,
			       void *context, uint64_t flags, bool chains)
{
	weft_mlx5_post_in_place(weft_qp_of(channel), tx->size, done, context, flags, chains);
	return 0;
}

WEFT_INLINE bool weft_tx_ready(struct weft_channel *channel, enum weft_opcode opcode, bool chains)
{
	struct weft_qp *qp = weft_qp_of(channel);

	if (opcode != WEFT_WRITE)
		return !chains && weft_sendq_clear(qp, false) && qp->staging->free_cells;
	return weft_mlx5_clear(qp, false, chains);
}

WEFT_INLINE int weft_tx_access(struct weft_channel *channel, const struct weft_request *request,
			       bool chains)
{
	const struct weft_sge *buffer = request->sges;
	struct ibv_sge sge = { (uintptr_t)buffer->addr, (uint32_t)buffer->len, 0 };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1 };
	struct weft_qp *qp = weft_qp_of(channel);
	uint64_t flags = request->flags;

	weft_sendq_aim(&wr, request);
	if (request->opcode == WEFT_WRITE)
		wr.send_flags = IBV_SEND_INLINE;
	else
		flags = weft_sendq_hold_stage(qp, weft_verbs_take_cell(qp, &sge, buffer->addr),
					      flags);
	if (weft_opcode_is_atomic(wr.opcode))
		qp->after_atomic = 1;
	weft_mlx5_post(qp, &wr, 0, request->done, request->context, flags, chains);
	return 0;
}

#endif
