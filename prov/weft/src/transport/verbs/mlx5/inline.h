/*
 * The posts of transport/dynamic.h for queue pairs whose rings are ours. A packet that goes inline
 * is built in the ring itself.
 */
#ifndef WEFT_TRANSPORT_VERBS_MLX5_INLINE_H
#define WEFT_TRANSPORT_VERBS_MLX5_INLINE_H

#include "transport/verbs/mlx5/post.h"
#include "transport/verbs/request.h"

#define WEFT_TX_PATH WEFT_PATH_DEVICE
#define WEFT_TX_COPY weft_copy_short

/* A packet that would pass the ring's end is left to the general path. */
WEFT_INLINE bool weft_tx_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t size,
				 unsigned way)
{
	struct weft_qp *qp = weft_qp_of(channel);

	tx->size = size;
	if (unlikely(!weft_mlx5_clear(qp, true, way & WEFT_TX_CHAINS)))
		return false;
	if (!weft_verbs_fits_inline(qp, size, way))
		return weft_verbs_stage_packet(qp, tx);
	tx->held = NULL;
	tx->start = weft_mlx5_sq_send_data(&qp->sq);
	return tx->start + size <= qp->sq.end;
}

WEFT_INLINE int weft_tx_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done,
			       void *context, uint64_t flags, unsigned way)
{
	struct weft_stage *stage = way & WEFT_TX_LONG ? tx->held : NULL;
	struct weft_qp *qp = weft_qp_of(channel);

	if (stage) {
		struct ibv_sge sge = { (uintptr_t)tx->start, (uint32_t)tx->size, stage->lkey };
		struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .sg_list = &sge, .num_sge = 1 };

		weft_mlx5_post(qp, &wr, 0, done, context, weft_sendq_hold_stage(qp, stage, flags),
			       way & WEFT_TX_CHAINS);
	} else {
		weft_mlx5_post_in_place(qp, tx->size, done, context, flags, way & WEFT_TX_CHAINS);
	}
	return 0;
}

WEFT_INLINE bool weft_tx_ready(struct weft_channel *channel, const struct weft_access *access,
			       unsigned way)
{
	struct weft_qp *qp = weft_qp_of(channel);

	return weft_mlx5_clear(qp, access->request.opcode == WEFT_WRITE, way & WEFT_TX_CHAINS) &&
	       weft_verbs_may_place(qp, access, way);
}

WEFT_INLINE int weft_tx_access(struct weft_channel *channel, const struct weft_access *access,
			       unsigned way)
{
	const struct weft_sge *buffer = &access->buffer;
	struct ibv_sge sge = { (uintptr_t)buffer->addr, (uint32_t)buffer->len, 0 };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1 };
	struct weft_qp *qp = weft_qp_of(channel);
	uint64_t flags = access->request.flags;

	wr.opcode = weft_sendq_aim(&wr, &access->request);
	if (weft_verbs_goes_inline(qp, access, way))
		wr.send_flags = IBV_SEND_INLINE;
	else
		flags = weft_verbs_place(qp, access, &sge);
	if (weft_opcode_is_atomic(wr.opcode))
		qp->after_atomic = 1;
	weft_mlx5_post(qp, &wr, 0, access->request.done, access->request.context, flags,
		       way & WEFT_TX_CHAINS);
	return 0;
}

#endif
