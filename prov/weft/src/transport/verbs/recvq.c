/* Opens a receive queue and posts its chains. */
#include "transport/verbs/recvq.h"
#include "base/log.h"
#include "transport/verbs/engine.h"
#include "transport/verbs/footprint.h"
#include "transport/verbs/status.h"
#include <stdlib.h>

static const struct ibv_wc unposted, flushed = { .status = IBV_WC_WR_FLUSH_ERR };

static void init_entry(struct weft_recv *recv)
{
	recv->wr.wr_id = (uintptr_t)&recv->slot;
	recv->wr.sg_list = recv->sge;
}

static void flush_work(struct weft_work *work)
{
	weft_recvq_flush(weft_container(work, struct weft_recvq, flush));
}

const struct ibv_wc *weft_reap_one(const struct ibv_wc *wc, const struct ibv_wc *end)
{
	struct weft_recv *recv = weft_recv_of(weft_slot_of(wc));

	recv->done(recv, wc, 0);
	return wc + 1;
}

static void ignore(struct weft_recv *recv, const struct ibv_wc *wc, int err)
{
}

/* The device might yet complete the old entry, so a new one takes its place and it goes deaf. */
void weft_recvq_give_up(struct weft_recvq *queue, size_t index)
{
	struct weft_recv *old = queue->entries[index], *recv = malloc(sizeof(*recv));

	if (!recv)
		return;
	*recv = *old;
	init_entry(recv);
	queue->entries[index] = recv;
	old->done = ignore;
	old->reap = weft_reap_one;
	old->slot.next = queue->audit.lost;
	queue->audit.lost = &old->slot;
	recv->done(recv, &flushed, -FI_ECANCELED);
}

static size_t footprint_of(const struct weft_recvq *queue)
{
	return weft_footprint_srq(queue->engine->nic, queue->capacity, queue->max_sge);
}

static int create_srq(struct weft_recvq *queue)
{
	struct ibv_srq_init_attr attr = {
		.srq_context = queue->engine,
		.attr = { .max_wr = (uint32_t)queue->capacity,
			  .max_sge = (uint32_t)queue->max_sge },
	};
	struct weft_nic *nic = queue->engine->nic;
	int err = 0;

	queue->srq = ibv_create_srq(nic->pd, &attr);
	if (!queue->srq)
		err = weft_errno();
	else
		weft_footprint_add(nic, footprint_of(queue));
	if (!err && weft_engine_is_direct(queue->engine))
		err = weft_mlx5_rq_open_shared(&queue->rq, queue->srq);
	if (!err)
		return 0;
	weft_warn("cannot create a shared receive queue of %zu entries on %s: %s; check ulimit -l",
		  queue->capacity, weft_nic_name(nic), fi_strerror(-err));
	return err;
}

static void add_entries(struct weft_recvq *queue, size_t count, weft_received *done,
			weft_reap *reap, void *owner)
{
	weft_assert(queue->depth + count <= queue->capacity);
	for (size_t i = queue->depth + count; i-- > queue->depth;) {
		struct weft_recv *recv = queue->entries[i] = &queue->block[i];

		recv->slot.owner = owner;
		recv->done = done;
		recv->reap = reap;
		recv->queue = queue;
		init_entry(recv);
		queue->free = weft_recv_free(&recv->slot, queue->free);
	}
	queue->depth += count;
}

void weft_recvq_extend(struct weft_recvq *queue, size_t count)
{
	const struct weft_recv *like = queue->entries[0];

	add_entries(queue, count, like->done, like->reap, like->slot.owner);
}

static int open_queue(struct weft_recvq *queue, struct weft_engine *engine, size_t depth,
		      size_t capacity, size_t max_sge, bool shared, weft_received *done,
		      void *owner)
{
	int err = -FI_ENOMEM;

	*queue = (struct weft_recvq){
		.chain_end = &queue->chain,
		.capacity = capacity,
		.max_sge = max_sge,
		.engine = engine,
		.entries = calloc(capacity, sizeof(void *)),
		.block = calloc(capacity, sizeof(*queue->block)),
	};
	weft_work_init(&queue->flush, flush_work);
	weft_work_init(&queue->audit.tick, NULL);
	weft_list_init(&queue->pairs);
	if (queue->entries && queue->block) {
		add_entries(queue, depth, done, weft_reap_one, owner);
		err = shared ? create_srq(queue) : 0;
	}
	if (err)
		weft_recvq_close(queue);
	return err;
}

int weft_recvq_open(struct weft_recvq *queue, struct weft_engine *engine, size_t depth,
		    size_t max_sge, bool shared, weft_received *done, void *owner)
{
	return open_queue(queue, engine, depth, depth, max_sge, shared, done, owner);
}

int weft_recvq_open_growing(struct weft_recvq *queue, struct weft_engine *engine, size_t depth,
			    size_t capacity, weft_received *done, void *owner)
{
	return open_queue(queue, engine, depth, capacity, 1, true, done, owner);
}

static void free_entry(const struct weft_recvq *queue, struct weft_recv *recv)
{
	if ((uintptr_t)recv - (uintptr_t)queue->block >= queue->depth * sizeof(*recv))
		free(recv);
}

void weft_recvq_reap_with(struct weft_recvq *queue, weft_reap *reap)
{
	for (size_t i = 0; i < queue->depth; i++)
		queue->entries[i]->reap = reap;
}

void weft_recvq_close(struct weft_recvq *queue)
{
	if (!queue->engine)
		return;
	weft_work_cancel(&queue->flush);
	weft_work_cancel(&queue->audit.tick);
	if (queue->srq) {
		ibv_destroy_srq(queue->srq);
		weft_footprint_remove(queue->engine->nic, footprint_of(queue));
	}
	weft_mlx5_rq_close(&queue->rq);
	for (size_t i = 0; queue->entries && queue->audit.lost && i < queue->depth; i++)
		free_entry(queue, queue->entries[i]);
	while (queue->audit.lost) {
		struct weft_slot *slot = queue->audit.lost;

		queue->audit.lost = slot->next;
		free_entry(queue, weft_recv_of(slot));
	}
	free(queue->entries);
	free(queue->block);
	*queue = (struct weft_recvq){ 0 };
}

static int explain(const struct weft_recvq *queue, int result)
{
	int err = weft_status_post(result);

	if (err != -FI_EAGAIN)
		weft_warn("%s refused a receive: %s; check its buffers",
			  weft_nic_name(queue->engine->nic), fi_strerror(-err));
	return err;
}

int weft_recvq_refused(struct weft_recvq *queue, struct weft_recv *recv, int result)
{
	weft_recvq_release(queue, &recv->slot);
	queue->posted--;
	queue->ended--;
	return explain(queue, result);
}

/* These never reached the device, so they must count as neither posted nor ended. */
WEFT_COLD static void fail_rest(struct weft_recvq *queue, struct ibv_recv_wr *bad, int result)
{
	int err = explain(queue, result);

	for (const struct ibv_recv_wr *wr = bad; wr; wr = wr->next)
		queue->posted--;
	while (bad) {
		struct weft_recv *recv = weft_container(bad, struct weft_recv, wr);

		bad = bad->next;
		queue->ended--;
		recv->done(recv, &unposted, err == -FI_EAGAIN ? -FI_ENOBUFS : err);
	}
}

void weft_recvq_flush(struct weft_recvq *queue)
{
	struct ibv_recv_wr *first = queue->chain, *bad = NULL;
	int result;

	if (!queue->chained)
		return;
	*queue->chain_end = NULL;
	queue->chain_end = &queue->chain;
	queue->chained = 0;
	if (queue->rq.start) {
		weft_mlx5_rq_post(&queue->rq, first);
		return;
	}
	if (queue->srq)
		result = ibv_post_srq_recv(queue->srq, first, &bad);
	else
		result = ibv_post_recv(queue->qp, first, &bad);
	if (unlikely(result))
		fail_rest(queue, bad ? bad : first, result);
}

int weft_recvq_post(struct weft_recvq *queue, struct weft_recv *recv, uint64_t flags)
{
	if (!(queue->chained | (flags & FI_MORE) | (uintptr_t)queue->rq.start))
		return weft_recvq_ring(queue, recv);
	weft_recvq_chain(queue, recv);
	if (flags & FI_MORE)
		weft_loop_retry(weft_engine_loop(queue->engine), &queue->flush);
	else
		weft_recvq_flush(queue);
	return 0;
}

void weft_recvq_post_buffers(struct weft_recvq *queue, const struct weft_region *buffers,
			     size_t count, size_t size)
{
	for (size_t i = 0; i < count; i++) {
		struct weft_recv *recv = weft_recvq_take(queue);
		uintptr_t buffer = buffers->start + i * size;

		recv->slot.context = (void *)buffer;
		recv->sge[0] = (struct ibv_sge){ buffer, (uint32_t)size, buffers->lkey };
		recv->wr.num_sge = 1;
		weft_recvq_chain(queue, recv);
	}
	weft_recvq_flush(queue);
}

/* Programs cancel in the order of posting, or against it, so look both ways from the last one. */
bool weft_recvq_holds(struct weft_recvq *queue, const void *context)
{
	for (size_t i = 0; i < queue->depth; i++) {
		size_t step = i % 2 ? (i + 1) / 2 : queue->depth - i / 2;
		size_t index = (queue->last_found + step) % queue->depth;
		const struct weft_recv *recv = queue->entries[index];

		if (recv->order != WEFT_RECV_IDLE && recv->slot.context == context) {
			queue->last_found = index;
			return true;
		}
	}
	return false;
}

int weft_recvq_attach(struct weft_recvq *queue, struct ibv_qp *qp)
{
	queue->qp = qp;
	queue->free = NULL;
	for (size_t i = queue->depth; i--;) {
		queue->entries[i]->slot.next = queue->free;
		queue->free = &queue->entries[i]->slot;
	}
	weft_mlx5_rq_close(&queue->rq);
	return weft_engine_is_direct(queue->engine) ? weft_mlx5_rq_open(&queue->rq, qp) : 0;
}

void weft_recvq_abandon(struct weft_recvq *queue)
{
	for (size_t i = 0; i < queue->depth; i++) {
		struct weft_recv *recv = queue->entries[i];

		if (recv->order != WEFT_RECV_IDLE)
			recv->done(recv, &flushed, -FI_ECANCELED);
	}
	queue->free = NULL;
}
