/* The general path of posting on a queue pair whose send ring is ours. */
#include "transport/verbs/mlx5/post.h"

/* The builder shrinks to a few stores when it is given a copy whose shape is constant. */
WEFT_INLINE int post_simple(struct weft_qp *qp, const struct ibv_send_wr *wr,
			    enum ibv_wr_opcode opcode, unsigned send_flags, weft_done *done,
			    void *context, uint64_t flags)
{
	struct ibv_sge sge = *wr->sg_list;
	struct ibv_send_wr copy = {
		.sg_list = &sge, .num_sge = 1, .opcode = opcode, .send_flags = send_flags
	};

	if (opcode != IBV_WR_SEND)
		copy.wr.rdma = wr->wr.rdma;
	weft_mlx5_post(qp, &copy, 0, done, context, flags, false);
	return 0;
}

/* Apart, because it alone calls a function, and so has registers to save. */
WEFT_NOINLINE static int post_inline_send(struct weft_qp *qp, const struct ibv_send_wr *wr,
					  weft_done *done, void *context, uint64_t flags)
{
	return post_simple(qp, wr, IBV_WR_SEND, IBV_SEND_INLINE, done, context, flags);
}

/* The owner's hold is for others: here it is the owner who posts. */
WEFT_INLINE bool has_room(const struct weft_channel *channel)
{
	return weft_channel_clear(channel) ||
	       (weft_channel_up(channel) && weft_channel_room(channel));
}

/* Takes the commonest requests, which have one buffer and go at once, and passes on the rest. */
static int post(struct weft_qp *qp, struct ibv_send_wr *wr, struct weft_stage *stage,
		weft_done *done, void *context, uint64_t flags)
{
	struct weft_channel *channel = &qp->channel;
	unsigned send_flags = wr->send_flags & (IBV_SEND_INLINE | IBV_SEND_SOLICITED);
	enum ibv_wr_opcode opcode = wr->opcode;

	weft_assert(weft_lock_is_held(channel->loop->lock));
	weft_assert(weft_sendq_fits(qp, wr));
	if (unlikely(((uintptr_t)channel->loop->chain | qp->after_atomic |
		      (flags & (FI_MORE | FI_FENCE))) ||
		     wr->num_sge != 1 || !wr->sg_list->length || !has_room(channel)))
		return weft_sendq_post_direct(qp, wr, stage, done, context, flags);
	if (opcode == IBV_WR_SEND && send_flags == IBV_SEND_INLINE && !stage)
		return post_inline_send(qp, wr, done, context, flags);
	if (send_flags ||
	    (opcode != IBV_WR_SEND && opcode != IBV_WR_RDMA_WRITE && opcode != IBV_WR_RDMA_READ))
		return weft_sendq_post_direct(qp, wr, stage, done, context, flags);
	flags = weft_sendq_hold_stage(qp, stage, flags);
	if (opcode == IBV_WR_SEND)
		return post_simple(qp, wr, IBV_WR_SEND, 0, done, context, flags);
	if (opcode == IBV_WR_RDMA_READ)
		return post_simple(qp, wr, IBV_WR_RDMA_READ, 0, done, context, flags);
	return post_simple(qp, wr, IBV_WR_RDMA_WRITE, 0, done, context, flags);
}

static void ring_for_chain(struct weft_work *work)
{
	struct weft_qp *qp = weft_container(work, struct weft_qp, post_chain);
	struct weft_mlx5_chain *chain = &qp->ring_chain;

	if (chain->awaited)
		chain->last->mode |= WEFT_MLX5_SIGNALLED;
	weft_mlx5_sq_ring(&qp->sq, chain->last, 0);
	weft_sendq_count_chain(qp, chain->count);
	*chain = (struct weft_mlx5_chain){ 0 };
}

int weft_mlx5_take_sendq(struct weft_qp *qp)
{
	int err = weft_mlx5_sq_open(&qp->sq, qp->qp, &qp->engine->doorbell);

	if (err)
		return err;
	for (size_t i = 0; i <= qp->channel.depth; i++)
		qp->channel.slots[i].signal = weft_mlx5_mode_of(qp->channel.slots[i].signal);
	qp->post = post;
	weft_work_init(&qp->post_chain, ring_for_chain);
	return 0;
}
