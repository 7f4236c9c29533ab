/* The send queue's general path of posting: chains, signals, keepalives and failures. */
#include "transport/verbs/sendq.h"
#include "base/log.h"
#include "transport/verbs/chain.h"
#include "transport/verbs/qp.h"
#include "transport/verbs/status.h"
#include <stdlib.h>

enum { SIGNAL_PERIOD_MAX = 64 };

static const struct ibv_wc succeeded, flushed = { .status = IBV_WC_WR_FLUSH_ERR };

static void empty_chain(struct weft_chain *chain)
{
	chain->next = chain->entries;
	chain->awaited = chain->stale = false;
}

struct weft_chain *weft_chain_alloc(void)
{
	struct weft_chain *chain = malloc(sizeof(*chain));

	if (chain)
		empty_chain(chain);
	return chain;
}

int weft_sendq_init(struct weft_sendq *queue, struct weft_engine *engine, size_t depth, void *owner,
		    weft_reap *reap)
{
	size_t period = depth < 2 ? 1 : weft_min((depth + 1) / 2, SIGNAL_PERIOD_MAX);
	struct weft_slot *slots = calloc(depth + 1, sizeof(*slots));

	if (!slots)
		return -FI_ENOMEM;
	for (size_t i = 0; i <= depth; i++) {
		slots[i].sendq = queue;
		slots[i].owner = owner;
		slots[i].reap = reap ? reap : weft_reap_one;
		slots[i].next = &slots[i == depth ? 0 : i + 1];
		slots[i].signal = i % period ? 0 : IBV_SEND_SIGNALED;
	}
	*queue = (struct weft_sendq){
		.limit = (int64_t)depth,
		.head = slots,
		.tail = slots,
		.wr = { .sg_list = &queue->sge, .num_sge = 1 },
		.depth = depth,
		.flush_error = -FI_ECANCELED,
		.engine = engine,
		.slots = slots,
	};
	weft_sendq_hold(queue, WEFT_HOLD_DOWN, true);
	return 0;
}

void weft_sendq_destroy(struct weft_sendq *queue)
{
	free(queue->slots);
	queue->slots = NULL;
}

void weft_sendq_hold(struct weft_sendq *queue, enum weft_hold reason, bool held)
{
	unsigned holds = held ? queue->holds | reason : queue->holds & ~(unsigned)reason;

	queue->limit += ((int64_t)queue->holds - (int64_t)holds) * WEFT_HOLD_UNIT;
	queue->holds = holds;
}

static struct weft_slot *slot_of(const struct ibv_send_wr *wr)
{
	return (struct weft_slot *)(uintptr_t)wr->wr_id;
}

static int explain(const struct weft_sendq *queue, int result)
{
	int err = weft_status_post(result);

	if (err != -FI_EAGAIN)
		weft_warn("%s refused a request: %s; check its lengths and alignment",
			  queue->engine->device->name, fi_strerror(-err));
	return err;
}

/*
 * Soft-RoCE queues requests and then starts them with a system call, which the kernel refuses once
 * the process has other credentials. They may yet complete, so they stay, and the pair fails.
 */
static bool queued_unstarted(struct weft_sendq *queue, int result)
{
	if (weft_status_post(result) != -FI_EACCES)
		return false;
	if (!weft_qp_of(queue)->error)
		weft_warn(
			"%s takes no requests from a process whose credentials have changed; drop "
			"privileges before opening the domain",
			queue->engine->device->name);
	weft_qp_fail(weft_qp_of(queue), -FI_EPERM);
	return true;
}

static int take_back(struct weft_sendq *queue, const struct ibv_send_wr *wr, int result)
{
	if (queued_unstarted(queue, result))
		return 0;
	queue->head = slot_of(wr);
	queue->posted--;
	return explain(queue, result);
}

int weft_sendq_refused(struct weft_sendq *queue, int result)
{
	return take_back(queue, &queue->wr, result);
}

/* irdma moves the bytes that a first SGE names even when the count is 0. */
static struct ibv_sge *list_for(const struct ibv_send_wr *wr, struct ibv_sge *list)
{
	return wr->num_sge ? list : NULL;
}

static int post_alone(struct weft_sendq *queue, struct ibv_send_wr *wr, weft_done *done,
		      void *context, uint64_t flags)
{
	struct weft_slot *slot = weft_sendq_take(queue, done, context, flags);
	struct ibv_sge *sg_list = wr->sg_list;
	struct ibv_send_wr *bad;
	int result;

	wr->wr_id = (uintptr_t)slot;
	wr->next = NULL;
	wr->send_flags |= flags & WEFT_SILENT ? slot->signal : IBV_SEND_SIGNALED;
	wr->sg_list = list_for(wr, sg_list);
	result = ibv_post_send(queue->qp, wr, &bad);
	wr->sg_list = sg_list;
	return result ? take_back(queue, wr, result) : 0;
}

static void keepalive_done(struct weft_slot *slot, const struct ibv_wc *wc, int err)
{
	slot->sendq->keepalive_out = false;
}

static bool post_keepalive(struct weft_sendq *queue)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE };

	if (weft_qp_of(queue)->datagram || post_alone(queue, &wr, keepalive_done, NULL, 0))
		return false;
	queue->keepalive_out = true;
	return true;
}

/* The device took the chain only up to `bad`. The caller was told yes, so the rest get errors. */
WEFT_COLD static void fail_rest(struct weft_sendq *queue, const struct weft_entry *first,
				const struct weft_entry *bad, int result)
{
	int err = explain(queue, result);

	queue->head = slot_of(&bad->wr);
	for (const struct ibv_send_wr *wr = &bad->wr; wr; wr = wr->next) {
		queue->posted--;
		slot_of(wr)->done(slot_of(wr), &succeeded, err == -FI_EAGAIN ? -FI_ENOBUFS : err);
	}
	if (bad != first && !(bad[-1].wr.send_flags & IBV_SEND_SIGNALED) && !post_keepalive(queue))
		weft_qp_fail(weft_qp_of(queue), -FI_ENOBUFS);
}

void weft_sendq_flush(struct weft_engine *engine)
{
	struct weft_chain *chain = engine->chain;
	struct weft_sendq *queue = engine->chained;
	struct weft_entry *end = chain->next;
	struct ibv_send_wr *bad = NULL;
	size_t count;
	int result;

	if (!queue)
		return;
	end[-1].wr.next = NULL;
	if (chain->awaited)
		end[-1].wr.send_flags |= IBV_SEND_SIGNALED;
	empty_chain(chain);
	engine->chained = NULL;
	result = ibv_post_send(queue->qp, &chain->entries->wr, &bad);
	if (unlikely(result) && !queued_unstarted(queue, result)) {
		/* Drivers that leave `bad` unset do so before they have taken anything. */
		end = bad ? weft_container(bad, struct weft_entry, wr) : chain->entries;
		fail_rest(queue, chain->entries, end, result);
	}
	count = (size_t)(end - chain->entries);
	queue->chains_end = queue->posted;
	queue->posts_saved += count ? count - 1 : 0;
	queue->longest_chain = weft_max(queue->longest_chain, count);
}

void weft_sendq_flush_stale(struct weft_engine *engine)
{
	if (engine->chain->stale)
		weft_sendq_flush(engine);
	else
		engine->chain->stale = engine->chained != NULL;
}

int weft_chain_start(struct weft_sendq *queue, weft_done *done, void *context, uint64_t flags)
{
	struct weft_chain *chain = queue->engine->chain;

	if (!(flags & FI_MORE))
		return post_alone(queue, &chain->entries->wr, done, context, flags);
	queue->engine->chained = queue;
	queue->engine->attention = true;
	weft_chain_append(queue, chain->entries, done, context, flags);
	return 0;
}

static void copy_request(struct weft_entry *entry, const struct ibv_send_wr *from)
{
	uint8_t *data = entry->data;

	entry->wr = *from;
	entry->wr.sg_list = list_for(from, entry->sge);
	for (int i = 0; i < from->num_sge; i++) {
		struct ibv_sge *sge = &entry->sge[i];

		*sge = from->sg_list[i];
		if (from->send_flags & IBV_SEND_INLINE) {
			weft_copy_short(data, (void *)(uintptr_t)sge->addr, sge->length);
			sge->addr = (uintptr_t)data;
			data += sge->length;
		}
	}
}

int weft_sendq_post(struct weft_sendq *queue, struct ibv_send_wr *wr, weft_done *done,
		    void *context, uint64_t flags)
{
	struct weft_engine *engine = queue->engine;
	struct weft_chain *chain = engine->chain;
	bool fenced = (flags & FI_FENCE) ||
		      (unlikely(queue->after_atomic) && weft_opcode_sends_data(wr->opcode));
	int err;

	if (engine->chained &&
	    (engine->chained != queue || weft_chain_full(chain) || !weft_sendq_room(queue)))
		weft_sendq_flush(engine);
	if (unlikely(queue->holds & WEFT_HOLD_DOWN))
		return -FI_ENOTCONN;
	if (unlikely(!weft_sendq_room(queue)))
		return -FI_EAGAIN;
	wr->send_flags = (wr->send_flags & (IBV_SEND_INLINE | IBV_SEND_SOLICITED)) |
			 (fenced ? IBV_SEND_FENCE : 0);
	if (!engine->chained && !(flags & FI_MORE)) {
		err = post_alone(queue, wr, done, context, flags);
	} else {
		copy_request(chain->next, wr);
		err = weft_chain_add(queue, chain->next, done, context, flags);
	}
	if (!err && (fenced || weft_opcode_is_atomic(wr->opcode)))
		queue->after_atomic = weft_opcode_is_atomic(wr->opcode);
	return err;
}

void weft_sendq_keepalive(struct weft_sendq *queue)
{
	if (queue->engine->chained == queue)
		weft_sendq_flush(queue->engine);
	if (!queue->keepalive_out && !(queue->holds & WEFT_HOLD_DOWN) && weft_sendq_room(queue))
		post_keepalive(queue);
}

bool weft_sendq_quiesce(struct weft_sendq *queue)
{
	const struct weft_slot *last;

	if (queue->engine->chained == queue)
		weft_sendq_flush(queue->engine);
	if (weft_sendq_idle(queue))
		return true;
	last = queue->head == queue->slots ? &queue->slots[queue->depth] : queue->head - 1;
	if (last->flags & WEFT_SILENT)
		weft_sendq_keepalive(queue);
	return false;
}

bool weft_sendq_post_last(struct weft_sendq *queue)
{
	return !weft_sendq_idle(queue) && post_keepalive(queue);
}

void weft_sendq_catch_up(struct weft_sendq *queue, struct weft_slot *slot)
{
	int64_t retired = queue->posted - (int64_t)(queue->depth - weft_sendq_room(queue));

	/* Only a chain leaves a request unsignalled that somebody waits for. */
	if (retired >= queue->chains_end) {
		size_t wrap = slot < queue->tail ? queue->depth + 1 : 0;

		weft_sendq_retire_run(queue, slot, (size_t)(slot - queue->tail) + wrap);
		return;
	}
	do {
		struct weft_slot *done = queue->tail;

		weft_sendq_retire_run(queue, done->next, 1);
		if (!(done->flags & WEFT_SILENT))
			done->done(done, &succeeded, 0);
	} while (queue->tail != slot);
}

void weft_sendq_abandon(struct weft_sendq *queue)
{
	while (!weft_sendq_idle(queue)) {
		struct weft_slot *slot = queue->tail;

		weft_sendq_retire(queue, slot);
		slot->done(slot, &flushed, queue->flush_error);
	}
}

bool weft_sendq_owes(const struct weft_sendq *queue)
{
	for (const struct weft_slot *slot = queue->tail; slot != queue->head; slot = slot->next)
		if (slot->flags & WEFT_OWED)
			return true;
	return false;
}

void weft_sendq_count(const struct weft_sendq *queue, struct weft_post_counts *sum)
{
	uint64_t posted = (uint64_t)queue->posted;

	if (queue->engine->chained == queue)
		posted -= (uint64_t)(queue->engine->chain->next - queue->engine->chain->entries);
	sum->requests += posted;
	sum->posts += posted - queue->posts_saved;
	sum->longest_chain =
		weft_max(sum->longest_chain, weft_max(queue->longest_chain, posted > 0));
}
