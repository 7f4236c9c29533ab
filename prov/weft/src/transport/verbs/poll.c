/* An engine's progress: hands completions to their slots, and runs deferred work. */
#include "transport/verbs/qp.h"
#include "transport/verbs/status.h"

/* Only wr_id, status, qp_num and vendor_err are valid here. */
WEFT_COLD static void dispatch_failure(struct weft_engine *engine, struct weft_slot *slot,
				       const struct ibv_wc *wc)
{
	struct weft_sendq *sendq = slot->sendq;
	struct weft_qp *qp = sendq ? weft_qp_of(sendq) : weft_qp_find(engine, wc->qp_num);
	bool flushed = wc->status == IBV_WC_WR_FLUSH_ERR;
	int err = weft_status_completion(wc->status, !sendq);

	if (qp && (flushed || sendq || !qp->datagram))
		weft_qp_fail(qp, flushed ? -FI_ECONNABORTED : err);
	if (sendq) {
		weft_sendq_retire(sendq, slot);
		if (flushed)
			err = sendq->flush_error;
	}
	slot->done(slot, wc, err);
}

const struct ibv_wc *weft_reap_one(const struct ibv_wc *wc, const struct ibv_wc *end)
{
	struct weft_slot *slot = weft_slot_of(wc);

	if (slot->sendq)
		weft_sendq_retire(slot->sendq, slot);
	slot->done(slot, wc, 0);
	return wc + 1;
}

void weft_engine_dispatch(struct weft_engine *engine, const struct ibv_wc *wc, int count)
{
	const struct ibv_wc *end = wc + count;

	do {
		struct weft_slot *slot = weft_slot_of(wc);

		if (unlikely(wc->status))
			dispatch_failure(engine, slot, wc++);
		else
			wc = slot->reap(wc, end);
	} while (wc != end);
}

int weft_engine_poll_from(struct weft_engine *engine, const struct weft_hwcq *hwcq)
{
	int count = 0;

	for (; hwcq; hwcq = hwcq->next)
		count += weft_engine_poll_one(engine, hwcq);
	return count;
}

void weft_engine_drain(struct weft_engine *engine)
{
	/* Others' traffic may never pause, but a CQ's worth holds all that was ready. */
	size_t rounds = engine->device->limits.max_cqe / WEFT_POLL_BATCH + 1;

	while (rounds-- && weft_engine_poll_from(engine, &engine->hwcq))
		;
}

static struct weft_work *pop(struct weft_list *list)
{
	struct weft_work *work = weft_list_first(list, struct weft_work, link);

	weft_list_remove(&work->link);
	return work;
}

void weft_engine_settle(struct weft_engine *engine)
{
	while (!weft_list_empty(&engine->deferred)) {
		struct weft_work *work = pop(&engine->deferred);

		work->run(work);
		weft_sendq_flush(engine);
	}
}

static void retry_and_settle(struct weft_engine *engine)
{
	while (!weft_list_empty(&engine->retries))
		weft_list_append(&engine->deferred, &pop(&engine->retries)->link);
	weft_engine_settle(engine);
}

void weft_engine_attend(struct weft_engine *engine)
{
	weft_sendq_flush(engine);
	retry_and_settle(engine);
	engine->attention = !weft_list_empty(&engine->retries) || !weft_list_empty(&engine->parked);
	atomic_store_explicit(&engine->attended,
			      atomic_load_explicit(&engine->attended, memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

/* Returns whether there were any. */
static bool take_events(struct weft_engine *engine)
{
	bool taken = false;
	struct ibv_cq *cq;
	void *context;

	for (; !ibv_get_cq_event(engine->channel, &cq, &context); taken = true)
		ibv_ack_cq_events(cq, 1);
	return taken;
}

/* Whoever takes an event arms again: other threads may sleep on the same channel. */
static void arm_and_drain(struct weft_engine *engine)
{
	for (struct weft_hwcq *hwcq = &engine->hwcq; hwcq; hwcq = hwcq->next)
		ibv_req_notify_cq(hwcq->cq, !engine->slept_on);
	weft_engine_drain(engine);
}

void weft_engine_arm(struct weft_engine *engine)
{
	engine->slept_on = true;
	take_events(engine);
	arm_and_drain(engine);
	weft_engine_attend(engine);
}

void weft_engine_run_tick(struct weft_engine *engine)
{
	struct weft_list due;

	weft_sendq_flush_stale(engine);
	/* A peer solicits an event when it can't go on until we have polled. */
	if (take_events(engine))
		arm_and_drain(engine);
	weft_list_move(&due, &engine->tickers);
	while (!weft_list_empty(&due)) {
		struct weft_work *work = pop(&due);

		weft_list_append(&engine->tickers, &work->link);
		work->run(work);
	}
	retry_and_settle(engine);
}

void weft_engine_defer(struct weft_engine *engine, struct weft_work *work)
{
	weft_list_unlink(&work->link);
	weft_list_append(&engine->deferred, &work->link);
	engine->attention = true;
}

static void wait_on(struct weft_engine *engine, struct weft_list *list, struct weft_work *work)
{
	if (weft_list_empty(&work->link))
		weft_list_append(list, &work->link);
	engine->attention = true;
	if (!atomic_load_explicit(&engine->wants_help, memory_order_relaxed)) {
		atomic_store(&engine->wants_help, true);
		weft_service_hurry();
	}
}

void weft_engine_retry(struct weft_engine *engine, struct weft_work *work)
{
	wait_on(engine, &engine->retries, work);
}

void weft_engine_park(struct weft_engine *engine, struct weft_work *work)
{
	wait_on(engine, &engine->parked, work);
}

void weft_engine_tick(struct weft_engine *engine, struct weft_work *work)
{
	if (weft_list_empty(&work->link))
		weft_list_append(&engine->tickers, &work->link);
}
