/* A queue pair's send side: chains requests, decides which to signal, reclaims slots. */
#ifndef WEFT_TRANSPORT_VERBS_SENDQ_H
#define WEFT_TRANSPORT_VERBS_SENDQ_H

#include "transport/verbs/qp.h"

/*
 * Queues a copy of one request, whose opcode, SGEs, addresses and send flags the caller has set. It
 * is a post as transport/transport.h describes them. A send or a write never passes an earlier
 * atomic. `stage`, which may be NULL, goes back to the pair's staging when it ends or is refused.
 */
static inline int weft_sendq_post_staged(struct weft_qp *qp, struct ibv_send_wr *wr,
					 struct weft_stage *stage, weft_done *done, void *context,
					 uint64_t flags)
{
	return qp->post(qp, wr, stage, done, context, flags);
}

static inline int weft_sendq_post(struct weft_qp *qp, struct ibv_send_wr *wr, weft_done *done,
				  void *context, uint64_t flags)
{
	return weft_sendq_post_staged(qp, wr, NULL, done, context, flags);
}

/*
 * Posts an empty write, unless the queue is full or down, or another completion is still to come.
 * Its completion reclaims every slot before it, and shows that the peer's device is alive.
 */
void weft_sendq_keepalive(struct weft_channel *channel);

/* The same, whatever is still to come. */
void weft_sendq_prod(struct weft_qp *qp);

/* Whether a completion is still to be polled. */
bool weft_sendq_awaits(const struct weft_qp *qp);

/* Whether every request has ended. If not, sees to it that a completion will say when they have. */
bool weft_sendq_quiesce(struct weft_qp *qp);

void weft_sendq_count(const struct weft_channel *channel, struct weft_post_counts *sum);

/*
 * The portable fast path, for one request with one SGE: if weft_sendq_clear, call weft_sendq_fill,
 * set the pair's own `sge` and the addresses in its `wr`, then call weft_sendq_ring. An `ordered`
 * request must not pass an earlier atomic. A chain that waits for any queue is the general path's
 * to post.
 */
WEFT_INLINE bool weft_sendq_clear(const struct weft_qp *qp, bool ordered)
{
	return weft_channel_clear(&qp->channel) &&
	       !((uintptr_t)qp->channel.loop->chain | (ordered ? qp->after_atomic : 0));
}

WEFT_INLINE bool weft_opcode_is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

WEFT_INLINE bool weft_opcode_sends_data(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_SEND_WITH_INV || opcode == IBV_WR_RDMA_WRITE ||
	       opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

WEFT_INLINE struct weft_slot *weft_sendq_fill(struct weft_qp *qp, enum ibv_wr_opcode opcode,
					      unsigned send_flags, weft_done *done, void *context,
					      uint64_t flags)
{
	struct weft_slot *slot = weft_channel_take(&qp->channel, done, context, flags);

	if (weft_opcode_is_atomic(opcode))
		qp->after_atomic = 1;
	qp->wr.wr_id = (uintptr_t)slot;
	qp->wr.opcode = opcode;
	qp->wr.send_flags = send_flags | (flags & WEFT_SILENT ? slot->signal : IBV_SEND_SIGNALED);
	return slot;
}

/* Returns the driver's result, which unless it is 0 must go to weft_sendq_refused. */
WEFT_INLINE int weft_sendq_ring(struct weft_qp *qp)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(qp->qp, &qp->wr, &bad);
}

/* Returns an error, with the slot free again; or 0 if the request will end in one. */
WEFT_COLD int weft_sendq_refused(struct weft_qp *qp, int result);

/*
 * Fills in the addresses of an access, and returns its opcode. A device reads an aligned 64-bit
 * integer whole, and its atomics would need write access.
 */
WEFT_INLINE enum ibv_wr_opcode weft_sendq_aim(struct ibv_send_wr *wr,
					      const struct weft_request *request)
{
	bool swaps = request->opcode == WEFT_COMPARE_SWAP;

	if (!swaps && request->opcode != WEFT_FETCH_ADD) {
		wr->wr.rdma.remote_addr = request->remote;
		wr->wr.rdma.rkey = (uint32_t)request->key;
		return request->opcode == WEFT_WRITE ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
	}
	wr->wr.atomic.remote_addr = request->remote;
	wr->wr.atomic.rkey = (uint32_t)request->key;
	wr->wr.atomic.compare_add = swaps ? request->compare : request->operand;
	if (swaps)
		wr->wr.atomic.swap = request->operand;
	return swaps ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* The rest is for this folder alone. The device's queue holds one more, for stopping. */
void weft_sendq_init(struct weft_qp *qp);

/* Any post, for a pair on a direct engine. */
weft_post weft_sendq_post_direct;

/* For asserts. A driver refuses any other request, but in our ring it would overwrite others. */
static inline bool weft_sendq_fits(const struct weft_qp *qp, const struct ibv_send_wr *wr)
{
	size_t len = 0;

	for (int i = 0; wr->send_flags & IBV_SEND_INLINE && i < wr->num_sge; i++)
		len += wr->sg_list[i].length;
	return (size_t)wr->num_sge <= qp->channel.caps.sges && len <= qp->channel.caps.inline_size;
}

/* Gives the next slot a stage, which may be NULL, and returns the flags for its request. */
WEFT_INLINE uint64_t weft_sendq_hold_stage(struct weft_qp *qp, struct weft_stage *stage,
					   uint64_t flags)
{
	if (!stage)
		return flags;
	qp->channel.head->held = stage;
	qp->staged++;
	/* Others may be waiting for it. */
	return flags & ~WEFT_SILENT;
}

/* The device has been given a chain of `count` requests. */
static inline void weft_sendq_count_chain(struct weft_qp *qp, size_t count)
{
	qp->chains_end = qp->channel.posted;
	qp->posts_saved += count ? count - 1 : 0;
	qp->longest_chain = weft_max(qp->longest_chain, count);
}

/*
 * `slot` has ended, and so have the unsignalled ones before it. Frees those if nobody waits for
 * any. Returns how many are left before it.
 */
size_t weft_sendq_catch_up(struct weft_qp *qp, struct weft_slot *slot);

/* Gives back the stages of the `count` oldest requests, which succeeded, and hands over results. */
void weft_sendq_unstage(struct weft_qp *qp, size_t count);

WEFT_INLINE void weft_sendq_complete(struct weft_qp *qp, size_t count)
{
	if (qp->staged)
		weft_sendq_unstage(qp, count);
	qp->channel.report(&qp->channel, count);
}

/* Ends `slot` in an error, and the unsignalled ones before it as successes. */
void weft_sendq_end(struct weft_qp *qp, struct weft_slot *slot, struct weft_status status, int err);

/* Posts a keepalive on a queue pair in error, so that its flush tells which requests had ended. */
bool weft_sendq_post_last(struct weft_qp *qp);

/* Ends, with errors, every request that a destroyed queue pair still had. */
void weft_sendq_abandon(struct weft_qp *qp);

#endif
