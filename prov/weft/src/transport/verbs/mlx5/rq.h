/*
 * A receive ring: a pair's own, which the card takes in order, or a shared one, which is a linked
 * list. It keeps no account of room, so the caller must post no more than the queue was made for.
 */
#ifndef WEFT_TRANSPORT_VERBS_MLX5_RQ_H
#define WEFT_TRANSPORT_VERBS_MLX5_RQ_H

#include "transport/verbs/mlx5/sq.h"

struct weft_mlx5_rq {
	uint8_t *start; /* NULL unless it is open */
	const struct ibv_recv_wr **posted; /* by entry */
	volatile __be32 *record;
	size_t stride, mask;
	size_t segments; /* the most buffers in an entry */
	size_t head; /* the entry to fill next */
	size_t tail; /* shared: the last free entry. Else the oldest that is posted */
	uint16_t count; /* of entries ever posted */
	bool shared;
};

/* These take over a new queue. Closing a zeroed one is harmless. */
int weft_mlx5_rq_open(struct weft_mlx5_rq *rq, struct ibv_qp *qp);
int weft_mlx5_rq_open_shared(struct weft_mlx5_rq *rq, struct ibv_srq *srq);
void weft_mlx5_rq_close(struct weft_mlx5_rq *rq);

/* Posts a list of requests. Each must stay as it is, but for `next`, until it has ended. */
void weft_mlx5_rq_post(struct weft_mlx5_rq *rq, const struct ibv_recv_wr *wr);

WEFT_INLINE void *weft_mlx5_rq_entry(const struct weft_mlx5_rq *rq, size_t index)
{
	return rq->start + index * rq->stride;
}

/* Hands the card the entries that have been filled. */
WEFT_INLINE void weft_mlx5_rq_publish(struct weft_mlx5_rq *rq)
{
	uint32_t count = rq->count;

	weft_mlx5_publish();
	*rq->record = htobe32(count);
}

/* Fills an entry for `wr`, whose buffers number `count`. */
WEFT_INLINE void weft_mlx5_rq_fill(struct weft_mlx5_rq *rq, const struct ibv_recv_wr *wr, int count)
{
	struct mlx5_wqe_data_seg *at = weft_mlx5_rq_entry(rq, rq->head);
	size_t used = 0;

	rq->posted[rq->head] = wr;
	rq->count++;
	if (rq->shared)
		rq->head = be16toh(((struct mlx5_wqe_srq_next_seg *)at++)->next_wqe_index);
	else
		rq->head = (rq->head + 1) & rq->mask;
	for (int i = 0; i < count; i++)
		if (likely(wr->sg_list[i].length))
			weft_mlx5_put_pointer(&at[used++], &wr->sg_list[i]);
	if (used < rq->segments)
		at[used] = (struct mlx5_wqe_data_seg){ .lkey = htobe32(MLX5_INVALID_LKEY) };
}

/* Frees the entry that a completion names, and returns its request. It reads no entry. */
WEFT_INLINE const struct ibv_recv_wr *weft_mlx5_rq_end(struct weft_mlx5_rq *rq, __be16 named)
{
	size_t index = rq->tail;

	if (!rq->shared) {
		rq->tail = (index + 1) & rq->mask;
		return rq->posted[index];
	}
	((struct mlx5_wqe_srq_next_seg *)weft_mlx5_rq_entry(rq, index))->next_wqe_index = named;
	rq->tail = be16toh(named) & rq->mask;
	return rq->posted[rq->tail];
}

/*
 * For a shared queue of entries with one buffer: ends an entry and fills another with the same
 * request. Returns the buffer, which is the caller's until weft_mlx5_rq_recycled.
 */
WEFT_INLINE const uint8_t *weft_mlx5_rq_recycle(struct weft_mlx5_rq *rq, __be16 named)
{
	struct mlx5_mprq_wqe *entries = (void *)rq->start;
	size_t ended = be16toh(named) & rq->mask, fresh = rq->head;

	entries[rq->tail].nseg.next_wqe_index = named;
	rq->tail = ended;
	rq->head = be16toh(entries[fresh].nseg.next_wqe_index);
	rq->posted[fresh] = rq->posted[ended];
	entries[fresh].dseg = entries[ended].dseg;
	return (const uint8_t *)(uintptr_t)be64toh(entries[ended].dseg.addr);
}

WEFT_INLINE void weft_mlx5_rq_recycled(struct weft_mlx5_rq *rq, size_t count)
{
	rq->count += (uint16_t)count;
	weft_mlx5_rq_publish(rq);
}

#endif
