/* The collective calls: checks each, and gives its schedule to the group. */
#include "coll/collective.h"
#include "api/ep/gpu.h"
#include "api/ep/submit.h"
#include "base/log.h"
#include "coll/join.h"
#include <stdlib.h>
#include <string.h>

/* So that no length overflows, even that of all the members' parts together. */
#define MEMBERS_MAX ((size_t)1 << 24)
#define BYTES_MAX ((size_t)1 << 31)

#define ACCEPTED_FLAGS (FI_COMPLETION | FI_INJECT | FI_MORE | WEFT_LEVEL_FLAGS)

struct call {
	enum fi_collective_op kind;
	const void *input;
	void *result;
	size_t count;
	fi_addr_t group, root;
	enum fi_datatype datatype;
	enum fi_op op;
	uint64_t flags;
	void *context;
	const void *input_desc, *result_desc;
};

static bool supported(enum fi_collective_op kind, enum fi_datatype datatype, enum fi_op op)
{
	switch (kind) {
	case FI_BARRIER:
		return true;
	case FI_BROADCAST:
	case FI_ALLGATHER:
	case FI_SCATTER:
	case FI_GATHER:
		return weft_arith_size(datatype);
	case FI_ALLREDUCE:
	case FI_REDUCE:
		return op <= FI_BXOR && weft_arith_valid(datatype, op, WEFT_ATOMIC_PLAIN);
	default:
		return false;
	}
}

int weft_collective_query(struct fid_domain *fid, enum fi_collective_op kind,
			  struct fi_collective_attr *attr, uint64_t flags)
{
	const struct weft_domain *domain = weft_container(fid, struct weft_domain, fid);
	size_t size;

	if (!attr || attr->mode)
		return -FI_EINVAL;
	/* As a flag, FI_SCATTER asks about reduce-scatter. */
	if (flags && flags != FI_SCATTER)
		return -FI_EBADFLAGS;
	if (flags || weft_info_flavor(domain->info) != WEFT_RDM ||
	    !supported(kind, attr->datatype, attr->op))
		return -FI_EOPNOTSUPP;
	size = kind == FI_BARRIER ? 0 : weft_arith_size(attr->datatype);
	attr->datatype_attr = (struct fi_atomic_attr){ size ? BYTES_MAX / size : 0, size };
	attr->max_members = MEMBERS_MAX;
	return 0;
}

static bool has_root(enum fi_collective_op kind)
{
	return kind == FI_BROADCAST || kind == FI_REDUCE || kind == FI_SCATTER || kind == FI_GATHER;
}

static bool lacks_buffer(const struct weft_collective *plan)
{
	bool root = plan->rank == plan->root;
	bool gives = plan->kind != FI_SCATTER || root;
	bool gets = (plan->kind != FI_REDUCE && plan->kind != FI_GATHER) || root;

	return plan->len && ((gives && !plan->input) || (gets && !plan->result));
}

/* How many bytes this member puts in. */
static size_t input_len(const struct weft_collective *plan)
{
	if (plan->kind != FI_BROADCAST && plan->kind != FI_SCATTER)
		return plan->len;
	if (plan->rank != plan->root)
		return 0;
	return plan->kind == FI_SCATTER ? plan->len * plan->size : plan->len;
}

static void use_copy(struct weft_collective *plan, void *copy, size_t len)
{
	plan->input = memcpy(copy, plan->input, len);
	if (plan->kind == FI_BROADCAST)
		plan->result = copy;
}

/* Under the lock. */
static int add_to_group(struct weft_ep *ep, const struct call *call, size_t len)
{
	struct weft_group *group = weft_join_find(ep, call->group);
	struct weft_collective plan = { call->kind, 0, 0, 0, call->input, call->result, len };
	struct weft_group_op *op;
	size_t injected;

	if (!group || group->rank == WEFT_NO_RANK) {
		weft_warn(
			"the endpoint is not a member of that group: join it, and use fi_mc_addr");
		return -FI_EINVAL;
	}
	plan.size = group->size;
	plan.rank = group->rank;
	plan.root = has_root(call->kind) ? weft_join_rank(group, call->root) : 0;
	if (plan.root == WEFT_NO_RANK) {
		weft_warn("the root must be the address, in the AV, of a member of the group");
		return -FI_EINVAL;
	}
	if (lacks_buffer(&plan))
		return -FI_EINVAL;
	injected = call->flags & FI_INJECT ? input_len(&plan) : 0;
	if (injected > ep->inject_size)
		return -FI_EMSGSIZE;
	op = malloc(sizeof(*op) + injected);
	if (!op)
		return -FI_ENOMEM;
	*op = (struct weft_group_op){
		.len = len,
		.datatype = call->datatype,
		.op = call->op,
		.context = call->context,
		.flags = FI_COLLECTIVE | weft_submit_completion(ep, call->flags & FI_COMPLETION),
	};
	if (injected)
		use_copy(&plan, op->injected, injected);
	if (weft_schedule_plan(&op->schedule, &plan)) {
		free(op);
		return -FI_ENOMEM;
	}
	weft_group_add(group, op);
	return 0;
}

static ssize_t start(struct fid_ep *fid, struct call call)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	size_t size = call.kind == FI_BARRIER ? 0 : weft_arith_size(call.datatype);
	int err = weft_submit_flags(&call.flags, ACCEPTED_FLAGS);

	if ((ep->unable & FI_COLLECTIVE) || !supported(call.kind, call.datatype, call.op))
		err = -FI_EOPNOTSUPP;
	else if (size && call.count > BYTES_MAX / size)
		err = -FI_EMSGSIZE;
	else if (ep->domain->hmem &&
		 (weft_desc_is_gpu(call.input_desc) || weft_desc_is_gpu(call.result_desc)))
		err = weft_gpu_refuse("collectives");
	if (err || !ep->enabled)
		return weft_submit_refuse(ep, err);
	weft_lock_enter(ep->lock);
	err = add_to_group(ep, &call, call.count * size);
	weft_loop_flush(ep->loop);
	weft_lock_leave(ep->lock);
	return err;
}

static ssize_t barrier2(struct fid_ep *fid, fi_addr_t group, uint64_t flags, void *context)
{
	return start(fid, (struct call){ FI_BARRIER, NULL, NULL, 0, group, 0, FI_VOID, FI_NOOP,
					 flags, context, NULL, NULL });
}

static ssize_t barrier(struct fid_ep *fid, fi_addr_t group, void *context)
{
	return barrier2(fid, group, weft_handle_of(fid)->tx_flags & FI_COMPLETION, context);
}

static ssize_t broadcast(struct fid_ep *fid, void *buf, size_t count, void *desc, fi_addr_t group,
			 fi_addr_t root, enum fi_datatype datatype, uint64_t flags, void *context)
{
	return start(fid, (struct call){ FI_BROADCAST, buf, buf, count, group, root, datatype,
					 FI_NOOP, flags, context, desc, desc });
}

static ssize_t alltoall(struct fid_ep *fid, const void *buf, size_t count, void *desc, void *result,
			void *result_desc, fi_addr_t group, enum fi_datatype datatype,
			uint64_t flags, void *context)
{
	return weft_submit_refuse(weft_handle_of(fid)->ep, -FI_EOPNOTSUPP);
}

static ssize_t allreduce(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			 void *result, void *result_desc, fi_addr_t group,
			 enum fi_datatype datatype, enum fi_op op, uint64_t flags, void *context)
{
	return start(fid, (struct call){ FI_ALLREDUCE, buf, result, count, group, 0, datatype, op,
					 flags, context, desc, result_desc });
}

static ssize_t allgather(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			 void *result, void *result_desc, fi_addr_t group,
			 enum fi_datatype datatype, uint64_t flags, void *context)
{
	return start(fid, (struct call){ FI_ALLGATHER, buf, result, count, group, 0, datatype,
					 FI_NOOP, flags, context, desc, result_desc });
}

static ssize_t reduce_scatter(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			      void *result, void *result_desc, fi_addr_t group,
			      enum fi_datatype datatype, enum fi_op op, uint64_t flags,
			      void *context)
{
	return weft_submit_refuse(weft_handle_of(fid)->ep, -FI_EOPNOTSUPP);
}

static ssize_t reduce(struct fid_ep *fid, const void *buf, size_t count, void *desc, void *result,
		      void *result_desc, fi_addr_t group, fi_addr_t root, enum fi_datatype datatype,
		      enum fi_op op, uint64_t flags, void *context)
{
	return start(fid, (struct call){ FI_REDUCE, buf, result, count, group, root, datatype, op,
					 flags, context, desc, result_desc });
}

static ssize_t scatter(struct fid_ep *fid, const void *buf, size_t count, void *desc, void *result,
		       void *result_desc, fi_addr_t group, fi_addr_t root,
		       enum fi_datatype datatype, uint64_t flags, void *context)
{
	return start(fid, (struct call){ FI_SCATTER, buf, result, count, group, root, datatype,
					 FI_NOOP, flags, context, desc, result_desc });
}

static ssize_t gather(struct fid_ep *fid, const void *buf, size_t count, void *desc, void *result,
		      void *result_desc, fi_addr_t group, fi_addr_t root, enum fi_datatype datatype,
		      uint64_t flags, void *context)
{
	return start(fid, (struct call){ FI_GATHER, buf, result, count, group, root, datatype,
					 FI_NOOP, flags, context, desc, result_desc });
}

static ssize_t described(struct fid_ep *fid, const struct fi_msg_collective *msg,
			 struct fi_ioc *resultv, void **result_desc, size_t result_count,
			 uint64_t flags)
{
	struct fi_ioc input = { 0 }, result = { 0 };

	if (!msg || msg->iov_count > 1 || result_count > 1)
		return weft_submit_refuse(weft_handle_of(fid)->ep, -FI_EINVAL);
	if (msg->iov_count && msg->msg_iov)
		input = msg->msg_iov[0];
	if (result_count && resultv)
		result = resultv[0];
	if (msg->coll == FI_BROADCAST)
		result = input;
	return start(fid,
		     (struct call){ msg->coll, input.addr, result.addr,
				    msg->coll == FI_SCATTER ? result.count : input.count,
				    msg->coll_addr, msg->root_addr, msg->datatype, msg->op, flags,
				    msg->context, msg->iov_count && msg->desc ? *msg->desc : NULL,
				    result_count && result_desc ? *result_desc : NULL });
}

struct fi_ops_collective weft_collective_ops = {
	.size = sizeof(struct fi_ops_collective),
	.barrier = barrier,
	.broadcast = broadcast,
	.alltoall = alltoall,
	.allreduce = allreduce,
	.allgather = allgather,
	.reduce_scatter = reduce_scatter,
	.reduce = reduce,
	.scatter = scatter,
	.gather = gather,
	.msg = described,
	.barrier2 = barrier2,
};
