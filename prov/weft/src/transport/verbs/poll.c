/* Polls an engine's hardware CQs, and hands the completions to their queues. */
#include "transport/verbs/sendq.h"
#include "transport/verbs/status.h"

/* Only wr_id, status, qp_num and vendor_err are valid here. */
WEFT_COLD static void dispatch_failure(struct weft_engine *engine, const struct ibv_wc *wc)
{
	struct weft_slot *slot = weft_slot_of(wc);
	bool sent = slot->channel, flushed = wc->status == IBV_WC_WR_FLUSH_ERR;
	struct weft_qp *qp = sent ? weft_qp_of(slot->channel) : weft_qp_find(engine, wc->qp_num);
	int err = weft_status_completion(wc->status, !sent);

	if (weft_nic_limits(engine->nic)->iwarp) {
		if (qp)
			weft_iwarp_fail(qp, wc);
		if (sent)
			return;
	} else if (qp && (flushed || sent || !qp->datagram)) {
		weft_channel_fail(&qp->channel, flushed ? -FI_ECONNABORTED : err);
	}
	if (sent)
		weft_sendq_end(qp, slot, weft_status_of(wc),
			       flushed ? qp->channel.flush_error : err);
	else
		weft_recv_of(slot)->done(weft_recv_of(slot), wc, err);
}

/* Ends a run of one queue pair's requests. Returns the first completion that it left. */
WEFT_INLINE const struct ibv_wc *reap_sends(const struct ibv_wc *wc, const struct ibv_wc *end)
{
	struct weft_slot *slot = weft_slot_of(wc);
	struct weft_channel *channel = slot->channel;
	size_t count =
		likely(slot == channel->tail) ? 0 : weft_sendq_catch_up(weft_qp_of(channel), slot);

	do {
		slot = slot->next;
		count++;
	} while (++wc != end && weft_slot_of(wc) == slot && !wc->status);
	weft_sendq_complete(weft_qp_of(channel), count);
	return wc;
}

WEFT_INLINE int dispatch(struct weft_engine *engine, const struct ibv_wc *wc, int count)
{
	const struct ibv_wc *end = wc + count;

	do {
		struct weft_slot *slot = weft_slot_of(wc);

		if (unlikely(wc->status))
			dispatch_failure(engine, wc++);
		else if (slot->channel)
			wc = reap_sends(wc, end);
		else
			wc = weft_recv_of(slot)->reap(wc, end);
	} while (wc != end);
	return count;
}

int weft_engine_dispatch(struct weft_engine *engine, const struct ibv_wc *wc, int count)
{
	return dispatch(engine, wc, count);
}

/* Soft-RoCE shows the kernel's bit for this, which is not libibverbs's. */
enum { KERNEL_WC_WITH_INV = 1 << 2 };

static void note_revoked(struct weft_engine *engine, int count)
{
	unsigned revoking = IBV_WC_WITH_INV |
			    (weft_nic_limits(engine->nic)->soft_roce ? KERNEL_WC_WITH_INV : 0);

	for (const struct ibv_wc *wc = engine->batch; wc < engine->batch + count; wc++)
		if (!wc->status && wc->opcode == IBV_WC_RECV && wc->wc_flags & revoking)
			weft_windows_note_revoked(&engine->windows, wc->invalidated_rkey);
}

/* Apart, so that an empty poll keeps only the engine across its call. */
static WEFT_NOINLINE int dispatch_batch(struct weft_engine *engine, int count)
{
	if (unlikely(engine->windows.bound.count))
		note_revoked(engine, count);
	return dispatch(engine, engine->batch, count);
}

/* A receive that ends alone is the case that sets latency, and needs no loop. */
static WEFT_NOINLINE int dispatch_alone(struct weft_engine *engine)
{
	const struct ibv_wc *wc = engine->batch;

	if (wc->status || weft_slot_of(wc)->channel || unlikely(engine->windows.bound.count))
		return dispatch_batch(engine, 1);
	weft_recv_of(weft_slot_of(wc))->reap(wc, wc + 1);
	return 1;
}

WEFT_INLINE int poll_one(struct weft_engine *engine, const struct weft_hwcq *hwcq)
{
	int count = ibv_poll_cq(hwcq->cq, WEFT_POLL_BATCH, engine->batch);

	if (likely(count <= 0))
		return 0;
	return count == 1 ? dispatch_alone(engine) : dispatch_batch(engine, count);
}

int weft_engine_poll(struct weft_poller *poller)
{
	struct weft_engine *engine = weft_engine_of(weft_rail_of(poller));

	return poll_one(engine, &engine->hwcq);
}

int weft_engine_poll_all(struct weft_poller *poller)
{
	struct weft_engine *engine = weft_engine_of(weft_rail_of(poller));
	int count = 0;

	for (const struct weft_hwcq *hwcq = &engine->hwcq; hwcq; hwcq = hwcq->next)
		count += poll_one(engine, hwcq);
	return count;
}

void weft_engine_drain(struct weft_engine *engine)
{
	/* Others' traffic may never pause, but a CQ's worth holds all that was ready. */
	size_t rounds = weft_nic_limits(engine->nic)->max_cqe / WEFT_POLL_BATCH + 1;

	while (rounds-- && engine->rail.poller.poll(&engine->rail.poller))
		;
}

/* Returns whether there were any. */
static bool take_events(struct weft_engine *engine)
{
	bool taken = false;
	struct ibv_cq *cq;
	void *context;

	for (; !ibv_get_cq_event(engine->events, &cq, &context); taken = true) {
		ibv_ack_cq_events(cq, 1);
		((struct weft_hwcq *)context)->ring.events++;
	}
	return taken;
}

/* Whoever takes an event arms again: other threads may sleep on the same descriptor. */
static void arm_and_drain(struct weft_engine *engine)
{
	for (struct weft_hwcq *hwcq = &engine->hwcq; hwcq; hwcq = hwcq->next) {
		if (weft_engine_is_direct(engine))
			weft_mlx5_cq_arm(&hwcq->ring, !engine->slept_on);
		else
			ibv_req_notify_cq(hwcq->cq, !engine->slept_on);
	}
	weft_engine_drain(engine);
}

void weft_engine_arm(struct weft_poller *poller)
{
	struct weft_engine *engine = weft_engine_of(weft_rail_of(poller));

	engine->slept_on = true;
	take_events(engine);
	arm_and_drain(engine);
}

/* A peer solicits an event when it can't go on until we have polled. */
void weft_engine_on_tick(struct weft_work *tick)
{
	struct weft_engine *engine = weft_container(tick, struct weft_engine, tick);

	if (take_events(engine))
		arm_and_drain(engine);
}
