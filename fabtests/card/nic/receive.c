/* Decodes receive queue entries, and completes them. */
#include "nic/receive.h"

#include "base/report.h"

static bool read_posted(struct object *owner, struct receive_queue *queue)
{
	uint32_t record[2];
	uint16_t waiting;

	if (!object_read_record(owner, record))
		return false;
	waiting = record[MLX5_RCV_DBR] - queue->taken;
	/* A shared queue's list always keeps one entry. */
	if (waiting > queue->size - (owner->type == OBJECT_SRQ))
		report_misuse(owner->process,
			      "receive queue %#x overran: %u of %u entries are in use",
			      owner->number, waiting, queue->size);
	else
		queue->posted = record[MLX5_RCV_DBR];
	return true;
}

static void advance_shared(struct srq *srq, struct receive *receive)
{
	srq->next = be16toh(receive->link.next_wqe_index);
	if (srq->next >= srq->queue.size)
		report_misuse(srq->object.process, "receive queue %#x links to entry %u of %u",
			      srq->object.number, srq->next, srq->queue.size);
	receive->first = 1;
	if ((uint16_t)(srq->queue.posted - srq->queue.taken) < srq->limit) {
		srq->limit = 0;
		object_raise(&srq->object, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
}

int receive_take(struct qp *qp)
{
	struct srq *srq = qp->srq;
	struct object *owner = srq ? &srq->object : &qp->object;
	struct receive_queue *queue = srq ? &srq->queue : &qp->rq;
	uint16_t known = queue->posted - queue->taken;
	struct receive *receive;

	if (qp->filling)
		return DONE;
	if (!queue->size)
		return NOT_READY;
	if (known <= (srq ? srq->limit : 0) && !read_posted(owner, queue))
		return NO_ANSWER;
	if (queue->posted == queue->taken)
		return NOT_READY;
	receive = qp->filling = allocate(sizeof(*receive));
	receive->index = srq ? srq->next : queue->taken;
	receive->end = queue->entry_size / SEGMENT_SIZE;
	queue->taken++;
	if (!process_read(owner->process,
			  queue->address + receive->index % queue->size * queue->entry_size,
			  receive->segments, queue->entry_size))
		return NO_ANSWER;
	if (srq)
		advance_shared(srq, receive);
	return DONE;
}

int receive_find_room(struct qp *qp, uint64_t length, struct buffer *room)
{
	struct receive *receive = qp->filling;
	const struct object *pd = qp->srq ? qp->srq->pd : qp->pd;
	void *place;

	buffer_clear(room);
	for (unsigned int i = receive->first; i < receive->end && room->length < length; i++) {
		if (be32toh(receive->segments[i].lkey) == MLX5_INVALID_LKEY)
			break;
		if (!key_reach_local(pd, &receive->segments[i], IBV_ACCESS_LOCAL_WRITE, room))
			return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	}
	if (room->length < length)
		return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
	place = qp->scatters_receives ? cq_scatter(qp->receive_cq, &receive->completion, length) :
					NULL;
	if (place) {
		buffer_clear(room);
		buffer_add(room, (struct span){ NULL, (uintptr_t)place, length });
	}
	return DONE;
}

static unsigned int opcode_of(const struct request *request)
{
	switch (request->opcode) {
	case MLX5_OPCODE_RDMA_WRITE_IMM:
		return MLX5_CQE_RESP_WR_IMM;
	case MLX5_OPCODE_SEND_IMM:
		return MLX5_CQE_RESP_SEND_IMM;
	case MLX5_OPCODE_SEND_INVAL:
		return MLX5_CQE_RESP_SEND_INV;
	default:
		return MLX5_CQE_RESP_SEND;
	}
}

static void finish(struct qp *qp, unsigned int opcode, bool solicited)
{
	qp_complete(qp, &qp->filling->completion, opcode, qp->filling->index, solicited);
	free(qp->filling);
	qp->filling = NULL;
}

void receive_complete(struct qp *qp, const struct request *request, uint64_t length)
{
	struct mlx5_cqe64 *entry = &qp->filling->completion.entry;

	entry->byte_cnt = htobe32(length);
	if (request->opcode != MLX5_OPCODE_SEND)
		entry->imm_inval_pkey = request->control.imm;
	finish(qp, opcode_of(request), request->control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED);
}

void receive_fail(struct qp *qp, int syndrome)
{
	qp->filling->completion = (struct completion){ .error.syndrome = syndrome };
	finish(qp, MLX5_CQE_RESP_ERR, false);
}

void receive_flush(struct qp *qp)
{
	while (qp->filling || (!qp->srq && receive_take(qp) == DONE))
		receive_fail(qp, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
}
