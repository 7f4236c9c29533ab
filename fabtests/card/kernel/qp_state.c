/* Commands that change and report a queue pair's state. */
#include "base/report.h"
#include "kernel/uverbs.h"
#include "nic/request.h"

enum {
	PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	RC_RECEIVING = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	RC_SENDING = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		     IBV_QP_MAX_QP_RD_ATOMIC,
	RC_ADJUSTABLE = IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER,
};

/* The specification's table, less draining and alternate paths. */
static const struct transition {
	enum ibv_qp_type type;
	enum ibv_qp_state from, to;
	uint32_t required, optional;
} transitions[] = {
	{ IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT, PLACE | IBV_QP_ACCESS_FLAGS, 0 },
	{ IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_INIT, 0, PLACE | IBV_QP_ACCESS_FLAGS },
	{ IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR, RC_RECEIVING,
	  IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS },
	{ IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS, RC_SENDING, RC_ADJUSTABLE },
	{ IBV_QPT_RC, IBV_QPS_RTS, IBV_QPS_RTS, 0, RC_ADJUSTABLE },
	{ IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, PLACE | IBV_QP_QKEY, 0 },
	{ IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_INIT, 0, PLACE | IBV_QP_QKEY },
	{ IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY },
	{ IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_QKEY },
	{ IBV_QPT_UD, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_QKEY },
	{ IBV_QPT_UD, IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_QKEY },
};

/* The attributes that a change and a query both have, under the same names. */
#define EACH_ATTRIBUTE(DO) \
	DO(IBV_QP_AV, dest) \
	DO(IBV_QP_QKEY, qkey) \
	DO(IBV_QP_RQ_PSN, rq_psn) \
	DO(IBV_QP_SQ_PSN, sq_psn) \
	DO(IBV_QP_DEST_QPN, dest_qp_num) \
	DO(IBV_QP_ACCESS_FLAGS, qp_access_flags) \
	DO(IBV_QP_PATH_MTU, path_mtu) \
	DO(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic) \
	DO(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic) \
	DO(IBV_QP_MIN_RNR_TIMER, min_rnr_timer) \
	DO(IBV_QP_PORT, port_num) \
	DO(IBV_QP_PKEY_INDEX, pkey_index) \
	DO(IBV_QP_TIMEOUT, timeout) \
	DO(IBV_QP_RETRY_CNT, retry_cnt) \
	DO(IBV_QP_RNR_RETRY, rnr_retry)

static bool is_allowed(const struct qp *qp, enum ibv_qp_state to, uint32_t mask)
{
	mask &= ~(IBV_QP_STATE | IBV_QP_CUR_STATE);
	if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
		return !mask && (to == IBV_QPS_RESET || qp->state != IBV_QPS_RESET);
	for (size_t i = 0; i < COUNT_OF(transitions); i++) {
		const struct transition *transition = &transitions[i];

		if (transition->type == qp->type && transition->from == qp->state &&
		    transition->to == to)
			return (mask & ~transition->optional) == transition->required;
	}
	return false;
}

static bool are_in_range(const struct ib_uverbs_modify_qp *attributes)
{
	return attributes->port_num <= 1 && !attributes->pkey_index &&
	       attributes->path_mtu <= IBV_MTU_4096 && attributes->max_rd_atomic <= READS_MAX &&
	       attributes->max_dest_rd_atomic <= READS_MAX && attributes->min_rnr_timer < 32 &&
	       attributes->timeout < 32 && attributes->retry_cnt < 8 && attributes->rnr_retry < 8 &&
	       !(attributes->dest.is_global && attributes->dest.sgid_index >= PORT_GIDS);
}

/* The card keeps those of the options that it has, and says which. */
static void agree(struct command *command, struct qp *qp)
{
	const struct mlx5_ib_modify_qp *driver = command->driver_in;
	struct mlx5_ib_modify_qp_resp *response = command->driver_out;

	response->ece_options = qp->ece = driver->ece_options & port_ece(command->context->port);
	counts.ece_agreements += qp->ece != 0;
}

int uverbs_modify_qp(struct command *command)
{
	const struct ib_uverbs_modify_qp *request =
		command->extended ? command_body(command) : command->in;
	struct qp *qp = object_find(command->context, OBJECT_QP, request->qp_handle);
	struct ib_uverbs_modify_qp attributes;
	enum ibv_qp_state state;

	if (!qp)
		return EINVAL;
	state = request->attr_mask & IBV_QP_STATE ? request->qp_state : qp->state;
	attributes = qp->attributes;
#define TAKE(bit, name) \
	if (request->attr_mask & (bit)) \
		attributes.name = request->name;
	EACH_ATTRIBUTE(TAKE)
	if (!is_allowed(qp, state, request->attr_mask) || !are_in_range(&attributes) ||
	    (request->attr_mask & IBV_QP_PORT && !request->port_num))
		return EINVAL;
	qp->attributes = attributes;
	if (command->extended && state == IBV_QPS_RTR)
		agree(command, qp);
	qp->peer_port = port_of_route(attributes.dest.dlid, attributes.dest.dgid);
	if (state == IBV_QPS_RESET)
		qp_reset(qp);
	else if (state == IBV_QPS_ERR)
		qp_fail(qp);
	else
		qp->state = state;
	return 0;
}

int uverbs_query_qp(struct command *command)
{
	const struct ib_uverbs_query_qp *request = command->in;
	struct ib_uverbs_query_qp_resp *response = command->out;
	const struct qp *qp = object_find(command->context, OBJECT_QP, request->qp_handle);

	if (!qp)
		return EINVAL;
#define GIVE(bit, name) response->name = qp->attributes.name;
	EACH_ATTRIBUTE(GIVE)
	response->rq_psn &= PSN_MASK;
	response->sq_psn &= PSN_MASK;
	response->qp_state = response->cur_qp_state = qp->state;
	response->max_recv_wr = qp->rq.size;
	response->max_recv_sge = qp->rq.size ? qp->rq.entry_size / SEGMENT_SIZE : 0;
	response->sq_sig_all = qp->signals_all;
	return 0;
}
