/* Commands on completion queues and their channels. */
#include "nic/cq.h"
#include "kernel/uverbs.h"

static const struct file_operations channel_operations;

int uverbs_create_channel(struct command *command)
{
	file_open(command->call, &channel_operations, NULL);
	return 0;
}

static bool is_ring_size(uint64_t size)
{
	return size <= CQ_ENTRIES_MAX && powerof2(size);
}

static void stop(struct object *object)
{
	cq_stop(CONTAINER(object, struct cq, object));
}

int uverbs_create_cq(struct command *command)
{
	const struct ib_uverbs_ex_create_cq *request = command_body(command);
	const struct mlx5_ib_create_cq *driver = command->driver_in;
	struct ib_uverbs_ex_create_cq_resp *response = command->out;
	struct file *channel = NULL;
	struct cq *cq;
	int err;

	if (request->comp_channel >= 0) {
		channel = file_of_descriptor(command->call->process, request->comp_channel);
		if (!channel || channel->operations != &channel_operations)
			return EBADF;
	}
	if (!is_ring_size(request->cqe + 1UL) || request->comp_vector ||
	    (driver->cqe_size != 64 && driver->cqe_size != 128))
		return EINVAL;
	if (driver->cqe_comp_en || request->flags & ~IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN)
		return EOPNOTSUPP;
	cq = command_create(command, OBJECT_CQ, sizeof(*cq));
	cq->object.user_handle = request->user_handle;
	cq->object.stop = stop;
	cq->address = driver->buf_addr;
	cq->size = request->cqe + 1;
	cq->entry_size = driver->cqe_size;
	cq->may_overrun = request->flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
	err = object_pin_queue(&cq->object, cq->address, (uint64_t)cq->size * cq->entry_size,
			       driver->db_addr);
	if (err) {
		object_destroy(&cq->object);
		return err;
	}
	cq_start(cq, channel);
	response->base.cq_handle = cq->object.number;
	response->base.cqe = request->cqe;
	if (command->out_size >= sizeof(*response))
		response->response_length = sizeof(*response);
	((struct mlx5_ib_create_cq_resp *)command->driver_out)->cqn = cq->object.number;
	return 0;
}

int uverbs_resize_cq(struct command *command)
{
	const struct ib_uverbs_resize_cq *request = command->in;
	const struct mlx5_ib_resize_cq *driver = command->driver_in;
	struct ib_uverbs_resize_cq_resp *response = command->out;
	struct cq *cq = object_find(command->context, OBJECT_CQ, request->cq_handle);

	if (!cq || !is_ring_size(request->cqe + 1UL) || driver->cqe_size != cq->entry_size)
		return EINVAL;
	response->cqe = request->cqe;
	return cq_resize(cq, driver->buf_addr, request->cqe + 1);
}

int uverbs_destroy_cq(struct command *command)
{
	const struct ib_uverbs_destroy_cq *request = command->in;
	struct ib_uverbs_destroy_cq_resp *response = command->out;
	struct cq *cq = object_find(command->context, OBJECT_CQ, request->cq_handle);

	if (cq && !cq->object.users)
		response->comp_events_reported = cq_stop(cq);
	return command_destroy(command, OBJECT_CQ, request->cq_handle,
			       &response->async_events_reported);
}
