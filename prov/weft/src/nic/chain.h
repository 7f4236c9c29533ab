/*
 * Requests that wait for one post. An engine has one chain, for one send queue at a time.
 *
 * The short way to post with or without FI_MORE: if weft_chain_link gives a link, build the request
 * in it, all but wr_id and next, then call weft_chain_add.
 */
#ifndef WEFT_NIC_CHAIN_H
#define WEFT_NIC_CHAIN_H

#include "base/buffers.h"
#include "base/settings.h"
#include "nic/sendq.h"

struct weft_link {
	struct ibv_send_wr wr;
	struct ibv_sge sge[WEFT_SEND_SGES];
	uint8_t data[WEFT_INLINE_SIZE_MAX]; /* since the caller may reuse its buffer at once */
};

struct weft_chain {
	struct weft_link *next;
	bool awaited; /* somebody waits for a request that no signal covers yet */
	bool stale; /* a tick has seen it */
	struct weft_link links[WEFT_CHAIN_REQUESTS];
};

struct weft_chain *weft_chain_alloc(void);
/* For weft_chain_add. */
int weft_chain_start(struct weft_sendq *queue, weft_done *done, void *context, uint64_t flags);

static inline bool weft_chain_full(const struct weft_chain *chain)
{
	return chain->next == &chain->links[WEFT_CHAIN_REQUESTS];
}

/* NULL if the request must go the general way. `ordered` is as for weft_sendq_clear. */
WEFT_INLINE struct weft_link *weft_chain_link(struct weft_sendq *queue, bool ordered)
{
	const struct weft_engine *engine = queue->engine;
	struct weft_chain *chain = engine->chain;

	if (unlikely(queue->posted >= queue->limit || (ordered && queue->after_atomic)))
		return NULL;
	if (engine->chained == queue)
		return likely(!weft_chain_full(chain)) ? chain->next : NULL;
	return likely(!engine->chained) ? chain->next : NULL;
}

/* Makes it a request for `len` bytes: of a registered buffer; or inline, those in link->data. */
WEFT_INLINE void weft_link_point(struct weft_link *link, enum ibv_wr_opcode opcode,
				 unsigned send_flags, const void *buf, size_t len, uint32_t lkey)
{
	link->sge[0] = (struct ibv_sge){ (uintptr_t)buf, (uint32_t)len, lkey };
	link->wr.sg_list = link->sge;
	link->wr.num_sge = 1;
	link->wr.opcode = opcode;
	link->wr.send_flags = send_flags;
}

WEFT_INLINE void weft_link_inline(struct weft_link *link, enum ibv_wr_opcode opcode, size_t len)
{
	weft_link_point(link, opcode, IBV_SEND_INLINE, link->data, len, 0);
}

WEFT_INLINE bool weft_link_takes_a_receive(const struct weft_link *link)
{
	return link->wr.opcode == IBV_WR_SEND || link->wr.opcode == IBV_WR_SEND_WITH_IMM ||
	       link->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* For nic/: adds the next link to the queue's own chain. */
WEFT_INLINE void weft_chain_append(struct weft_sendq *queue, struct weft_link *link,
				   weft_done *done, void *context, uint64_t flags)
{
	struct weft_chain *chain = queue->engine->chain;
	bool may_stall = weft_link_takes_a_receive(link) && queue->may_stall;
	struct weft_slot *slot = weft_sendq_take(queue, done, context, flags & ~FI_MORE);

	/* One completion stands for all before it, unless it would wait on the peer's application.
	 */
	if (may_stall && chain->awaited) {
		link[-1].wr.send_flags |= IBV_SEND_SIGNALED;
		chain->awaited = false;
	}
	if (!(flags & WEFT_SILENT))
		chain->awaited = true;
	link->wr.wr_id = (uintptr_t)slot;
	link->wr.next = &link[1].wr;
	link->wr.send_flags |= slot->signal;
	chain->next = link + 1;
}

/* Has the effect and the results of weft_sendq_post. */
WEFT_INLINE int weft_chain_add(struct weft_sendq *queue, struct weft_link *link, weft_done *done,
			       void *context, uint64_t flags)
{
	if (!queue->engine->chained)
		return weft_chain_start(queue, done, context, flags);
	weft_chain_append(queue, link, done, context, flags);
	if (!(flags & FI_MORE))
		weft_sendq_flush(queue->engine);
	return 0;
}

#endif
