/* The send queue's general path of posting: chains, signals, keepalives and failures. */
#include "transport/verbs/sendq.h"
#include "base/log.h"
#include "transport/verbs/mlx5/post.h"
#include "transport/verbs/status.h"
#include <stdlib.h>

enum { SIGNAL_PERIOD_MAX = 64 };

static void empty_chain(struct weft_chain *chain)
{
	chain->next = chain->entries;
	chain->awaited = false;
}

struct weft_chain *weft_chain_alloc(void)
{
	struct weft_chain *chain = malloc(sizeof(*chain));

	if (chain)
		empty_chain(chain);
	return chain;
}

static struct weft_slot *slot_of(const struct ibv_send_wr *wr)
{
	return (struct weft_slot *)(uintptr_t)wr->wr_id;
}

static void drop_stage(struct weft_qp *qp, struct weft_slot *slot)
{
	if (!slot->held)
		return;
	weft_stage_put(slot->held);
	slot->held = NULL;
	qp->staged--;
}

WEFT_NOINLINE static void unstage_any(struct weft_qp *qp, struct weft_slot *slot, size_t count)
{
	for (; count; count--, slot = slot->next) {
		const struct weft_stage *stage = slot->held;

		if (stage && stage->len)
			memcpy(stage->result, stage->data, stage->len);
		drop_stage(qp, slot);
	}
}

/* Most have no result, or one word. Calling nothing for those, it has no registers to save. */
void weft_sendq_unstage(struct weft_qp *qp, size_t count)
{
	struct weft_slot *slot = qp->channel.tail;

	for (; count; count--, slot = slot->next) {
		struct weft_stage *stage = slot->held;

		if (!stage)
			continue;
		if (stage->len == sizeof(uint64_t))
			memcpy(stage->result, stage->data, sizeof(uint64_t));
		else if (stage->len)
			break;
		weft_stage_put(stage);
		slot->held = NULL;
		qp->staged--;
	}
	if (count)
		unstage_any(qp, slot, count);
}

static int explain(const struct weft_qp *qp, int result)
{
	int err = weft_status_post(result);

	if (err != -FI_EAGAIN)
		weft_warn("%s refused a request: %s; check its lengths and alignment",
			  weft_nic_name(qp->engine->nic), fi_strerror(-err));
	return err;
}

/*
 * Soft-RoCE queues requests and then starts them with a system call, which the kernel refuses once
 * the process has other credentials. They may yet complete, so they stay, and the pair fails.
 */
static bool queued_unstarted(struct weft_qp *qp, int result)
{
	if (weft_status_post(result) != -FI_EACCES)
		return false;
	if (!qp->channel.error)
		weft_warn(
			"%s takes no requests from a process whose credentials have changed; drop "
			"privileges before opening the domain",
			weft_nic_name(qp->engine->nic));
	weft_channel_fail(&qp->channel, -FI_EPERM);
	return true;
}

static int take_back(struct weft_qp *qp, const struct ibv_send_wr *wr, int result)
{
	if (queued_unstarted(qp, result))
		return 0;
	drop_stage(qp, slot_of(wr));
	qp->channel.head = slot_of(wr);
	qp->channel.posted--;
	return explain(qp, result);
}

int weft_sendq_refused(struct weft_qp *qp, int result)
{
	return take_back(qp, &qp->wr, result);
}

/* irdma moves the bytes that a first SGE names even when the count is 0. */
static struct ibv_sge *list_for(const struct ibv_send_wr *wr, struct ibv_sge *list)
{
	return wr->num_sge ? list : NULL;
}

WEFT_INLINE int post_list(struct weft_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	return unlikely(qp->is_iwarp) ? weft_iwarp_post(qp, first, bad) :
					ibv_post_send(qp->qp, first, bad);
}

static int post_alone(struct weft_qp *qp, struct ibv_send_wr *wr, weft_done *done, void *context,
		      uint64_t flags)
{
	struct weft_slot *slot = weft_channel_take(&qp->channel, done, context, flags);
	struct ibv_sge *sg_list = wr->sg_list;
	struct ibv_send_wr *bad;
	int result;

	wr->wr_id = (uintptr_t)slot;
	wr->next = NULL;
	wr->send_flags |= flags & WEFT_SILENT ? slot->signal : IBV_SEND_SIGNALED;
	wr->sg_list = list_for(wr, sg_list);
	result = post_list(qp, wr, &bad);
	wr->sg_list = sg_list;
	return result ? take_back(qp, wr, result) : 0;
}

static void keepalive_done(struct weft_slot *slot, const struct weft_status *status, int err)
{
	weft_qp_of(slot->channel)->keepalive_out = false;
}

static bool post_keepalive(struct weft_qp *qp)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE };

	if (weft_engine_is_direct(qp->engine))
		weft_mlx5_post(qp, &wr, 0, keepalive_done, NULL, 0, false);
	else if (qp->datagram || post_alone(qp, &wr, keepalive_done, NULL, 0))
		return false;
	qp->keepalive_out = true;
	return true;
}

/* The device took the chain only up to `bad`. The caller was told yes, so the rest get errors. */
WEFT_COLD static void fail_rest(struct weft_qp *qp, const struct weft_entry *first,
				const struct weft_entry *bad, int result)
{
	int err = explain(qp, result);

	if (err == -FI_EAGAIN)
		err = -FI_ENOBUFS;
	/* The protocol can't go on with a packet missing, even if the queue pair could. */
	if (qp->staging)
		weft_channel_give_up(&qp->channel, err);
	qp->channel.head = slot_of(&bad->wr);
	for (const struct ibv_send_wr *wr = &bad->wr; wr; wr = wr->next) {
		qp->channel.posted--;
		if (qp->staging)
			drop_stage(qp, slot_of(wr));
		slot_of(wr)->done(slot_of(wr), NULL, err);
	}
	if (bad != first && !(bad[-1].wr.send_flags & IBV_SEND_SIGNALED) && !post_keepalive(qp))
		weft_channel_fail(&qp->channel, -FI_ENOBUFS);
}

static void post_chain(struct weft_work *work)
{
	struct weft_qp *qp = weft_container(work, struct weft_qp, post_chain);
	struct weft_chain *chain = qp->chain;
	struct weft_entry *end = chain->next;
	struct ibv_send_wr *bad = NULL;
	int result;

	end[-1].wr.next = NULL;
	if (chain->awaited)
		end[-1].wr.send_flags |= IBV_SEND_SIGNALED;
	empty_chain(chain);
	result = post_list(qp, &chain->entries->wr, &bad);
	if (unlikely(result) && !queued_unstarted(qp, result)) {
		/* Drivers that leave `bad` unset do so before they have taken anything. */
		end = bad ? weft_entry_of(bad) : chain->entries;
		fail_rest(qp, chain->entries, end, result);
	}
	weft_sendq_count_chain(qp, (size_t)(end - chain->entries));
}

int weft_chain_start(struct weft_qp *qp, weft_done *done, void *context, uint64_t flags)
{
	if (!(flags & FI_MORE))
		return post_alone(qp, &qp->chain->entries->wr, done, context, flags);
	weft_loop_start_chain(qp->channel.loop, &qp->post_chain);
	weft_chain_append(qp, qp->chain->entries, done, context, flags);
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

/* Posts a chain that is in the way, and returns why no request can be taken, or 0. */
WEFT_INLINE int make_way(struct weft_qp *qp)
{
	struct weft_channel *channel = &qp->channel;

	if (channel->loop->chain &&
	    (!weft_chain_is_ours(qp) || weft_chain_full(qp->chain) || !weft_channel_room(channel)))
		weft_loop_flush(channel->loop);
	if (unlikely(!weft_channel_up(channel)))
		return -FI_ENOTCONN;
	return likely(weft_channel_room(channel)) ? 0 : -FI_EAGAIN;
}

WEFT_INLINE int post_staged(struct weft_qp *qp, struct ibv_send_wr *wr, struct weft_stage *stage,
			    weft_done *done, void *context, uint64_t flags, bool direct)
{
	bool fenced = (flags & FI_FENCE) ||
		      (unlikely(qp->after_atomic) && weft_opcode_sends_data(wr->opcode));
	int err = make_way(qp);

	weft_assert(weft_lock_is_held(qp->channel.loop->lock));
	if (unlikely(err)) {
		if (stage)
			weft_stage_put(stage);
		return err;
	}
	flags = weft_sendq_hold_stage(qp, stage, flags);
	if (direct) {
		if (fenced || weft_opcode_is_atomic(wr->opcode))
			qp->after_atomic = weft_opcode_is_atomic(wr->opcode);
		weft_mlx5_post(qp, wr,
			       weft_mlx5_mode_of((wr->send_flags & IBV_SEND_SOLICITED) |
						 (fenced ? IBV_SEND_FENCE : 0)),
			       done, context, flags, true);
		return 0;
	}
	wr->send_flags = (wr->send_flags & (IBV_SEND_INLINE | IBV_SEND_SOLICITED)) |
			 (fenced ? IBV_SEND_FENCE : 0);
	if (!qp->channel.loop->chain && !(flags & FI_MORE)) {
		err = post_alone(qp, wr, done, context, flags);
	} else {
		copy_request(qp->chain->next, wr);
		err = weft_chain_add(qp, qp->chain->next, done, context, flags);
	}
	if (!err && (fenced || weft_opcode_is_atomic(wr->opcode)))
		qp->after_atomic = weft_opcode_is_atomic(wr->opcode);
	return err;
}

static int post_portable(struct weft_qp *qp, struct ibv_send_wr *wr, struct weft_stage *stage,
			 weft_done *done, void *context, uint64_t flags)
{
	return post_staged(qp, wr, stage, done, context, flags, false);
}

static int post_iwarp(struct weft_qp *qp, struct ibv_send_wr *wr, struct weft_stage *stage,
		      weft_done *done, void *context, uint64_t flags)
{
	bool reads = wr->opcode == IBV_WR_RDMA_READ;
	int err;

	if ((flags & FI_FENCE) && weft_iwarp_must_wait(qp)) {
		weft_loop_flush(qp->channel.loop);
		if (stage)
			weft_stage_put(stage);
		return -FI_EAGAIN;
	}
	err = post_portable(qp, wr, stage, done, context, flags & ~FI_FENCE);
	if (!err && reads)
		qp->channel.fence_at = qp->channel.posted;
	return err;
}

int weft_sendq_post_direct(struct weft_qp *qp, struct ibv_send_wr *wr, struct weft_stage *stage,
			   weft_done *done, void *context, uint64_t flags)
{
	return post_staged(qp, wr, stage, done, context, flags, true);
}

void weft_sendq_init(struct weft_qp *qp)
{
	size_t depth = qp->channel.depth;
	size_t period = depth < 2 ? 1 : weft_min((depth + 1) / 2, SIGNAL_PERIOD_MAX);

	for (size_t i = 0; i <= depth; i += period)
		qp->channel.slots[i].signal = IBV_SEND_SIGNALED;
	qp->wr = (struct ibv_send_wr){ .sg_list = &qp->sge, .num_sge = 1 };
	qp->post = qp->is_iwarp ? post_iwarp : post_portable;
	qp->chain = qp->engine->chain;
	weft_work_init(&qp->post_chain, post_chain);
}

static void flush_own_chain(struct weft_qp *qp)
{
	if (weft_chain_is_ours(qp))
		weft_loop_flush(qp->channel.loop);
}

bool weft_sendq_awaits(const struct weft_qp *qp)
{
	const struct weft_channel *channel = &qp->channel;

	for (const struct weft_slot *slot = channel->tail; slot != channel->head; slot = slot->next)
		if (!(slot->flags & WEFT_SILENT))
			return true;
	return false;
}

/* Soft-RoCE refuses a read that it must repeat, if an empty write has come in between. */
void weft_sendq_keepalive(struct weft_channel *channel)
{
	struct weft_qp *qp = weft_qp_of(channel);

	flush_own_chain(qp);
	if (!qp->keepalive_out && weft_channel_up(channel) && weft_channel_room(channel) &&
	    !weft_sendq_awaits(qp))
		post_keepalive(qp);
}

void weft_sendq_prod(struct weft_qp *qp)
{
	flush_own_chain(qp);
	if (weft_channel_up(&qp->channel) && weft_channel_room(&qp->channel))
		post_keepalive(qp);
}

bool weft_sendq_quiesce(struct weft_qp *qp)
{
	struct weft_channel *channel = &qp->channel;
	const struct weft_slot *last;

	flush_own_chain(qp);
	if (weft_channel_idle(channel))
		return true;
	last = channel->head == channel->slots ? &channel->slots[channel->depth] :
						 channel->head - 1;
	if (last->flags & WEFT_SILENT)
		weft_sendq_keepalive(channel);
	return false;
}

bool weft_sendq_post_last(struct weft_qp *qp)
{
	return !weft_channel_idle(&qp->channel) && post_keepalive(qp);
}

WEFT_INLINE size_t slots_before(const struct weft_channel *channel, const struct weft_slot *slot)
{
	return (size_t)(slot - channel->tail) + (slot < channel->tail ? channel->depth + 1 : 0);
}

size_t weft_sendq_catch_up(struct weft_qp *qp, struct weft_slot *slot)
{
	struct weft_channel *channel = &qp->channel;
	int64_t retired = weft_channel_ended(channel);
	size_t before = slots_before(channel, slot);

	/* Only a chain leaves a request unsignalled that somebody waits for. */
	if (retired < qp->chains_end)
		return before;
	weft_channel_retire(channel, slot, before);
	return 0;
}

void weft_sendq_end(struct weft_qp *qp, struct weft_slot *slot, struct weft_status status, int err)
{
	size_t before;

	/* A driver may flush a request twice, or out of turn. That must end no other. */
	if (slots_before(&qp->channel, slot) >= weft_channel_in_flight(&qp->channel))
		return;
	before = weft_sendq_catch_up(qp, slot);
	if (before)
		weft_sendq_complete(qp, before);
	drop_stage(qp, slot);
	weft_channel_end_oldest(&qp->channel, &status, err);
}

void weft_sendq_abandon(struct weft_qp *qp)
{
	static const struct weft_status flushed = { .code = IBV_WC_WR_FLUSH_ERR };

	for (struct weft_slot *slot = qp->channel.tail; qp->staged; slot = slot->next)
		drop_stage(qp, slot);
	weft_channel_abandon(&qp->channel, &flushed);
}

void weft_sendq_count(const struct weft_channel *channel, struct weft_post_counts *sum)
{
	const struct weft_qp *qp = weft_qp_of(channel);
	uint64_t posted = (uint64_t)channel->posted;

	if (weft_chain_is_ours(qp))
		posted -= (uint64_t)(qp->chain->next - qp->chain->entries) + qp->ring_chain.count;
	sum->requests += posted;
	sum->posts += posted - qp->posts_saved;
	sum->longest_chain = weft_max(sum->longest_chain, weft_max(qp->longest_chain, posted > 0));
}
