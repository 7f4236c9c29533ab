/* Wraps the device and its simple objects, and reports the imitated limits and features. */
#include "queues.h"

struct ibv_context_ops shim_driver;
static struct verbs_context extended_driver;

static void lower(int *value, unsigned long limit)
{
	if (shim_over((unsigned long)*value, limit))
		*value = (int)limit;
}

static void imitate_device(const struct ibv_context *context, struct ibv_device_attr *attr)
{
	lower(&attr->max_sge, shim_quirks.sge);
	lower(&attr->max_srq_sge, shim_quirks.sge);
	lower(&attr->max_sge_rd, shim_quirks.sge);
	lower(&attr->max_sge_rd, shim_quirks.sge_rd);
	lower(&attr->max_qp_rd_atom, shim_read_depth(context));
	lower(&attr->max_qp_init_rd_atom, shim_read_depth(context));
	lower(&attr->max_qp_wr, shim_quirks.queue_depth);
	lower(&attr->max_srq_wr, shim_quirks.queue_depth);
	lower(&attr->max_cqe, shim_quirks.cq_depth);
	if (shim_quirks.no_srq)
		attr->max_srq = attr->max_srq_wr = attr->max_srq_sge = 0;
	if (shim_quirks.no_atomics)
		attr->atomic_cap = IBV_ATOMIC_NONE;
	if (shim_quirks.no_ud)
		attr->max_ah = 0;
	if (shim_quirks.no_windows) {
		attr->max_mw = 0;
		attr->device_cap_flags &= ~(IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2A |
					    IBV_DEVICE_MEM_WINDOW_TYPE_2B);
	}
}

static int query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
			struct ibv_device_attr_ex *attr, size_t size)
{
	int error = shim_inject(SHIM_CALL, "ibv_query_device");

	if (!error)
		error = extended_driver.query_device_ex(context, input, attr, size);
	if (!error)
		imitate_device(context, &attr->orig_attr);
	return error;
}

static int shim_ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	int error = shim_inject(SHIM_CALL, "ibv_query_device");

	if (!error)
		error = ibv_query_device(context, attr);
	if (!error)
		imitate_device(context, attr);
	return error;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
		      size_t size)
{
	int error = shim_inject(SHIM_CALL, "ibv_query_port");

	if (!error)
		error = extended_driver.query_port(context, port, attr, size);
	if (!error && shim_over(attr->max_msg_sz, shim_quirks.message_size))
		attr->max_msg_sz = (uint32_t)shim_quirks.message_size;
	return error;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	if (shim_quirks.no_windows)
		return shim_refuse(EOPNOTSUPP);
	if (shim_inject(SHIM_CALL, "ibv_alloc_mw"))
		return NULL;
	return shim_born(SHIM_MW, shim_driver.alloc_mw(pd, type), 0);
}

static int dealloc_mw(struct ibv_mw *mw)
{
	shim_gone(SHIM_MW, mw);
	return shim_destroyed("ibv_dealloc_mw", shim_driver.dealloc_mw(mw));
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	if (shim_inject(SHIM_CALL, "ibv_alloc_td"))
		return NULL;
	return shim_born(SHIM_TD, extended_driver.alloc_td(context, attr), 0);
}

static int dealloc_td(struct ibv_td *td)
{
	shim_gone(SHIM_TD, td);
	return shim_destroyed("ibv_dealloc_td", extended_driver.dealloc_td(td));
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	if (shim_inject(SHIM_CALL, "ibv_alloc_parent_domain"))
		return NULL;
	return shim_born(SHIM_PARENT_DOMAIN, extended_driver.alloc_parent_domain(context, attr), 0);
}

/* The data path is inlined into the provider, and reaches the driver through these tables. */
static void take_over(struct ibv_context *context)
{
	struct verbs_context *extended = verbs_get_ctx(context);

	shim_lock();
	if (!shim_driver.post_send) {
		shim_driver = context->ops;
		extended_driver = *extended;
	}
	shim_unlock();
	if (context->ops.post_send != shim_driver.post_send)
		shim_violation("the devices have different drivers; the shim follows only one");
	context->ops.post_send = shim_post_send;
	context->ops.post_recv = shim_post_recv;
	context->ops.post_srq_recv = shim_post_srq_recv;
	context->ops.poll_cq = shim_poll_cq;
	context->ops.alloc_mw = alloc_mw;
	context->ops.dealloc_mw = dealloc_mw;
	extended->query_device_ex = query_device;
	extended->query_port = query_port;
	extended->alloc_td = alloc_td;
	extended->dealloc_td = dealloc_td;
	extended->alloc_parent_domain = alloc_parent_domain;
}

static struct ibv_context *shim_ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context;

	if (shim_inject(SHIM_CALL, "ibv_open_device"))
		return NULL;
	context = ibv_open_device(device);
	if (context)
		take_over(context);
	return shim_born(SHIM_CONTEXT, context, 0);
}

void shim_disguise(struct ibv_device *device)
{
	if (shim_quirks.usnic) {
		device->transport_type = IBV_TRANSPORT_USNIC;
		device->node_type = IBV_NODE_USNIC;
	}
}

static struct ibv_device **shim_ibv_get_device_list(int *count)
{
	struct ibv_device **list;

	if (shim_inject(SHIM_CALL, "ibv_get_device_list"))
		return NULL;
	list = ibv_get_device_list(count);
	for (int i = 0; list && list[i]; i++)
		shim_disguise(list[i]);
	return shim_born(SHIM_DEVICE_LIST, list, 0);
}

static void shim_ibv_free_device_list(struct ibv_device **list)
{
	shim_gone(SHIM_DEVICE_LIST, list);
	ibv_free_device_list(list);
}

static int shim_ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	int ret = ibv_get_async_event(context, event);

	if (!ret && event->event_type == IBV_EVENT_CQ_ERR)
		shim_violation("a completion queue overran");
	return ret;
}

static _Atomic size_t relaxed_bytes;

size_t shim_relaxed_bytes(void)
{
	return relaxed_bytes;
}

static int checked_access(unsigned int access, size_t size)
{
	if (access & IBV_ACCESS_RELAXED_ORDERING) {
		if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))
			shim_violation(
				"relaxed ordering where peers' writes must keep their order");
		relaxed_bytes += size;
	}
	if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		shim_violation("remote write access needs local write access");
	if (shim_quirks.no_windows && (access & IBV_ACCESS_MW_BIND))
		shim_violation("IBV_ACCESS_MW_BIND on a device without windows");
	return (int)access;
}

#define CREATOR(...) SHIM_CREATOR(SHIM_CALL, __VA_ARGS__)

CREATOR(SHIM_PD, 0, struct ibv_pd *, ibv_alloc_pd, (struct ibv_context * context), context)
CREATOR(SHIM_COMP_CHANNEL, 0, struct ibv_comp_channel *, ibv_create_comp_channel,
	(struct ibv_context * context), context)
CREATOR(SHIM_AH, 0, struct ibv_ah *, ibv_create_ah, (struct ibv_pd * pd, struct ibv_ah_attr *attr),
	pd, attr)
CREATOR(SHIM_AH, 0, struct ibv_ah *, ibv_create_ah_from_wc,
	(struct ibv_pd * pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port), pd, wc, grh,
	port)

#define REGISTRAR(name, parameters, ...) \
	static struct ibv_mr *shim_##name parameters \
	{ \
		if (shim_inject(SHIM_CALL, #name)) \
			return NULL; \
		return shim_iwarp_registered(shim_born(SHIM_MR, (name)(__VA_ARGS__), size), \
					     access); \
	}

REGISTRAR(ibv_reg_mr, (struct ibv_pd * pd, void *address, size_t size, unsigned int access), pd,
	  address, size, checked_access(access, size))
REGISTRAR(ibv_reg_mr_iova,
	  (struct ibv_pd * pd, void *address, size_t size, uint64_t iova, unsigned int access), pd,
	  address, size, iova, checked_access(access, size))
REGISTRAR(ibv_reg_mr_iova2,
	  (struct ibv_pd * pd, void *address, size_t size, uint64_t iova, unsigned int access), pd,
	  address, size, iova, checked_access(access, size))

SHIM_DESTROYER(SHIM_CONTEXT, struct ibv_context *, ibv_close_device)
SHIM_DESTROYER(SHIM_COMP_CHANNEL, struct ibv_comp_channel *, ibv_destroy_comp_channel)
SHIM_DESTROYER(SHIM_AH, struct ibv_ah *, ibv_destroy_ah)

static int shim_ibv_dealloc_pd(struct ibv_pd *pd)
{
	shim_gone(SHIM_PD, pd);
	shim_gone(SHIM_PARENT_DOMAIN, pd);
	return shim_destroyed("ibv_dealloc_pd", ibv_dealloc_pd(pd));
}

/* An application may try to close a region that it has lent through a window. */
static int shim_ibv_dereg_mr(struct ibv_mr *mr)
{
	size_t bytes = shim_gone(SHIM_MR, mr);
	struct shim_census census;
	int result;

	shim_iwarp_forget(mr->lkey);
	result = ibv_dereg_mr(mr);
	shim_census(&census);
	if (!result || !census.count[SHIM_MW])
		return shim_destroyed("ibv_dereg_mr", result);
	shim_born(SHIM_MR, mr, bytes);
	return result;
}

SHIM_FALLIBLE(ibv_query_gid,
	      (struct ibv_context * context, uint8_t port, int index, union ibv_gid *gid), context,
	      port, index, gid)

const struct shim_hook shim_device_hooks[] = {
	SHIM_HOOK(ibv_get_device_list),
	SHIM_HOOK(ibv_free_device_list),
	SHIM_HOOK(ibv_open_device),
	SHIM_HOOK(ibv_close_device),
	SHIM_HOOK(ibv_query_device),
	SHIM_HOOK(ibv_query_gid),
	SHIM_HOOK(ibv_get_async_event),
	SHIM_HOOK(ibv_alloc_pd),
	SHIM_HOOK(ibv_dealloc_pd),
	SHIM_HOOK(ibv_create_comp_channel),
	SHIM_HOOK(ibv_destroy_comp_channel),
	SHIM_HOOK(ibv_create_ah),
	SHIM_HOOK(ibv_create_ah_from_wc),
	SHIM_HOOK(ibv_destroy_ah),
	SHIM_HOOK(ibv_reg_mr),
	SHIM_HOOK(ibv_reg_mr_iova),
	SHIM_HOOK(ibv_reg_mr_iova2),
	SHIM_HOOK(ibv_dereg_mr),
	{ 0 },
};
