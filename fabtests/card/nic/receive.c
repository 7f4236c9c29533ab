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
	const struct mlx5_wqe_srq_next_seg *link = (void *)receive->bytes;

	srq->next = be16toh(link->next_wqe_index);
	if (srq->next >= srq->queue.size)
		report_misuse(srq->object.process, "receive queue %#x links to entry %u of %u",
			      srq->object.number, srq->next, srq->queue.size);
	receive->segments++;
	receive->count--;
	if ((uint16_t)(srq->queue.posted - srq->queue.taken) < srq->limit) {
		srq->limit = 0;
		object_raise(&srq->object, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
}

int receive_take(struct qp *qp, struct receive *receive)
{
	struct srq *srq = qp->srq;
	struct object *owner = srq ? &srq->object : &qp->object;
	struct receive_queue *queue = srq ? &srq->queue : &qp->rq;
	uint16_t known = queue->posted - queue->taken;

	if (!queue->size)
		return NOT_READY;
	if (known <= (srq ? srq->limit : 0) && !read_posted(owner, queue))
		return NO_ANSWER;
	if (queue->posted == queue->taken)
		return NOT_READY;
	receive->index = srq ? srq->next : queue->taken;
	if (!process_read(owner->process,
			  queue->address + receive->index % queue->size * queue->entry_size,
			  receive->bytes, queue->entry_size))
		return NO_ANSWER;
	queue->taken++;
	receive->segments = (void *)receive->bytes;
	receive->count = queue->entry_size / SEGMENT_SIZE;
	receive->completion = (struct completion){ 0 };
	if (srq)
		advance_shared(srq, receive);
	return DONE;
}

int receive_find_room(struct qp *qp, struct receive *receive, uint64_t length, struct buffer *room)
{
	const struct object *pd = qp->srq ? qp->srq->pd : qp->pd;
	void *place;

	buffer_clear(room);
	for (unsigned int i = 0; i < receive->count && room->length < length; i++) {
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

void receive_complete(struct qp *qp, struct receive *receive, const struct request *request,
		      uint64_t length)
{
	receive->completion.entry.byte_cnt = htobe32(length);
	if (request->opcode != MLX5_OPCODE_SEND)
		receive->completion.entry.imm_inval_pkey = request->control.imm;
	qp_complete(qp, &receive->completion, opcode_of(request), receive->index,
		    request->control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED);
}

void receive_fail(struct qp *qp, struct receive *receive, int syndrome)
{
	receive->completion = (struct completion){ .error.syndrome = syndrome };
	qp_complete(qp, &receive->completion, MLX5_CQE_RESP_ERR, receive->index, false);
}

void receive_flush(struct qp *qp)
{
	struct receive receive;

	while (receive_take(qp, &receive) == DONE)
		receive_fail(qp, &receive, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
}
