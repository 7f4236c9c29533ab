/*
 * Reads an engine's completion rings, a run of like entries at a time. Each `take` function gets
 * the ring with an entry ready, takes at least that one, stops before `end`, and says how many.
 */
#include "transport/verbs/mlx5/poll.h"
#include "base/log.h"
#include "transport/verbs/sendq.h"

WEFT_INLINE struct weft_qp *pair_of(const struct weft_engine *engine, const struct mlx5_cqe64 *cqe)
{
	return weft_qp_find(engine, be32toh(weft_mlx5_cqe_pair(cqe)));
}

/* The slot of the request that an entry ends, or NULL if none is in flight with that index. */
WEFT_INLINE struct weft_slot *slot_of(const struct weft_qp *qp, const struct mlx5_cqe64 *cqe)
{
	uint16_t index = be16toh(cqe->wqe_counter);

	for (struct weft_slot *slot = qp->channel.tail; slot != qp->channel.head; slot = slot->next)
		if (slot->index == index)
			return slot;
	return NULL;
}

WEFT_COLD static size_t take_stray(struct weft_engine *engine, struct weft_mlx5_cq *cq,
				   struct weft_qp *qp)
{
	weft_warn("%s gave a completion of kind %u for queue pair %u that matches no request; "
		  "set FI_WEFT_MLX5=no",
		  weft_nic_name(engine->nic), weft_mlx5_cqe_opcode(cq->next),
		  be32toh(weft_mlx5_cqe_pair(cq->next)));
	weft_mlx5_cq_consume(cq, 1);
	if (qp)
		weft_channel_fail(&qp->channel, -FI_EIO);
	return 1;
}

WEFT_COLD static size_t take_failure(struct weft_mlx5_cq *cq, struct weft_qp *qp)
{
	const struct mlx5_cqe64 *cqe = cq->next;
	struct ibv_wc wc = { .qp_num = be32toh(weft_mlx5_cqe_pair(cqe)) };

	if (weft_mlx5_cqe_opcode(cqe) == MLX5_CQE_REQ_ERR)
		wc.wr_id = (uintptr_t)slot_of(qp, cqe);
	else if (weft_mlx5_cqe_opcode(cqe) == MLX5_CQE_RESP_ERR)
		wc.wr_id = weft_mlx5_rq_end(&qp->recvq->rq, cqe->wqe_counter)->wr_id;
	if (!wc.wr_id)
		return take_stray(qp->engine, cq, qp);
	weft_mlx5_read_failure(cqe, &wc);
	weft_mlx5_cq_consume(cq, 1);
	weft_engine_dispatch(qp->engine, &wc, 1);
	return 1;
}

WEFT_INLINE size_t take_sends(struct weft_mlx5_cq *cq, struct weft_qp *qp,
			      const struct mlx5_cqe64 *end)
{
	const struct mlx5_cqe64 *cqe = cq->next;
	const struct weft_slot *head = qp->channel.head;
	uint8_t kind = weft_mlx5_cq_kind(cq, MLX5_CQE_REQ);
	struct weft_slot *slot = slot_of(qp, cqe);
	__be32 pair = weft_mlx5_cqe_pair(cqe);
	size_t before, count;

	if (unlikely(!slot))
		return take_stray(qp->engine, cq, qp);
	before = likely(slot == qp->channel.tail) ? 0 : weft_sendq_catch_up(qp, slot);
	do
		slot = slot->next;
	while (++cqe != end && slot != head && weft_mlx5_cqe_is(cqe, kind) &&
	       weft_mlx5_cqe_pair(cqe) == pair && be16toh(cqe->wqe_counter) == slot->index);
	count = (size_t)(cqe - cq->next);
	weft_mlx5_cq_consume(cq, count);
	weft_sendq_complete(qp, before + count);
	return count;
}

/* Hands receives to their queue as verbs would have shown them. */
WEFT_NOINLINE static size_t take_receives(struct weft_mlx5_cq *cq, struct weft_qp *qp,
					  const struct mlx5_cqe64 *end)
{
	const struct mlx5_cqe64 *cqe = cq->next;
	uint8_t kind = weft_mlx5_cq_kind(cq, weft_mlx5_cqe_opcode(cqe));
	struct ibv_wc batch[WEFT_POLL_BATCH], *wc = batch;
	struct weft_mlx5_rq *rq = &qp->recvq->rq;
	__be32 pair = weft_mlx5_cqe_pair(cqe);
	size_t count;

	do
		weft_mlx5_read_receive(cqe, rq, wc++);
	while (++cqe != end && weft_mlx5_cqe_is(cqe, kind) && weft_mlx5_cqe_pair(cqe) == pair);
	count = (size_t)(cqe - cq->next);
	weft_mlx5_cq_consume(cq, count);
	weft_engine_dispatch(qp->engine, batch, (int)count);
	return count;
}

/* The channel of an entry's pair, or NULL unless that pair takes its packets from these buffers. */
WEFT_INLINE struct weft_channel *sender_of(struct weft_packets *packets,
					   const struct mlx5_cqe64 *cqe)
{
	uint8_t low = ((const uint8_t *)&cqe->sop_drop_qpn)[3];
	struct weft_recent_pairs *recent = &packets->recent;
	struct weft_qp *qp;

	if (likely(recent->pairs[low] == cqe->sop_drop_qpn)) {
		if (!recent->channels[low])
			__builtin_unreachable();
		return recent->channels[low];
	}
	qp = pair_of(packets->recvq.engine, cqe);
	if (!qp || qp->recvq != &packets->recvq)
		return NULL;
	recent->pairs[low] = cqe->sop_drop_qpn;
	return recent->channels[low] = &qp->channel;
}

/*
 * A short packet is delivered from the completion entry itself. So the entries go back only after
 * the delivery, and the buffers after the entries.
 */
WEFT_INLINE size_t take_packets(struct weft_mlx5_cq *cq, struct weft_qp *qp,
				const struct mlx5_cqe64 *end)
{
	struct weft_packets *packets = qp->packets;
	struct weft_recvq *queue = &packets->recvq;
	struct weft_arrival arrivals[WEFT_POLL_BATCH], *next = arrivals;
	uint8_t kind = weft_mlx5_cq_kind(cq, MLX5_CQE_RESP_SEND);
	const struct mlx5_cqe64 *cqe = cq->next;
	struct weft_channel *channel = &qp->channel;
	struct weft_mlx5_rq rq = queue->rq; /* in registers */
	size_t count;

	do {
		const uint8_t *buffer = weft_mlx5_rq_recycle(&rq, cqe->wqe_counter);

		*next++ = (struct weft_arrival){
			weft_mlx5_cqe_holds_data(cqe) ? (const uint8_t *)cqe : buffer,
			be32toh(cqe->byte_cnt),
			channel,
		};
	} while (++cqe != end && weft_mlx5_cqe_is(cqe, kind) &&
		 (channel = sender_of(packets, cqe)));
	queue->rq.head = rq.head;
	queue->rq.tail = rq.tail;
	count = (size_t)(cqe - cq->next);
	packets->deliver(arrivals, count);
	weft_mlx5_cq_consume(cq, count);
	weft_mlx5_rq_recycled(&queue->rq, count);
	packets->counts->refills++;
	packets->counts->low_water =
		weft_min(packets->counts->low_water, queue->depth - queue->chained - count);
	return count;
}

WEFT_NOINLINE static size_t take_revoking_packet(struct weft_mlx5_cq *cq, struct weft_qp *qp)
{
	weft_windows_note_revoked(&qp->engine->windows, be32toh(cq->next->imm_inval_pkey));
	return qp->packets ? take_packets(cq, qp, cq->next + 1) :
			     take_receives(cq, qp, cq->next + 1);
}

WEFT_INLINE size_t take_any(struct weft_engine *engine, struct weft_mlx5_cq *cq,
			    const struct mlx5_cqe64 *end)
{
	unsigned opcode = weft_mlx5_cqe_opcode(cq->next);
	struct weft_qp *qp = pair_of(engine, cq->next);

	if (unlikely(!qp))
		return take_stray(engine, cq, NULL);
	if (opcode == MLX5_CQE_RESP_SEND && qp->packets)
		return take_packets(cq, qp, end);
	if (opcode == MLX5_CQE_REQ)
		return take_sends(cq, qp, end);
	if (opcode == MLX5_CQE_RESP_SEND_INV && qp->staging)
		return take_revoking_packet(cq, qp);
	if (opcode <= MLX5_CQE_RESP_SEND_INV)
		return take_receives(cq, qp, end);
	return take_failure(cq, qp);
}

WEFT_NOINLINE static int take_batch(struct weft_engine *engine, struct weft_mlx5_cq *cq)
{
	size_t left = WEFT_POLL_BATCH;

	do {
		const struct mlx5_cqe64 *end = cq->next + left;

		left -= take_any(engine, cq, end < cq->end ? end : cq->end);
	} while (left && weft_mlx5_cq_ready(cq));
	return (int)(WEFT_POLL_BATCH - left);
}

WEFT_INLINE int poll_one(struct weft_engine *engine, struct weft_hwcq *hwcq)
{
	return weft_mlx5_cq_ready(&hwcq->ring) ? take_batch(engine, &hwcq->ring) : 0;
}

int weft_mlx5_poll(struct weft_poller *poller)
{
	struct weft_engine *engine = weft_engine_of(weft_rail_of(poller));

	return poll_one(engine, &engine->hwcq);
}

WEFT_NOINLINE static int poll_from(struct weft_engine *engine, struct weft_hwcq *hwcq)
{
	int count = 0;

	for (; hwcq; hwcq = hwcq->next)
		count += poll_one(engine, hwcq);
	return count;
}

/* Mostly no more than one has entries, and then this needs no stack frame. */
int weft_mlx5_poll_all(struct weft_poller *poller)
{
	struct weft_engine *engine = weft_engine_of(weft_rail_of(poller));
	struct weft_hwcq *first = &engine->hwcq;

	while (!weft_mlx5_cq_ready(&first->ring))
		if (!(first = first->next))
			return 0;
	for (struct weft_hwcq *later = first->next; later; later = later->next)
		if (weft_mlx5_cq_ready(&later->ring))
			return poll_from(engine, first);
	return take_batch(engine, &first->ring);
}
