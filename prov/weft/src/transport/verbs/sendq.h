/* A queue pair's send side: chains requests, decides which to signal, reclaims slots. */
#ifndef WEFT_TRANSPORT_VERBS_SENDQ_H
#define WEFT_TRANSPORT_VERBS_SENDQ_H

#include "transport/verbs/engine.h"

/* The most that one chain holds. A longer one goes down in several posts. */
enum { WEFT_CHAIN_REQUESTS = 64 };

/* Reasons why a request can't go straight to the device. */
enum weft_hold {
	WEFT_HOLD_DOWN = 1 << 0, /* not connected, or failed */
	WEFT_HOLD_OWNER = 1 << 1, /* the owner has earlier requests waiting in software */
};

struct weft_post_counts {
	uint64_t posts, requests, longest_chain;
};

struct weft_sendq {
	int64_t posted; /* requests ever taken */
	int64_t limit; /* what `posted` may reach, less WEFT_HOLD_UNIT times `holds` */
	struct weft_slot *head, *tail; /* of a ring: the next to use, and the oldest in use */
	struct ibv_qp *qp;
	uintptr_t after_atomic; /* 1 if the next send or write must be fenced, else 0 */
	struct ibv_send_wr wr; /* prebuilt for weft_sendq_ring, with one SGE */
	struct ibv_sge sge;
	size_t max_inline, max_sge, depth;
	unsigned holds;
	bool keepalive_out; /* a keepalive is on its way */
	bool may_stall; /* a send may wait without end for the application at the other end */
	int flush_error; /* for requests that a failure sweeps away */
	int64_t chains_end; /* `posted` after the latest chain */
	uint64_t posts_saved, longest_chain;
	struct weft_engine *engine;
	struct weft_slot *slots;
};

#define WEFT_HOLD_UNIT (1LL << 32)

/*
 * Queues a copy of one request, whose opcode, SGEs, addresses and send flags the caller has
 * set. It reaches the device at once, or with FI_MORE at the next flush. `flags` are kept in the
 * slot; FI_FENCE and WEFT_SILENT also apply. A send or a write never passes an earlier atomic. On
 * error nothing is queued: -FI_EAGAIN when no slot is free, -FI_ENOTCONN while the queue is down.
 */
int weft_sendq_post(struct weft_sendq *queue, struct ibv_send_wr *wr, weft_done *done,
		    void *context, uint64_t flags);

/* Posts the engine's waiting chain, if any. Requests that the device refuses end in errors. */
void weft_sendq_flush(struct weft_engine *engine);

/*
 * Posts an empty write, unless one is on its way or the queue is full or down. Its completion
 * reclaims every slot before it, and shows that the peer's device is alive.
 */
void weft_sendq_keepalive(struct weft_sendq *queue);

/* Whether every request has ended. If not, sees to it that a completion will say when they have. */
bool weft_sendq_quiesce(struct weft_sendq *queue);
/* Whether a request with WEFT_OWED is not known to have arrived. */
bool weft_sendq_owes(const struct weft_sendq *queue);

void weft_sendq_hold(struct weft_sendq *queue, enum weft_hold reason, bool held);
void weft_sendq_count(const struct weft_sendq *queue, struct weft_post_counts *sum);

static inline size_t weft_sendq_room(const struct weft_sendq *queue)
{
	return (size_t)(queue->limit + queue->holds * WEFT_HOLD_UNIT - queue->posted);
}

static inline bool weft_sendq_idle(const struct weft_sendq *queue)
{
	return weft_sendq_room(queue) == queue->depth;
}

/*
 * The fast path, for one request with one SGE: if weft_sendq_clear, call weft_sendq_fill, set the
 * queue's own `sge` and the addresses in its `wr`, then call weft_sendq_ring. An `ordered` request
 * must not pass an earlier atomic. A chain that waits for any queue is the general path's to post.
 */
WEFT_INLINE bool weft_sendq_clear(const struct weft_sendq *queue, bool ordered)
{
	return queue->posted < queue->limit &&
	       !((uintptr_t)queue->engine->chained | (ordered ? queue->after_atomic : 0));
}

WEFT_INLINE bool weft_opcode_is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

WEFT_INLINE bool weft_opcode_sends_data(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* Returns an error, with the slot free again; or 0 if the request will end in one. */
WEFT_COLD int weft_sendq_refused(struct weft_sendq *queue, int result);

/* For nic/: claims the next slot, which must be free. */
WEFT_INLINE struct weft_slot *weft_sendq_take(struct weft_sendq *queue, weft_done *done,
					      void *context, uint64_t flags)
{
	struct weft_slot *slot = queue->head;

	slot->done = done;
	slot->context = context;
	slot->flags = flags;
	queue->head = slot->next;
	queue->posted++;
	return slot;
}

WEFT_INLINE void weft_sendq_fill(struct weft_sendq *queue, enum ibv_wr_opcode opcode,
				 unsigned send_flags, weft_done *done, void *context,
				 uint64_t flags)
{
	struct weft_slot *slot = weft_sendq_take(queue, done, context, flags);

	if (weft_opcode_is_atomic(opcode))
		queue->after_atomic = 1;
	queue->wr.wr_id = (uintptr_t)slot;
	queue->wr.opcode = opcode;
	queue->wr.send_flags =
		send_flags | (flags & WEFT_SILENT ? slot->signal : IBV_SEND_SIGNALED);
}

/* Returns the driver's result, which unless it is 0 must go to weft_sendq_refused. */
WEFT_INLINE int weft_sendq_ring(struct weft_sendq *queue)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(queue->qp, &queue->wr, &bad);
}

/* For a `reap`: frees the `count` oldest slots, which end before `next`. */
WEFT_INLINE void weft_sendq_retire_run(struct weft_sendq *queue, struct weft_slot *next,
				       size_t count)
{
	queue->tail = next;
	queue->limit += (int64_t)count;
}

/* The rest is for nic/ alone. The device's queue must hold depth + 1: the last is for draining. */
int weft_sendq_init(struct weft_sendq *queue, struct weft_engine *engine, size_t depth, void *owner,
		    weft_reap *reap);
void weft_sendq_destroy(struct weft_sendq *queue);

/* At each tick: posts a chain that has waited since the one before. */
void weft_sendq_flush_stale(struct weft_engine *engine);

/* Ends, as successes, the unsignalled requests before `slot`. */
void weft_sendq_catch_up(struct weft_sendq *queue, struct weft_slot *slot);

/* Posts a keepalive on a queue pair in error, so that its flush tells which requests had ended. */
bool weft_sendq_post_last(struct weft_sendq *queue);

/* Ends, with errors, every request that a destroyed queue pair still had. */
void weft_sendq_abandon(struct weft_sendq *queue);

WEFT_INLINE void weft_sendq_retire(struct weft_sendq *queue, struct weft_slot *slot)
{
	if (unlikely(queue->tail != slot))
		weft_sendq_catch_up(queue, slot);
	weft_sendq_retire_run(queue, slot->next, 1);
}

#endif
