/*
 * Requests that wait for one post. An engine has one chain, for one queue pair at a time.
 *
 * The fast path to post with or without FI_MORE: if weft_chain_entry gives an entry, build the
 * request in it, all but wr_id and next, then call weft_chain_add.
 */
#ifndef WEFT_TRANSPORT_VERBS_CHAIN_H
#define WEFT_TRANSPORT_VERBS_CHAIN_H

#include "base/buffers.h"
#include "base/settings.h"
#include "transport/verbs/sendq.h"

/* The most that one chain holds. A longer one goes down in several posts. */
enum { WEFT_CHAIN_REQUESTS = 64 };

struct weft_entry {
	struct ibv_send_wr wr;
	struct ibv_sge sge[WEFT_SEND_SGES];
	uint8_t data[WEFT_INLINE_SIZE_MAX]; /* since the caller may reuse its buffer at once */
};

struct weft_chain {
	struct weft_entry *next;
	bool awaited; /* somebody waits for a request that no signal covers yet */
	struct weft_entry entries[WEFT_CHAIN_REQUESTS];
};

struct weft_chain *weft_chain_alloc(void);
/* For weft_chain_add. */
int weft_chain_start(struct weft_qp *qp, weft_done *done, void *context, uint64_t flags);

static inline struct weft_entry *weft_entry_of(struct ibv_send_wr *wr)
{
	return weft_container(wr, struct weft_entry, wr);
}

static inline bool weft_chain_full(const struct weft_chain *chain)
{
	return chain->next == &chain->entries[WEFT_CHAIN_REQUESTS];
}

static inline bool weft_chain_is_ours(const struct weft_qp *qp)
{
	return qp->channel.loop->chain == &qp->post_chain;
}

/* NULL if the request must take the general path. `ordered` is as for weft_sendq_clear. */
WEFT_INLINE struct weft_entry *weft_chain_entry(struct weft_qp *qp, bool ordered)
{
	if (unlikely(!weft_channel_clear(&qp->channel) || (ordered && qp->after_atomic)))
		return NULL;
	if (weft_chain_is_ours(qp) ? unlikely(weft_chain_full(qp->chain)) :
				     unlikely(qp->channel.loop->chain))
		return NULL;
	/* Callers then need no second test. */
	if (!qp->chain->next)
		__builtin_unreachable();
	return qp->chain->next;
}

/* Makes it a request for `len` bytes: of a registered buffer; or inline, those in entry->data. */
WEFT_INLINE void weft_entry_point(struct weft_entry *entry, enum ibv_wr_opcode opcode,
				  unsigned send_flags, const void *buf, size_t len, uint32_t lkey)
{
	entry->sge[0] = (struct ibv_sge){ (uintptr_t)buf, (uint32_t)len, lkey };
	entry->wr.sg_list = entry->sge;
	entry->wr.num_sge = 1;
	entry->wr.opcode = opcode;
	entry->wr.send_flags = send_flags;
}

WEFT_INLINE void weft_entry_inline(struct weft_entry *entry, enum ibv_wr_opcode opcode, size_t len)
{
	weft_entry_point(entry, opcode, IBV_SEND_INLINE, entry->data, len, 0);
}

WEFT_INLINE bool weft_opcode_takes_a_receive(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_SEND_WITH_INV || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* For sendq.c: adds the next entry to the pair's own chain. */
WEFT_INLINE void weft_chain_append(struct weft_qp *qp, struct weft_entry *entry, weft_done *done,
				   void *context, uint64_t flags)
{
	struct weft_chain *chain = qp->chain;
	bool may_stall = weft_opcode_takes_a_receive(entry->wr.opcode) && qp->may_stall;
	struct weft_slot *slot = weft_channel_take(&qp->channel, done, context, flags & ~FI_MORE);

	/* One completion stands for all before it, unless it would wait on the peer. */
	if (may_stall && chain->awaited) {
		entry[-1].wr.send_flags |= IBV_SEND_SIGNALED;
		chain->awaited = false;
	}
	if (!(flags & WEFT_SILENT))
		chain->awaited = true;
	entry->wr.wr_id = (uintptr_t)slot;
	entry->wr.next = &entry[1].wr;
	entry->wr.send_flags |= slot->signal;
	chain->next = entry + 1;
}

/* Has the effect and the results of weft_sendq_post. */
WEFT_INLINE int weft_chain_add(struct weft_qp *qp, struct weft_entry *entry, weft_done *done,
			       void *context, uint64_t flags)
{
	if (!qp->channel.loop->chain)
		return weft_chain_start(qp, done, context, flags);
	weft_chain_append(qp, entry, done, context, flags);
	if (!(flags & FI_MORE))
		weft_loop_flush(qp->channel.loop);
	return 0;
}

#endif
