/* Commands on shared receive queues. */
#include "base/settings.h"
#include "kernel/uverbs.h"
#include "nic/request.h"

static void stop(struct object *object)
{
	CONTAINER(object, struct srq, object)->pd->users--;
}

/* An entry has a link and then the segments, and is a power of two long. */
static uint32_t entry_size(uint32_t segments)
{
	uint32_t size = 2 * SEGMENT_SIZE;

	while (size < (segments + 1) * SEGMENT_SIZE)
		size *= 2;
	return size;
}

int uverbs_create_srq(struct command *command)
{
	const struct ib_uverbs_create_srq *request = command->in;
	const struct mlx5_ib_create_srq *driver = command->driver_in;
	struct ib_uverbs_create_srq_resp *response = command->out;
	struct object *pd = object_find(command->context, OBJECT_PD, request->pd_handle);
	struct srq *srq;
	int err;

	if (settings.no_srq || driver->flags)
		return EOPNOTSUPP;
	if (!pd || request->max_wr >= QUEUE_ENTRIES_MAX || !powerof2(request->max_wr + 1) ||
	    request->max_sge >= RECEIVE_ENTRY_MAX / SEGMENT_SIZE)
		return EINVAL;
	srq = command_create(command, OBJECT_SRQ, sizeof(*srq));
	srq->object.user_handle = request->user_handle;
	srq->object.stop = stop;
	srq->pd = pd;
	pd->users++;
	srq->queue = (struct receive_queue){ .address = driver->buf_addr,
					     .size = request->max_wr + 1,
					     .entry_size = entry_size(request->max_sge) };
	err = object_pin_queue(&srq->object, srq->queue.address,
			       srq->queue.size * srq->queue.entry_size, driver->db_addr);
	if (err) {
		object_destroy(&srq->object);
		return err;
	}
	*response = (struct ib_uverbs_create_srq_resp){ .srq_handle = srq->object.number,
							.max_wr = request->max_wr,
							.max_sge = request->max_sge };
	((struct mlx5_ib_create_srq_resp *)command->driver_out)->srqn = srq->object.number;
	return 0;
}

/* mlx5 can't resize one. */
int uverbs_modify_srq(struct command *command)
{
	const struct ib_uverbs_modify_srq *request = command->in;
	struct srq *srq = object_find(command->context, OBJECT_SRQ, request->srq_handle);

	if (!srq || request->attr_mask & IBV_SRQ_MAX_WR)
		return EINVAL;
	if (request->attr_mask & IBV_SRQ_LIMIT) {
		if (request->srq_limit >= srq->queue.size)
			return EINVAL;
		srq->limit = request->srq_limit;
	}
	return 0;
}

int uverbs_query_srq(struct command *command)
{
	const struct ib_uverbs_query_srq *request = command->in;
	struct ib_uverbs_query_srq_resp *response = command->out;
	struct srq *srq = object_find(command->context, OBJECT_SRQ, request->srq_handle);

	if (!srq)
		return EINVAL;
	response->max_wr = srq->queue.size - 1;
	response->max_sge = srq->queue.entry_size / SEGMENT_SIZE - 1;
	response->srq_limit = srq->limit;
	return 0;
}

int uverbs_destroy_srq(struct command *command)
{
	const struct ib_uverbs_destroy_srq *request = command->in;
	struct ib_uverbs_destroy_srq_resp *response = command->out;

	return command_destroy(command, OBJECT_SRQ, request->srq_handle,
			       &response->events_reported);
}
