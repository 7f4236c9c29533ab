/* Commands that make and destroy queue pairs. */
#include "base/report.h"
#include "kernel/uverbs.h"
#include "nic/doorbell.h"

enum {
	KNOWN_FLAGS = MLX5_QP_FLAG_SCATTER_CQE | MLX5_QP_FLAG_ALLOW_SCATTER_CQE |
		      MLX5_QP_FLAG_BFREG_INDEX,
	RECEIVE_SHIFT_MAX = 9,
};

static void count_uses(struct qp *qp, int change)
{
	qp->pd->users += change;
	qp->send_cq->object.users += change;
	qp->receive_cq->object.users += change;
	if (qp->srq)
		qp->srq->object.users += change;
	counts.queue_pairs += change;
}

static void stop(struct object *object)
{
	struct qp *qp = CONTAINER(object, struct qp, object);

	qp_reset(qp);
	uar_remove_qp(qp);
	count_uses(qp, -1);
}

static bool is_queue_size(uint32_t size)
{
	return size <= QUEUE_ENTRIES_MAX && powerof2(size);
}

static int find_parts(struct command *command, struct qp *qp)
{
	const struct ib_uverbs_ex_create_qp *request = command_body(command);
	struct context *context = command->context;

	qp->pd = object_find(context, OBJECT_PD, request->pd_handle);
	qp->send_cq = object_find(context, OBJECT_CQ, request->send_cq_handle);
	qp->receive_cq = object_find(context, OBJECT_CQ, request->recv_cq_handle);
	if (request->is_srq)
		qp->srq = object_find(context, OBJECT_SRQ, request->srq_handle);
	if (!qp->pd || !qp->send_cq || !qp->receive_cq || (request->is_srq && !qp->srq))
		return EINVAL;
	count_uses(qp, 1);
	qp->object.stop = stop;
	return 0;
}

/* One buffer holds the receive queue and then the send queue. */
static int place_queues(struct qp *qp, const struct mlx5_ib_create_qp *driver)
{
	uint64_t receive_bytes;

	if (!is_queue_size(driver->sq_wqe_count) || !is_queue_size(driver->rq_wqe_count) ||
	    driver->rq_wqe_shift > RECEIVE_SHIFT_MAX)
		return EINVAL;
	qp->rq = (struct receive_queue){ .address = driver->buf_addr,
					 .size = driver->rq_wqe_count,
					 .entry_size = 1U << driver->rq_wqe_shift };
	receive_bytes = (uint64_t)qp->rq.size * qp->rq.entry_size;
	qp->sq.address = driver->buf_addr + receive_bytes;
	qp->sq.size = driver->sq_wqe_count;
	return object_pin_queue(&qp->object, driver->buf_addr,
				receive_bytes + qp->sq.size * MLX5_SEND_WQE_BB, driver->db_addr);
}

static int give_doorbell(struct command *command, struct qp *qp)
{
	const struct mlx5_ib_create_qp *driver = command->driver_in;
	struct mlx5_ib_create_qp_resp *response = command->driver_out;
	struct uar *uar = command->context->uar;

	if (driver->flags & MLX5_QP_FLAG_BFREG_INDEX)
		return uar_add_qp_dynamic(uar, qp, driver->bfreg_index) ? 0 : EINVAL;
	response->bfreg_index = uar_add_qp(uar, qp);
	return 0;
}

int uverbs_create_qp(struct command *command)
{
	const struct ib_uverbs_ex_create_qp *request = command_body(command);
	const struct mlx5_ib_create_qp *driver = command->driver_in;
	struct ib_uverbs_ex_create_qp_resp *response = command->out;
	struct qp *qp;
	int err;

	if ((request->qp_type != IBV_QPT_RC && request->qp_type != IBV_QPT_UD) ||
	    request->comp_mask || request->create_flags || driver->flags & ~KNOWN_FLAGS)
		return EOPNOTSUPP;
	qp = command_create(command, OBJECT_QP, sizeof(*qp));
	qp->object.user_handle = request->user_handle;
	qp->type = request->qp_type;
	qp->user_index = driver->uidx;
	qp->signals_all = request->sq_sig_all;
	qp->scatters_receives = qp->type == IBV_QPT_RC && driver->flags & MLX5_QP_FLAG_SCATTER_CQE;
	qp->scatters_responses =
		qp->scatters_receives &&
		(qp->signals_all || driver->flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE);
	qp_reset(qp);
	err = find_parts(command, qp) ?: place_queues(qp, driver) ?: give_doorbell(command, qp);
	if (err) {
		object_destroy(&qp->object);
		return err;
	}
	response->base = (struct ib_uverbs_create_qp_resp){
		.qp_handle = qp->object.number,
		.qpn = qp->object.number,
		.max_send_wr = request->max_send_wr,
		.max_recv_wr = request->max_recv_wr,
		.max_send_sge = request->max_send_sge,
		.max_recv_sge = request->max_recv_sge,
		.max_inline_data = request->max_inline_data,
	};
	if (port_ece(command->context->port))
		((struct mlx5_ib_create_qp_resp *)command->driver_out)->ece_options =
			port_ece(command->context->port);
	if (command->out_size >= sizeof(*response))
		response->response_length = sizeof(*response);
	return 0;
}

int uverbs_destroy_qp(struct command *command)
{
	const struct ib_uverbs_destroy_qp *request = command->in;
	struct ib_uverbs_destroy_qp_resp *response = command->out;

	return command_destroy(command, OBJECT_QP, request->qp_handle, &response->events_reported);
}
