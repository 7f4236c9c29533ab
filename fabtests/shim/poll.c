/* Turns the real device's completions into the imitated one's, and reclaims send slots. */
#include "queues.h"

#include <byteswap.h>
#include <stdlib.h>
#include <string.h>

static bool holds_sends;

void shim_hold_sends(bool hold)
{
	shim_lock();
	holds_sends = hold;
	shim_unlock();
}

static void add_to_backlog(struct shim_cq *cq, const struct ibv_wc *wc)
{
	cq->backlog = reallocarray(cq->backlog, cq->backlog_count + 1, sizeof(*wc));
	if (!cq->backlog)
		shim_violation("out of memory");
	cq->backlog[cq->backlog_count++] = *wc;
}

static void swap_atomic_result(void *result)
{
	uint64_t value;

	memcpy(&value, result, sizeof(value));
	value = bswap_64(value);
	memcpy(result, &value, sizeof(value));
}

/* Returns false for a completion that the provider must not see. */
static bool retire_sends(struct shim_qp *qp, struct ibv_wc *wc)
{
	uint64_t number = wc->wr_id & SHIM_NUMBER_MASK;

	if (wc->wr_id & SHIM_TAIL_MARK) {
		if (wc->status != IBV_WC_WR_FLUSH_ERR)
			qp->tail_status = wc->status;
		return false;
	}
	if (qp->tail_status) {
		wc->status = qp->tail_status;
		qp->tail_status = IBV_WC_SUCCESS;
	}
	for (; qp->retired <= number; qp->retired++) {
		void *result = qp->ring[qp->retired % qp->ring_size].atomic_result;

		if (result && shim_quirks.big_endian_atomics && !qp->dying &&
		    (!wc->status || qp->retired < number))
			swap_atomic_result(result);
		qp->send_cq->owed--;
	}
	wc->wr_id = qp->ring[number % qp->ring_size].wr_id;
	return true;
}

static void spoil(struct ibv_wc *wc, bool sent)
{
	wc->opcode = sent ? IBV_WC_RECV : IBV_WC_SEND;
	wc->byte_len = 0x7badbad0;
	wc->imm_data = 0x7badbad0;
	wc->src_qp = 0x7badbad0;
	wc->wc_flags = ~0U;
}

static bool translate(struct shim_cq *cq, struct ibv_wc *wc)
{
	struct shim_qp *qp = shim_qp_find(cq->cq->context, wc->qp_num);
	bool sent = (wc->wr_id & ~(SHIM_TAIL_MARK | SHIM_NUMBER_MASK)) == SHIM_SEND_MARK;

	if (!qp)
		shim_violation("a completion from unknown queue pair %u", wc->qp_num);
	if (sent && !retire_sends(qp, wc))
		return false;
	qp->may_send |= !sent && !wc->status;
	if (!sent && !qp->shared_receives) {
		qp->receives--;
		qp->recv_cq->owed--;
	}
	if (wc->status && shim_quirks.bad_opcode)
		spoil(wc, sent);
	if (wc->status && sent && shim_quirks.flush_twice)
		qp->send_cq->echo = *wc;
	if (!sent || !holds_sends)
		return true;
	add_to_backlog(cq, wc);
	return false;
}

static int poll_device(struct shim_cq *cq, int count, struct ibv_wc *wc)
{
	int kept = 0, polled = 1;

	while (kept < count && polled > 0) {
		struct ibv_wc *batch = wc + kept;

		polled = shim_driver.poll_cq(cq->cq, count - kept, batch);
		for (int i = 0; i < polled; i++)
			if (translate(cq, &batch[i]))
				wc[kept++] = batch[i];
	}
	return kept ? kept : polled;
}

void shim_cq_drain(struct shim_cq *cq, const struct shim_qp *erased)
{
	struct ibv_wc wc;
	size_t kept = 0;

	while (poll_device(cq, 1, &wc) > 0)
		add_to_backlog(cq, &wc);
	for (size_t i = 0; i < cq->backlog_count; i++)
		if (!erased || cq->backlog[i].qp_num != erased->number)
			cq->backlog[kept++] = cq->backlog[i];
	cq->backlog_count = kept;
}

static int poll_backlog(struct shim_cq *cq, int count, struct ibv_wc *wc)
{
	size_t taken = cq->backlog_count < (size_t)count ? cq->backlog_count : (size_t)count;

	if (!taken || holds_sends)
		return 0;
	memcpy(wc, cq->backlog, taken * sizeof(*wc));
	cq->backlog_count -= taken;
	memmove(cq->backlog, cq->backlog + taken, cq->backlog_count * sizeof(*wc));
	return (int)taken;
}

int shim_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	struct shim_cq *record;
	int old, fresh = 0;

	shim_lock();
	record = shim_cq_find(cq);
	old = poll_backlog(record, count, wc);
	if (old < count && record->echo.status) {
		wc[old++] = record->echo;
		record->echo.status = IBV_WC_SUCCESS;
	}
	if (old < count)
		fresh = poll_device(record, count - old, wc + old);
	shim_unlock();
	return fresh < 0 && old ? old : old + fresh;
}
