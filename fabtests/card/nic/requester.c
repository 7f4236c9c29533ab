/*
 * Starts requests in order, repeats them, and completes them in order.
 *
 * With --reorder a request may stay unacknowledged for a while, and a read then fetches its data
 * only at the end of that: after later requests have taken effect, unless they have a fence.
 */
#include "nic/requester.h"

#include "base/report.h"
#include "base/settings.h"
#include "nic/datagram.h"
#include "nic/responder.h"

enum { TURN_REQUESTS = 32, TURN_BYTES = 1 << 20, RNR_FOR_EVER = 7 };

#define ACKNOWLEDGEMENT_DELAY_MAX (300 * MICROSECOND)
#define PIECE_INTERVAL (2 * MILLISECOND)
#define RNR_BACKOFF_MAX (10 * MILLISECOND)

static void fail(struct qp *qp)
{
	if (qp->type == IBV_QPT_UD)
		qp->state = IBV_QPS_SQE;
	else
		qp_fail(qp);
}

static void complete(struct qp *qp, struct request *request, int outcome)
{
	struct completion *completion = &request->completion;

	if (settings.trace)
		request_trace(qp, request, outcome);
	if (outcome == DONE && !request_is_signalled(request))
		return;
	if (outcome == DONE)
		completion->entry.byte_cnt = htobe32(request->local.length);
	else
		*completion = (struct completion){ .error.syndrome = outcome };
	completion->entry.sop_drop_qpn = htobe32((uint32_t)request->opcode << 24);
	qp->sq.reported = request->index + request->blocks;
	qp_complete(qp, completion, outcome ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ, request->index,
		    false);
	if (outcome != DONE && qp->state == IBV_QPS_RTS)
		fail(qp);
}

/* A short response may come back in the completion entry. */
static int find_data(struct qp *qp, struct request *request)
{
	int outcome = request_find_data(qp, request);
	uint64_t length = request->local.length;
	void *place;

	if (outcome || !qp->scatters_responses || !request_has_response(request) ||
	    !request_is_signalled(request))
		return outcome;
	place = cq_scatter(qp->send_cq, &request->completion, length);
	if (place) {
		buffer_clear(&request->local);
		buffer_add(&request->local, (struct span){ NULL, (uintptr_t)place, length });
	}
	return DONE;
}

static int finish_late_read(struct qp *qp, struct request *request)
{
	int outcome = find_data(qp, request) ?: responder_finish_read(qp, request);

	return outcome == NO_ANSWER ? MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR : outcome;
}

/* Returns false if one of them ends in an error. */
static bool acknowledge_all(struct qp *qp)
{
	bool none = STAILQ_EMPTY(&qp->sq.unacknowledged);
	struct request *request;

	while ((request = STAILQ_FIRST(&qp->sq.unacknowledged))) {
		STAILQ_REMOVE_HEAD(&qp->sq.unacknowledged, link);
		if (qp->state != IBV_QPS_RTS)
			complete(qp, request, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
		else
			complete(qp, request, request->late ? finish_late_read(qp, request) : DONE);
		free(request);
	}
	qp->sq.late_reads = 0;
	timer_stop(&qp->sq.acknowledgement);
	return none || qp->state == IBV_QPS_RTS;
}

static void on_acknowledgement(struct timer *timer)
{
	acknowledge_all(CONTAINER(timer, struct qp, sq.acknowledgement));
}

static void await_acknowledgement(struct qp *qp, const struct request *request)
{
	struct request *copy = allocate(sizeof(*copy));

	*copy = *request;
	STAILQ_INSERT_TAIL(&qp->sq.unacknowledged, copy, link);
	qp->sq.late_reads += request->late;
	if (!qp->sq.acknowledgement.due)
		timer_start(&qp->sq.acknowledgement, random() % ACKNOWLEDGEMENT_DELAY_MAX,
			    on_acknowledgement);
}

/* The codes stand for 10 us times 1, 2, 3, 4, 6, 8, 12 and so on; 0 is the longest. */
static int64_t rnr_delay(unsigned int code)
{
	code = code ?: 32;
	return 10 * MICROSECOND * (code == 1 ? 1 : (2 + code % 2) << (code / 2 - 1));
}

/* Returns the error if the request has run out of tries, and otherwise pauses until the next. */
static int retry(struct qp *qp, int outcome)
{
	const struct ib_uverbs_modify_qp *attributes = &qp->attributes;
	int64_t delay;

	if (outcome == UNFINISHED) {
		qp->sq.timeouts = 0;
		qp_pause(qp, PIECE_INTERVAL);
		return outcome;
	}
	if (outcome == NO_ANSWER) {
		if (qp->sq.timeouts > attributes->retry_cnt)
			return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
		qp->sq.timeouts += attributes->timeout != 0;
		qp_pause(qp, attributes->timeout ? INT64_C(4096) << attributes->timeout : SECOND);
		return outcome;
	}
	counts.rnr_naks++;
	qp->sq.timeouts = 0;
	if (qp->sq.rnr_naks++ >= attributes->rnr_retry && attributes->rnr_retry != RNR_FOR_EVER)
		return MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR;
	/* The delay is a least time. Lengthening it spares the processor. */
	delay = rnr_delay(responder_of(qp)->attributes.min_rnr_timer);
	qp_pause(qp, MAX(delay, MIN(qp->sq.rnr_naks * 20 * MICROSECOND, RNR_BACKOFF_MAX)));
	return outcome;
}

static int execute(struct qp *qp, struct request *request)
{
	int outcome;

	if (request->opcode == MLX5_OPCODE_NOP)
		return DONE;
	if (request->opcode == MLX5_OPCODE_UMR)
		return key_change_window(qp, be32toh(request->control.imm), &request->umr) ?
			       DONE :
			       MLX5_CQE_SYNDROME_MW_BIND_ERR;
	outcome = find_data(qp, request);
	if (outcome)
		return outcome;
	if (qp->type == IBV_QPT_UD) {
		datagram_deliver(qp, request);
		return DONE;
	}
	if (request_has_response(request) && !qp->attributes.max_rd_atomic)
		return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	/* Reads keep their order, and a long one is never late. */
	if (request->opcode == MLX5_OPCODE_RDMA_READ && settings.reorder) {
		if (request->local.length <= PIECE_SIZE)
			request->late = qp->sq.late_reads || chance(50);
		else if (!acknowledge_all(qp))
			return MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	}
	outcome = qp->sq.timeouts > qp->attributes.retry_cnt ? NO_ANSWER :
							       responder_serve(qp, request);
	qp->sq.moved = request->moved;
	return outcome >= NO_ANSWER ? retry(qp, outcome) : outcome;
}

static bool must_wait_for_reads(const struct qp *qp, const struct request *request)
{
	return request->control.fm_ce_se & FENCE_MASK & ~MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE ||
	       (request_has_response(request) && qp->sq.late_reads >= qp->attributes.max_rd_atomic);
}

/* Returns false if the request must be tried again. */
static bool start_next(struct qp *qp, struct request *request)
{
	int outcome = request_fetch(qp, request);

	if (outcome == DONE && must_wait_for_reads(qp, request))
		acknowledge_all(qp);
	if (outcome == DONE && qp->state == IBV_QPS_RTS)
		outcome = execute(qp, request);
	if (outcome >= NO_ANSWER)
		return false;
	counts.requests++;
	qp->sq.started += request->blocks;
	qp->sq.moved = qp->sq.timeouts = qp->sq.rnr_naks = 0;
	qp->sq.needs_fence = request->opcode == MLX5_OPCODE_UMR;
	if (outcome == DONE && qp->state == IBV_QPS_RTS && settings.reorder &&
	    (request->late || !STAILQ_EMPTY(&qp->sq.unacknowledged) || chance(25))) {
		await_acknowledgement(qp, request);
		return true;
	}
	if (!acknowledge_all(qp) || (outcome == DONE && qp->state != IBV_QPS_RTS))
		outcome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	complete(qp, request, outcome);
	return true;
}

bool requester_run(struct qp *qp)
{
	struct request request;
	uint64_t bytes = 0;

	if (qp->state != IBV_QPS_RTS)
		acknowledge_all(qp);
	for (int i = 0; qp->sq.started != qp->sq.posted; i++) {
		if (i == TURN_REQUESTS || bytes >= TURN_BYTES)
			return true;
		if (!start_next(qp, &request))
			break;
		bytes += request.local.length;
	}
	return false;
}

void requester_reset(struct qp *qp)
{
	struct request *request;

	while ((request = STAILQ_FIRST(&qp->sq.unacknowledged))) {
		STAILQ_REMOVE_HEAD(&qp->sq.unacknowledged, link);
		free(request);
	}
	timer_stop(&qp->sq.acknowledgement);
	qp->sq = (struct send_queue){ .address = qp->sq.address, .size = qp->sq.size };
	STAILQ_INIT(&qp->sq.unacknowledged);
}
