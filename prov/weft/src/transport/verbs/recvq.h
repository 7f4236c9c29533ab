/* A receive queue, shared or a pair's own: hands out entries, and posts them alone or chained. */
#ifndef WEFT_TRANSPORT_VERBS_RECVQ_H
#define WEFT_TRANSPORT_VERBS_RECVQ_H

#include "base/stopwatch.h"
#include "transport/transport.h"
#include "transport/verbs/mlx5/rq.h"

#define WEFT_RECV_IDLE UINT64_MAX

struct weft_engine;
struct weft_recv;

/*
 * Called once for each receive, with err 0 or a negative FI_E* code. With an error, only wc's
 * status, vendor_err and qp_num are valid, and it must not post.
 */
typedef void weft_received(struct weft_recv *recv, const struct ibv_wc *wc, int err);

/*
 * Ends one or more receives of a polled batch, from `wc`, which succeeded, to at most `end`.
 * Returns the first that it left. It is like calling each `done`, but can take a run for less.
 */
typedef const struct ibv_wc *weft_reap(const struct ibv_wc *wc, const struct ibv_wc *end);

/* Takes just the one. Entries have this unless their queue is given another. */
weft_reap weft_reap_one;

struct weft_recv {
	struct weft_slot slot; /* with neither a channel nor a `done` */
	weft_received *done;
	weft_reap *reap;
	struct weft_recvq *queue;
	uint64_t order; /* its place among all that were posted, or WEFT_RECV_IDLE */
	struct ibv_recv_wr wr; /* the poster sets num_sge */
	struct ibv_sge sge[WEFT_IOV_LIMIT + 1];
};

/* The search for buffers that a failed queue pair took with it: see transport/verbs/swallowed.h. */
struct weft_audit {
	struct weft_work tick;
	uint64_t overtaken; /* the order of the oldest overtaken entry at the last tick, plus one */
	uint64_t end; /* during a trial, the entries before this are in doubt; else 0 */
	struct weft_stopwatch clock; /* since the pairs were last sampled */
	weft_reap *reap; /* the entries' own, during a trial */
	struct weft_slot *lost; /* entries that were given up */
};

struct weft_recvq {
	struct weft_slot *free;
	uint64_t posted, ended;
	struct ibv_srq *srq;
	struct ibv_qp *qp; /* if there is no srq; set by weft_qp_open */
	struct weft_mlx5_rq rq; /* on a direct engine */
	struct ibv_recv_wr *chain, **chain_end;
	size_t chained;
	size_t depth, max_sge;
	size_t capacity; /* what `depth` may grow to */
	struct weft_engine *engine;
	struct weft_recv **entries;
	struct weft_recv *block;
	size_t last_found; /* by weft_recvq_holds */
	struct weft_list pairs; /* on a shared queue */
	struct weft_work flush;
	struct weft_audit audit;
};

/* Every entry completes through `done`. Open and close under the lock, queue pairs gone first. */
int weft_recvq_open(struct weft_recvq *queue, struct weft_engine *engine, size_t depth,
		    size_t max_sge, bool shared, weft_received *done, void *owner);
void weft_recvq_close(struct weft_recvq *queue);

/* Opens a shared one, of single buffers, that weft_recvq_extend can give more free entries. */
int weft_recvq_open_growing(struct weft_recvq *queue, struct weft_engine *engine, size_t depth,
			    size_t capacity, weft_received *done, void *owner);
void weft_recvq_extend(struct weft_recvq *queue, size_t count);

void weft_recvq_reap_with(struct weft_recvq *queue, weft_reap *reap);

/* Posts the chain. Entries that the device refuses end in errors. */
void weft_recvq_flush(struct weft_recvq *queue);

/* Posts `count` buffers of `size` bytes, which fill a region. Each is its entry's context. */
void weft_recvq_post_buffers(struct weft_recvq *queue, const struct weft_region *buffers,
			     size_t count, size_t size);

/* Whether the device holds an entry with this context. */
bool weft_recvq_holds(struct weft_recvq *queue, const void *context);

WEFT_COLD int weft_recvq_refused(struct weft_recvq *queue, struct weft_recv *recv, int result);

/* For qp.c: makes an idle, unshared queue this queue pair's own, with every entry free. */
int weft_recvq_attach(struct weft_recvq *queue, struct ibv_qp *qp);

/* For stop.c: ends with errors what a destroyed queue pair's own queue still had. It stays full. */
void weft_recvq_abandon(struct weft_recvq *queue);

/*
 * For swallowed.c: ends an entry in FI_ECANCELED, with qp_num 0, though the device has not given it
 * back. Without memory it does nothing.
 */
void weft_recvq_give_up(struct weft_recvq *queue, size_t index);

/* A work request's wr_id is its slot. */
static inline struct weft_slot *weft_slot_of(const struct ibv_wc *wc)
{
	return (struct weft_slot *)(uintptr_t)wc->wr_id;
}

static inline struct weft_recv *weft_recv_of(struct weft_slot *slot)
{
	return weft_container(slot, struct weft_recv, slot);
}

static inline size_t weft_recvq_room(const struct weft_recvq *queue)
{
	return queue->depth - (size_t)(queue->posted - queue->ended);
}

/* Returns NULL when the queue is full. */
WEFT_INLINE struct weft_recv *weft_recvq_take(struct weft_recvq *queue)
{
	struct weft_slot *slot = queue->free;

	if (unlikely(!slot))
		return NULL;
	queue->free = slot->next;
	return weft_recv_of(slot);
}

/* For a `reap`: puts an entry that has ended in front of the free ones, which start at `spare`. */
WEFT_INLINE struct weft_slot *weft_recv_free(struct weft_slot *slot, struct weft_slot *spare)
{
	weft_recv_of(slot)->order = WEFT_RECV_IDLE;
	slot->next = spare;
	return slot;
}

/* After `count` of those, from queue->free on. */
WEFT_INLINE void weft_recvq_release_run(struct weft_recvq *queue, struct weft_slot *spare,
					size_t count)
{
	queue->free = spare;
	queue->ended += count;
}

/* Each `done` calls this, or else weft_recvq_recycle. The slot stays readable until a take. */
WEFT_INLINE void weft_recvq_release(struct weft_recvq *queue, struct weft_slot *slot)
{
	weft_recvq_release_run(queue, weft_recv_free(slot, queue->free), 1);
}

/* Adds an entry to the chain, which the caller must flush. */
WEFT_INLINE void weft_recvq_chain(struct weft_recvq *queue, struct weft_recv *recv)
{
	recv->order = queue->posted++;
	*queue->chain_end = &recv->wr;
	queue->chain_end = &recv->wr.next;
	queue->chained++;
}

/* Chains an entry that has just completed, with the same buffer. */
WEFT_INLINE void weft_recvq_recycle(struct weft_recvq *queue, struct weft_recv *recv)
{
	queue->ended++;
	weft_recvq_chain(queue, recv);
}

/* For a `reap` that has done so itself to `count` entries, the last of which ends in `link`. */
WEFT_INLINE void weft_recvq_recycled(struct weft_recvq *queue, struct ibv_recv_wr **link,
				     size_t count)
{
	queue->posted += count;
	queue->ended += count;
	queue->chained += count;
	queue->chain_end = link;
}

/* Posts one entry at once; no chain may be waiting. On error the entry is free again. */
WEFT_INLINE int weft_recvq_ring(struct weft_recvq *queue, struct weft_recv *recv)
{
	struct ibv_recv_wr *bad;
	int result;

	recv->order = queue->posted++;
	recv->wr.next = NULL;
	if (queue->srq)
		result = ibv_post_srq_recv(queue->srq, &recv->wr, &bad);
	else
		result = ibv_post_recv(queue->qp, &recv->wr, &bad);
	return unlikely(result) ? weft_recvq_refused(queue, recv, result) : 0;
}

/* The same on a direct engine, for an entry with `count` buffers. */
WEFT_INLINE void weft_recvq_ring_direct(struct weft_recvq *queue, struct weft_recv *recv, int count)
{
	recv->order = queue->posted++;
	weft_mlx5_rq_fill(&queue->rq, &recv->wr, count);
	weft_mlx5_rq_publish(&queue->rq);
}

/* Posts an entry at once, or with FI_MORE chains it until the next plain post or poll. */
int weft_recvq_post(struct weft_recvq *queue, struct weft_recv *recv, uint64_t flags);

#endif
