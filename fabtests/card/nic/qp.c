/* Shares the card among the queue pairs that have work. */
#include "nic/qp.h"

#include "base/report.h"
#include "base/settings.h"
#include "nic/receive.h"
#include "nic/requester.h"

#define REORDER_DELAY_MAX (200 * MICROSECOND)

/* No doorbell tells of a new receive, so a failed queue pair looks for them. */
#define FLUSH_INTERVAL (5 * MILLISECOND)

static TAILQ_HEAD(, qp) waiting = TAILQ_HEAD_INITIALIZER(waiting);
static size_t waiting_count;

bool qp_read_posted(struct qp *qp)
{
	uint32_t record[2];
	uint16_t posted, in_use;

	if (!object_read_record(&qp->object, record))
		return false;
	posted = record[MLX5_SND_DBR];
	in_use = posted - qp->sq.reported;
	if (in_use > qp->sq.size || in_use < (uint16_t)(qp->sq.posted - qp->sq.reported)) {
		report_misuse(qp->object.process,
			      "queue pair %#x overran its send queue: %u of %u blocks are in use",
			      qp->object.number, in_use, qp->sq.size);
		return false;
	}
	qp->sq.posted = posted;
	return true;
}

static void resume(struct timer *timer)
{
	qp_wake(CONTAINER(timer, struct qp, pause));
}

void qp_wake(struct qp *qp)
{
	if (qp->state == IBV_QPS_ERR)
		timer_stop(&qp->pause);
	if (qp->wants_turn || qp->pause.due)
		return;
	qp->wants_turn = true;
	TAILQ_INSERT_TAIL(&waiting, qp, turn_link);
	waiting_count++;
}

static void leave_line(struct qp *qp)
{
	if (!qp->wants_turn)
		return;
	qp->wants_turn = false;
	TAILQ_REMOVE(&waiting, qp, turn_link);
	waiting_count--;
}

void qp_pause(struct qp *qp, int64_t delay)
{
	leave_line(qp);
	timer_start(&qp->pause, delay, resume);
}

void qp_fail(struct qp *qp)
{
	qp->state = IBV_QPS_ERR;
	qp_read_posted(qp);
	qp_wake(qp);
}

void qp_reset(struct qp *qp)
{
	leave_line(qp);
	timer_stop(&qp->pause);
	requester_reset(qp);
	free(qp->filling);
	qp->filling = NULL;
	qp->rq.posted = qp->rq.taken = 0;
	qp->has_received = qp->has_left_srq = false;
	qp->state = IBV_QPS_RESET;
}

void qp_complete(struct qp *qp, struct completion *completion, unsigned int opcode, uint16_t index,
		 bool solicited)
{
	bool sent = opcode == MLX5_CQE_REQ || opcode == MLX5_CQE_REQ_ERR;

	completion->entry.srqn_uidx = htobe32(qp->user_index);
	completion->entry.sop_drop_qpn |= htobe32(qp->object.number);
	completion->entry.wqe_counter = htobe16(index);
	cq_add(sent ? qp->send_cq : qp->receive_cq, completion, opcode, solicited);
}

static void flush_receives(struct qp *qp)
{
	receive_flush(qp);
	if (qp->srq && !qp->has_left_srq) {
		qp->has_left_srq = true;
		if (!settings.no_last_request)
			object_raise(&qp->object, IBV_EVENT_QP_LAST_WQE_REACHED);
	} else if (qp->rq.size) {
		qp_pause(qp, FLUSH_INTERVAL);
	}
}

static void take_turn(struct qp *qp)
{
	if (qp->state == IBV_QPS_RTS && settings.reorder && chance(10)) {
		qp_pause(qp, random() % REORDER_DELAY_MAX);
		return;
	}
	if (requester_run(qp))
		qp_wake(qp);
	else if (qp->state == IBV_QPS_ERR && !qp->wants_turn)
		flush_receives(qp);
}

bool qps_take_turns(void)
{
	size_t turns = waiting_count;
	struct qp *qp;

	for (size_t i = 0; i < turns && (qp = TAILQ_FIRST(&waiting)); i++) {
		leave_line(qp);
		take_turn(qp);
	}
	return turns;
}
