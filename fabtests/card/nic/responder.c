/* Executes a request at its target. An error there fails both ends. */
#include "nic/responder.h"

#include "base/report.h"
#include "nic/receive.h"

struct qp *responder_of(const struct qp *requester)
{
	const struct port *from = requester->object.context->port;
	const struct port *to = requester->peer_port;
	struct qp *qp = object_find(NULL, OBJECT_QP, requester->attributes.dest_qp_num);

	if (!qp || qp->type != IBV_QPT_RC || qp->object.context->port != to ||
	    !port_reaches(from, to) || qp->object.process->gone)
		return NULL;
	if (qp->state != IBV_QPS_RTR && qp->state != IBV_QPS_RTS)
		return NULL;
	if (qp->attributes.dest_qp_num != requester->object.number || qp->peer_port != from)
		return NULL;
	return qp;
}

static int refuse(struct qp *qp, int syndrome)
{
	object_raise(&qp->object, syndrome == MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR ?
					  IBV_EVENT_QP_ACCESS_ERR :
					  IBV_EVENT_QP_REQ_ERR);
	qp_fail(qp);
	return syndrome;
}

/* The key of an empty transfer is not looked at. */
static int find_target(struct qp *qp, const struct request *request, unsigned int access,
		       struct buffer *target)
{
	uint64_t length = request->local.length;

	buffer_clear(target);
	if (!(qp->attributes.qp_access_flags & access) ||
	    (request_has_response(request) && !qp->attributes.max_dest_rd_atomic))
		return refuse(qp, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
	if (length && !key_reach_remote(qp, &request->remote, length, access, target))
		return refuse(qp, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
	return DONE;
}

static int move_piece(struct request *request, const struct buffer *to, const struct buffer *from)
{
	uint64_t length = MIN(request->local.length - request->moved, PIECE_SIZE);

	if (!buffer_copy(to, from, request->moved, length))
		return NO_ANSWER;
	request->moved += length;
	return request->moved < request->local.length ? UNFINISHED : DONE;
}

static int refuse_message(struct qp *qp, int syndrome)
{
	receive_fail(qp, syndrome);
	qp_fail(qp);
	return syndrome == MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR ?
		       MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR :
		       MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
}

static int serve_send(struct qp *qp, struct request *request)
{
	struct buffer room;
	int outcome = receive_take(qp);

	if (outcome)
		return outcome;
	outcome = receive_find_room(qp, request->local.length, &room);
	if (outcome)
		return refuse_message(qp, outcome);
	outcome = move_piece(request, &room, &request->local);
	if (outcome)
		return outcome;
	if (request->opcode == MLX5_OPCODE_SEND_INVAL &&
	    !key_invalidate_window(qp, be32toh(request->control.imm)))
		return refuse_message(qp, MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR);
	receive_complete(qp, request, request->local.length);
	return DONE;
}

static int serve_write(struct qp *qp, struct request *request)
{
	struct buffer target;
	int outcome = find_target(qp, request, IBV_ACCESS_REMOTE_WRITE, &target);

	if (!outcome)
		outcome = move_piece(request, &target, &request->local);
	if (outcome || request->opcode == MLX5_OPCODE_RDMA_WRITE)
		return outcome;
	outcome = receive_take(qp);
	if (!outcome)
		receive_complete(qp, request, request->local.length);
	return outcome;
}

static int serve_read(struct qp *qp, struct request *request)
{
	struct buffer source;
	int outcome = find_target(qp, request, IBV_ACCESS_REMOTE_READ, &source);

	return outcome ? outcome : move_piece(request, &request->local, &source);
}

/* It is atomic among the card's own operations, and not against the processor's. */
static int serve_atomic(struct qp *qp, const struct request *request)
{
	uint64_t before, after = be64toh(request->atomic.swap_add);
	bool adding = request->opcode == MLX5_OPCODE_ATOMIC_FA;
	struct buffer target;
	int outcome;

	if (be64toh(request->remote.raddr) % sizeof(before))
		return refuse(qp, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
	outcome = find_target(qp, request, IBV_ACCESS_REMOTE_ATOMIC, &target);
	if (outcome)
		return outcome;
	if (!buffer_read(&target, 0, &before, sizeof(before)))
		return NO_ANSWER;
	if (adding)
		after += before;
	if (adding || before == be64toh(request->atomic.compare))
		buffer_write(&target, 0, &after, sizeof(after));
	buffer_write(&request->local, 0, &before, sizeof(before));
	return DONE;
}

static int serve(struct qp *qp, struct request *request)
{
	switch (request->opcode) {
	case MLX5_OPCODE_RDMA_WRITE:
	case MLX5_OPCODE_RDMA_WRITE_IMM:
		return serve_write(qp, request);
	case MLX5_OPCODE_RDMA_READ:
		return request->late ? DONE : serve_read(qp, request);
	case MLX5_OPCODE_ATOMIC_CS:
	case MLX5_OPCODE_ATOMIC_FA:
		return serve_atomic(qp, request);
	default:
		return serve_send(qp, request);
	}
}

int responder_serve(struct qp *requester, struct request *request)
{
	struct qp *qp = responder_of(requester);
	int outcome;

	if (!qp || (qp->attributes.rq_psn ^ requester->attributes.sq_psn) & PSN_MASK)
		return NO_ANSWER;
	if (qp->ece != requester->ece)
		report_misuse(qp->object.process,
			      "queue pair %#x has ECE options %#x, and its peer %#x",
			      qp->object.number, qp->ece, requester->ece);
	if (qp->state == IBV_QPS_RTR && !qp->has_received)
		object_raise(&qp->object, IBV_EVENT_COMM_EST);
	qp->has_received = true;
	outcome = serve(qp, request);
	if (outcome == DONE) {
		qp->attributes.rq_psn++;
		requester->attributes.sq_psn++;
	}
	return outcome;
}

int responder_finish_read(struct qp *requester, struct request *request)
{
	struct qp *qp = responder_of(requester);

	return qp ? serve_read(qp, request) : NO_ANSWER;
}
