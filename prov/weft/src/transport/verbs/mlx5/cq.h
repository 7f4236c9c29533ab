/*
 * A completion ring: finds the entries that the card has handed over, reads them, and gives them
 * back. libmlx5 no longer knows how far it has been read, so it can't arm, resize or clean it.
 */
#ifndef WEFT_TRANSPORT_VERBS_MLX5_CQ_H
#define WEFT_TRANSPORT_VERBS_MLX5_CQ_H

#include "transport/verbs/mlx5/rq.h"

struct weft_mlx5_cq {
	const struct mlx5_cqe64 *next; /* the entry to read; NULL unless it is open */
	uint8_t owner; /* the bit that entries have on this lap */
	uint32_t index; /* how many have been read */
	const struct mlx5_cqe64 *start, *end;
	volatile __be32 *record;
	volatile __be64 *doorbell;
	uint32_t number;
	uint32_t events; /* the caller counts those that it takes from the channel */
};

/* Takes over a CQ that no queue pair has used yet. It needs no closing. */
int weft_mlx5_cq_open(struct weft_mlx5_cq *cq, struct ibv_cq *from);

/* As ibv_req_notify_cq. */
void weft_mlx5_cq_arm(struct weft_mlx5_cq *cq, bool solicited_only);

/* Sets the status and vendor_err of an entry for a failure. */
void weft_mlx5_read_failure(const struct mlx5_cqe64 *cqe, struct ibv_wc *wc);

/* For weft_mlx5_read_receive. Returns false if the buffers are too short. */
bool weft_mlx5_scatter(const struct ibv_recv_wr *wr, const void *from, size_t len);

/* An entry's last byte, which the card writes last. Call weft_mlx5_acquire before reading on. */
WEFT_INLINE uint8_t weft_mlx5_cqe_state(const struct mlx5_cqe64 *cqe)
{
	return *(const volatile uint8_t *)&cqe->op_own;
}

WEFT_INLINE bool weft_mlx5_cq_ready(const struct weft_mlx5_cq *cq)
{
	if ((weft_mlx5_cqe_state(cq->next) ^ cq->owner) & MLX5_CQE_OWNER_MASK)
		return false;
	weft_mlx5_acquire();
	return true;
}

/* What weft_mlx5_cqe_is takes, for entries with this opcode on the present lap. */
WEFT_INLINE uint8_t weft_mlx5_cq_kind(const struct weft_mlx5_cq *cq, unsigned opcode)
{
	return (uint8_t)(opcode << 4 | cq->owner);
}

/* Whether an entry, before the ring's end, has been handed over and is of this kind. */
WEFT_INLINE bool weft_mlx5_cqe_is(const struct mlx5_cqe64 *cqe, uint8_t kind)
{
	if ((weft_mlx5_cqe_state(cqe) & (0xf0 | MLX5_CQE_OWNER_MASK)) != kind)
		return false;
	weft_mlx5_acquire();
	return true;
}

WEFT_INLINE unsigned weft_mlx5_cqe_opcode(const struct mlx5_cqe64 *cqe)
{
	return cqe->op_own >> 4;
}

/* The queue pair, in the card's byte order: good for comparing. */
WEFT_INLINE __be32 weft_mlx5_cqe_pair(const struct mlx5_cqe64 *cqe)
{
	return cqe->sop_drop_qpn & htobe32(0xffffff);
}

/* Whether a message of up to 32 bytes lies at the start of the entry, and not in its buffer. */
WEFT_INLINE bool weft_mlx5_cqe_holds_data(const struct mlx5_cqe64 *cqe)
{
	return cqe->op_own & MLX5_INLINE_SCATTER_32;
}

/*
 * Gives back the next `count` entries, which don't pass the ring's end. A CQ has room only for what
 * is posted, so do this before posting anything in the place of what they ended.
 */
WEFT_INLINE void weft_mlx5_cq_consume(struct weft_mlx5_cq *cq, size_t count)
{
	uint32_t index = cq->index += (uint32_t)count;

	cq->next += count;
	if (unlikely(cq->next == cq->end)) {
		cq->next = cq->start;
		cq->owner ^= MLX5_CQE_OWNER_MASK;
	}
	weft_mlx5_publish();
	cq->record[0] = htobe32(index & 0xffffff);
}

/* Ends a receive that the card has filled, and sets the fields of `wc` that an RC pair needs. */
WEFT_INLINE void weft_mlx5_read_receive(const struct mlx5_cqe64 *cqe, struct weft_mlx5_rq *rq,
					struct ibv_wc *wc)
{
	const struct ibv_recv_wr *wr = weft_mlx5_rq_end(rq, cqe->wqe_counter);
	unsigned opcode = weft_mlx5_cqe_opcode(cqe);
	uint32_t len = be32toh(cqe->byte_cnt);

	wc->wr_id = wr->wr_id;
	wc->status = IBV_WC_SUCCESS;
	wc->opcode = opcode == MLX5_CQE_RESP_WR_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
	wc->vendor_err = 0;
	wc->byte_len = len;
	wc->imm_data = cqe->imm_inval_pkey;
	wc->qp_num = be32toh(weft_mlx5_cqe_pair(cqe));
	wc->wc_flags = opcode == MLX5_CQE_RESP_WR_IMM || opcode == MLX5_CQE_RESP_SEND_IMM ?
			       IBV_WC_WITH_IMM :
			       0;
	if (!weft_mlx5_cqe_holds_data(cqe))
		return;
	if (likely(wr->num_sge && len <= wr->sg_list->length))
		weft_copy_short((void *)(uintptr_t)wr->sg_list->addr, cqe, len);
	else if (!weft_mlx5_scatter(wr, cqe, len))
		wc->status = IBV_WC_LOC_LEN_ERR;
}

#endif
