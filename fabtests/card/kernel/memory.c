/* Commands on protection domains, regions and windows. */
#include "base/report.h"
#include "base/settings.h"
#include "kernel/uverbs.h"
#include "nic/key.h"

int uverbs_alloc_pd(struct command *command)
{
	struct ib_uverbs_alloc_pd_resp *response = command->out;
	struct mlx5_ib_alloc_pd_resp *driver = command->driver_out;
	struct object *pd = command_create(command, OBJECT_PD, sizeof(*pd));

	response->pd_handle = driver->pdn = pd->number;
	return 0;
}

int uverbs_dealloc_pd(struct command *command)
{
	const struct ib_uverbs_dealloc_pd *request = command->in;

	return command_destroy(command, OBJECT_PD, request->pd_handle, NULL);
}

int uverbs_reg_mr(struct command *command)
{
	const struct ib_uverbs_reg_mr *request = command->in;
	struct ib_uverbs_reg_mr_resp *response = command->out;
	struct object *pd = object_find(command->context, OBJECT_PD, request->pd_handle);
	unsigned int access = request->access_flags;
	struct key *region;
	struct pin pin;
	int err;

	if (!pd || (request->start ^ request->hca_va) % PAGE ||
	    (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
	     !(access & IBV_ACCESS_LOCAL_WRITE)))
		return EINVAL;
	if (access & IBV_ACCESS_ON_DEMAND)
		return EOPNOTSUPP;
	err = process_pin(command->call->process, request->start, request->length, &pin);
	if (err)
		return err;
	counts.registrations++;
	region = key_create(pd, command->call->process);
	region->object.pin = pin;
	region->valid = true;
	region->access = access;
	region->start = request->hca_va;
	region->length = request->length;
	region->address = request->start;
	response->mr_handle = region->object.number;
	response->lkey = response->rkey = key_value(region);
	return 0;
}

int uverbs_alloc_mw(struct command *command)
{
	const struct ib_uverbs_alloc_mw *request = command->in;
	struct ib_uverbs_alloc_mw_resp *response = command->out;
	struct object *pd = object_find(command->context, OBJECT_PD, request->pd_handle);
	struct key *window;

	if (settings.no_windows)
		return EOPNOTSUPP;
	if (!pd || (request->mw_type != IBV_MW_TYPE_1 && request->mw_type != IBV_MW_TYPE_2))
		return EINVAL;
	window = key_create(pd, command->call->process);
	window->window_type = request->mw_type;
	response->mw_handle = window->object.number;
	response->rkey = key_value(window);
	return 0;
}

/* As on mlx5, a region may go while a window is bound to it. The window then reaches nothing. */
int uverbs_free_key(struct command *command)
{
	const uint32_t *handle = command->in;

	return command_destroy(command, OBJECT_KEY, *handle, NULL);
}
