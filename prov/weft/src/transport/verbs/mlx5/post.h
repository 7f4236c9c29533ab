/*
 * Posts on a queue pair whose send ring is ours, with the slots and signals of sendq.h. A chain is
 * built in the ring itself, and only its doorbell waits. All under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_MLX5_POST_H
#define WEFT_TRANSPORT_VERBS_MLX5_POST_H

#include "transport/verbs/chain.h"

/* Takes over the send ring of a pair that has just been made. */
int weft_mlx5_take_sendq(struct weft_qp *qp);

/*
 * Whether a request may be posted now. `ordered` is as for weft_sendq_clear. `chains` is a
 * constant here and below: false if no chain waits and the flags lack FI_MORE.
 */
WEFT_INLINE bool weft_mlx5_clear(const struct weft_qp *qp, bool ordered, bool chains)
{
	if (!chains)
		return weft_sendq_clear(qp, ordered);
	return weft_channel_clear(&qp->channel) && !(ordered && qp->after_atomic) &&
	       (!qp->channel.loop->chain || weft_chain_is_ours(qp));
}

WEFT_INLINE bool weft_mlx5_goes_alone(const struct weft_qp *qp, uint64_t flags, bool chains)
{
	return !chains || !((uintptr_t)qp->channel.loop->chain | (flags & FI_MORE));
}

/* Claims the slot for the ring's next entry, and returns the mode bits that it needs. */
WEFT_INLINE __be32 weft_mlx5_take_slot(struct weft_qp *qp, weft_done *done, void *context,
				       uint64_t flags, bool alone)
{
	struct weft_slot *slot =
		weft_channel_take(&qp->channel, done, context, alone ? flags : flags & ~FI_MORE);

	slot->index = qp->sq.index;
	return !alone || flags & WEFT_SILENT ? slot->signal : WEFT_MLX5_SIGNALLED;
}

/* Adds a built entry to the pair's chain, which it starts or posts as need be. */
WEFT_INLINE void weft_mlx5_chain(struct weft_qp *qp, struct weft_mlx5_control *entry,
				 bool takes_a_receive, uint64_t flags)
{
	struct weft_mlx5_chain *chain = &qp->ring_chain;
	struct weft_loop *loop = qp->channel.loop;

	if (!loop->chain)
		weft_loop_start_chain(loop, &qp->post_chain);
	/* One completion stands for all before it, unless it would wait on the peer's program. */
	if (takes_a_receive && qp->may_stall && chain->awaited) {
		chain->last->mode |= WEFT_MLX5_SIGNALLED;
		chain->awaited = false;
	}
	if (!(flags & WEFT_SILENT))
		chain->awaited = true;
	chain->last = entry;
	if (++chain->count == WEFT_CHAIN_REQUESTS || !(flags & FI_MORE))
		weft_loop_flush(loop);
}

/* Posts a request, or chains it, with these mode bits and those that its slot needs. */
WEFT_INLINE void weft_mlx5_post(struct weft_qp *qp, const struct ibv_send_wr *wr, __be32 mode,
				weft_done *done, void *context, uint64_t flags, bool chains)
{
	struct weft_mlx5_control *entry = weft_mlx5_sq_entry(&qp->sq);
	bool alone = weft_mlx5_goes_alone(qp, flags, chains);
	bool takes_a_receive = weft_opcode_takes_a_receive(wr->opcode);
	size_t size = weft_mlx5_sq_build(
		&qp->sq, wr, mode | weft_mlx5_take_slot(qp, done, context, flags, alone));

	if (alone)
		weft_mlx5_sq_ring(&qp->sq, entry, size);
	else
		weft_mlx5_chain(qp, entry, takes_a_receive, flags);
}

/* The same for a send whose `len` bytes are at weft_mlx5_sq_send_data already. */
WEFT_INLINE void weft_mlx5_post_in_place(struct weft_qp *qp, size_t len, weft_done *done,
					 void *context, uint64_t flags, bool chains)
{
	struct weft_mlx5_control *entry = weft_mlx5_sq_entry(&qp->sq);
	bool alone = weft_mlx5_goes_alone(qp, flags, chains);
	size_t size = weft_mlx5_sq_build_send(&qp->sq, len,
					      weft_mlx5_take_slot(qp, done, context, flags, alone));

	if (alone)
		weft_mlx5_sq_ring(&qp->sq, entry, size);
	else
		weft_mlx5_chain(qp, entry, true, flags);
}

#endif
