/* Decodes send queue entries. One that is malformed is a misuse, and fails its queue pair. */
#include "nic/request.h"

#include "base/report.h"

enum { SHORT_ADDRESS_SIZE = 16, SEGMENTS_MASK = 0x3f };

static int malformed(const struct qp *qp, const struct request *request, const char *fault)
{
	report_misuse(qp->object.process, "queue pair %#x: request %u, with opcode %#x, %s",
		      qp->object.number, request->index, request->opcode, fault);
	return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
}

/* Reads as much as the longest request could take. */
static bool read_entry(const struct qp *qp, struct request *request, size_t blocks)
{
	size_t first = request->index % qp->sq.size, before_wrap = MIN(blocks, qp->sq.size - first);

	return process_read(qp->object.process, qp->sq.address + first * MLX5_SEND_WQE_BB,
			    request->bytes, before_wrap * MLX5_SEND_WQE_BB) &&
	       process_read(qp->object.process, qp->sq.address,
			    request->bytes + before_wrap * MLX5_SEND_WQE_BB,
			    (blocks - before_wrap) * MLX5_SEND_WQE_BB);
}

/* Returns where the data segments start, or 0 if this kind of queue pair lacks the opcode. */
static size_t data_offset(const struct qp *qp, const struct request *request)
{
	size_t control = sizeof(request->control);
	bool reliable = qp->type == IBV_QPT_RC;

	switch (request->opcode) {
	case MLX5_OPCODE_NOP:
		return request->size;
	case MLX5_OPCODE_SEND:
	case MLX5_OPCODE_SEND_IMM:
		if (reliable)
			return control;
		return control + (be32toh(request->address.dqp_dct) & MLX5_EXTENDED_UD_AV ?
					  sizeof(request->address) :
					  SHORT_ADDRESS_SIZE);
	case MLX5_OPCODE_SEND_INVAL:
		return reliable ? control : 0;
	case MLX5_OPCODE_RDMA_WRITE:
	case MLX5_OPCODE_RDMA_WRITE_IMM:
	case MLX5_OPCODE_RDMA_READ:
		return reliable ? control + sizeof(request->remote) : 0;
	case MLX5_OPCODE_ATOMIC_CS:
	case MLX5_OPCODE_ATOMIC_FA:
		return reliable ? control + sizeof(request->remote) + sizeof(request->atomic) : 0;
	case MLX5_OPCODE_UMR:
		return reliable ? MAX(request->size, control + offsetof(struct umr, region)) : 0;
	default:
		return 0;
	}
}

int request_fetch(struct qp *qp, struct request *request)
{
	size_t available = (uint16_t)(qp->sq.posted - qp->sq.started);
	uint32_t first, second;

	request->index = qp->sq.started;
	request->moved = qp->sq.moved;
	request->late = false;
	request->completion = (struct completion){ 0 };
	buffer_clear(&request->local);
	if (!read_entry(qp, request, MIN(available, REQUEST_SIZE_MAX / MLX5_SEND_WQE_BB)))
		return NO_ANSWER;
	first = be32toh(request->control.opmod_idx_opcode);
	second = be32toh(request->control.qpn_ds);
	request->opcode = first & 0xff;
	request->size = (second & SEGMENTS_MASK) * SEGMENT_SIZE;
	request->blocks = howmany(request->size, MLX5_SEND_WQE_BB);
	if (!request->blocks || request->blocks > available) {
		request->blocks = available;
		return malformed(qp, request, "does not end where the doorbell record does");
	}
	if ((uint16_t)(first >> 8) != request->index)
		return malformed(qp, request, "has the index of another");
	if (second >> 8 != qp->object.number)
		return malformed(qp, request, "names another queue pair");
	/* Requests are flushed unread, so a mere marker may be of any kind. */
	if (qp->state != IBV_QPS_RTS)
		return DONE;
	request->data_offset = data_offset(qp, request);
	if (!request->data_offset)
		return malformed(qp, request, "is of a kind that this queue pair lacks");
	if (request->data_offset > request->size)
		return malformed(qp, request, "is too short");
	if (qp->sq.needs_fence && !(request->control.fm_ce_se & FENCE_MASK))
		return malformed(qp, request, "has no fence, but follows a change to a window");
	return DONE;
}

int request_find_data(const struct qp *qp, struct request *request)
{
	unsigned int access = request_has_response(request) ? IBV_ACCESS_LOCAL_WRITE : 0;
	struct buffer *local = &request->local;

	buffer_clear(local);
	for (size_t at = request->data_offset; at < request->size;) {
		const struct mlx5_wqe_data_seg *segment = (void *)(request->bytes + at);
		uint32_t count = be32toh(segment->byte_count), length = count & ~MLX5_INLINE_SEG;

		if (!(count & MLX5_INLINE_SEG)) {
			if (!key_reach_local(qp->pd, segment, access, local))
				return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
			at += sizeof(*segment);
			continue;
		}
		if (access || at + sizeof(count) + length > request->size)
			return malformed(qp, request, "has inline data that it cannot hold");
		buffer_add(local,
			   (struct span){ NULL, (uintptr_t)segment + sizeof(count), length });
		at += roundup(sizeof(count) + length, SEGMENT_SIZE);
	}
	if (local->length > (qp->type == IBV_QPT_RC ? MESSAGE_MAX : PORT_MTU) ||
	    (request_is_atomic(request) && local->length != sizeof(uint64_t)))
		return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
	return DONE;
}

void request_trace(const struct qp *qp, const struct request *request, int outcome)
{
	warnx("process %d, queue pair %#x, request %u: opcode %#04x, %ju bytes%s%s, syndrome %#x",
	      qp->object.process->pid, qp->object.number, request->index, request->opcode,
	      (uintmax_t)request->local.length,
	      request->control.fm_ce_se & FENCE_MASK ? ", fenced" : "",
	      request_is_signalled(request) ? ", signalled" : "", outcome);
}
