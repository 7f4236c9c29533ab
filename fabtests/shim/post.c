/* Checks each work request as hardware would, fails the chosen one, and passes the rest on. */
#include "queues.h"

static bool is_atomic(const struct ibv_send_wr *wr)
{
	return wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static bool is_window_operation(const struct ibv_send_wr *wr)
{
	return wr->opcode == IBV_WR_BIND_MW || wr->opcode == IBV_WR_LOCAL_INV;
}

static size_t checked_length(const struct ibv_sge *sges, int count)
{
	size_t length = 0;

	if (shim_quirks.zero_sge && !count && sges && sges->length)
		shim_violation(
			"a request of no SGEs with a stale first one, which irdma would use");
	for (int i = 0; i < count; i++) {
		if (shim_quirks.zero_sge && !sges[i].length)
			shim_violation("an SGE of length 0, which this device takes for 2 GiB");
		length += sges[i].length;
	}
	return length;
}

static void check_send(const struct shim_qp *qp, const struct ibv_send_wr *wr)
{
	size_t length = checked_length(wr->sg_list, wr->num_sge);
	bool inlined = wr->send_flags & IBV_SEND_INLINE;

	if (qp->posted - qp->retired >= qp->ring_size - 1)
		shim_violation("a post to a send queue whose %u slots are all unreclaimed",
			       qp->cap.max_send_wr);
	if (inlined && length > qp->cap.max_inline_data)
		shim_violation("%zu bytes inline; the limit is %u", length,
			       qp->cap.max_inline_data);
	if (inlined && (is_atomic(wr) || wr->opcode == IBV_WR_RDMA_READ))
		shim_violation("an inline read or atomic");
	if ((uint32_t)wr->num_sge > qp->cap.max_send_sge)
		shim_violation("%d SGEs; the limit is %u", wr->num_sge, qp->cap.max_send_sge);
	if (wr->opcode == IBV_WR_RDMA_READ && shim_over(wr->num_sge, shim_quirks.sge_rd))
		shim_violation("a read of %d SGEs; max_sge_rd is %lu", wr->num_sge,
			       shim_quirks.sge_rd);
	if (shim_over(length, shim_quirks.message_size))
		shim_violation("a request of %zu bytes; max_msg_sz is %lu", length,
			       shim_quirks.message_size);
	if (shim_quirks.no_atomics && is_atomic(wr))
		shim_violation("an atomic on a device without them");
	if (shim_quirks.no_windows && is_window_operation(wr))
		shim_violation("a window operation on a device without windows");
}

static void owe_completion(struct shim_cq *cq)
{
	if (++cq->owed > (size_t)cq->cq->cqe && shim_quirks.slots)
		shim_violation("a flush of %zu requests would overrun a CQ of %d", cq->owed,
			       cq->cq->cqe);
}

/* Write the last byte of `wr` by a request of its own. `wr` then writes it again. */
static void post_tail(struct shim_qp *qp, const struct ibv_send_wr *wr)
{
	size_t length = checked_length(wr->sg_list, wr->num_sge);
	struct ibv_send_wr tail = *wr, *bad;
	struct ibv_sge byte;

	if (length < 2 ||
	    (wr->opcode != IBV_WR_RDMA_WRITE && wr->opcode != IBV_WR_RDMA_WRITE_WITH_IMM))
		return;
	byte = wr->sg_list[wr->num_sge - 1];
	if (!byte.length)
		return;
	byte.addr += byte.length - 1;
	byte.length = 1;
	tail.wr_id |= SHIM_TAIL_MARK;
	tail.opcode = IBV_WR_RDMA_WRITE;
	tail.send_flags &= ~IBV_SEND_SIGNALED;
	tail.sg_list = &byte;
	tail.num_sge = 1;
	tail.wr.rdma.remote_addr += length - 1;
	shim_driver.post_send(qp->qp, &tail, &bad);
}

static int post_one_send(struct shim_qp *qp, const struct ibv_send_wr *wr)
{
	struct ibv_send_wr copy = *wr, *bad;
	struct shim_send *send = &qp->ring[qp->posted % qp->ring_size];
	int error = shim_inject(SHIM_SEND, "ibv_post_send");

	if (error)
		return error;
	if (shim_quirks.no_send_imm && wr->opcode == IBV_WR_SEND_WITH_IMM)
		return EINVAL;
	check_send(qp, wr);
	shim_iwarp_check_send(qp, wr);
	send->wr_id = wr->wr_id;
	send->atomic_result = is_atomic(wr) ? (void *)(uintptr_t)wr->sg_list->addr : NULL;
	copy.next = NULL;
	copy.wr_id = SHIM_SEND_MARK | qp->posted;
	if (shim_quirks.tail_first)
		post_tail(qp, &copy);
	error = shim_driver.post_send(qp->qp, &copy, &bad);
	if (!error || error == EACCES) {
		qp->posted++;
		owe_completion(qp->send_cq);
	}
	return error;
}

/* Report a positive errno the way that the imitated driver does. */
static int report(int error)
{
	if (shim_quirks.minus_one && !shim_quirks.negative_errno) {
		errno = error;
		return -1;
	}
	errno = ENOTTY; /* stale, as from some earlier call */
	return shim_quirks.negative_errno ? -error : error;
}

static struct shim_qp *find(const struct ibv_qp *qp)
{
	struct shim_qp *record = shim_qp_find(qp->context, qp->qp_num);

	if (!record)
		shim_violation("a post to a queue pair that does not exist");
	return record;
}

int shim_post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	struct ibv_send_wr *wr = first;
	struct shim_qp *record;
	int error = 0;

	shim_lock();
	record = find(qp);
	/* With EACCES, Soft-RoCE has queued the request, and would have queued the whole chain. */
	while (wr && (!(error = post_one_send(record, wr)) || error == EACCES))
		wr = wr->next;
	shim_unlock();
	if (!error)
		return 0;
	if (wr != first || !shim_quirks.no_bad_wr)
		*bad = wr;
	return report(error);
}

static int post_one_receive(struct ibv_qp *qp, struct ibv_srq *srq, const struct ibv_recv_wr *wr)
{
	struct ibv_recv_wr copy = *wr, *bad;
	struct shim_qp *record;
	int error = shim_inject(SHIM_RECEIVE, srq ? "ibv_post_srq_recv" : "ibv_post_recv");

	if (error)
		return error;
	checked_length(wr->sg_list, wr->num_sge);
	copy.next = NULL;
	if (!qp)
		return shim_driver.post_srq_recv(srq, &copy, &bad);
	shim_lock();
	record = find(qp);
	error = shim_driver.post_recv(qp, &copy, &bad);
	if (!error) {
		record->receives++;
		owe_completion(record->recv_cq);
	}
	shim_unlock();
	return error;
}

static int post_receives(struct ibv_qp *qp, struct ibv_srq *srq, struct ibv_recv_wr *first,
			 struct ibv_recv_wr **bad)
{
	for (struct ibv_recv_wr *wr = first; wr; wr = wr->next) {
		int error = post_one_receive(qp, srq, wr);

		if (!error)
			continue;
		if (wr != first || !shim_quirks.no_bad_wr)
			*bad = wr;
		return report(error);
	}
	return 0;
}

int shim_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post_receives(qp, NULL, wr, bad);
}

int shim_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post_receives(NULL, srq, wr, bad);
}
