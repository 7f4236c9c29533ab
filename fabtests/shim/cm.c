/* Counts and fails the provider's rdma_cm calls, and delays ESTABLISHED. */
#include "queues.h"

#include <rdma/rdma_cma.h>
#include <unistd.h>

SHIM_CREATOR(SHIM_CALL, SHIM_CM_CHANNEL, 0, struct rdma_event_channel *, rdma_create_event_channel,
	     (void))

static void shim_rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	shim_gone(SHIM_CM_CHANNEL, channel);
	rdma_destroy_event_channel(channel);
}

static int shim_rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id,
			       void *context, enum rdma_port_space space)
{
	if (shim_inject(SHIM_CALL, "rdma_create_id") || rdma_create_id(channel, id, context, space))
		return -1;
	shim_born(SHIM_CM_ID, *id, 0);
	return 0;
}

SHIM_DESTROYER(SHIM_CM_ID, struct rdma_cm_id *, rdma_destroy_id)
SHIM_DESTROYER(SHIM_CM_EVENT, struct rdma_cm_event *, rdma_ack_cm_event)

static int shim_rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	if (rdma_get_cm_event(channel, event))
		return -1;
	shim_born(SHIM_CM_EVENT, *event, 0);
	if ((*event)->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		shim_born(SHIM_CM_ID, (*event)->id, 0);
	if ((*event)->event == RDMA_CM_EVENT_ESTABLISHED && shim_quirks.late_established)
		usleep((useconds_t)shim_quirks.late_established * 1000);
	return 0;
}

static struct rdma_conn_param *checked(const struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	unsigned long depth = id->verbs ? shim_read_depth(id->verbs) : 0;

	if (param && (shim_over(param->initiator_depth, depth) ||
		      shim_over(param->responder_resources, depth)))
		shim_violation("a connection with read depths %u and %u; the device has %lu",
			       param->initiator_depth, param->responder_resources, depth);
	return param;
}

static int shim_rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *address)
{
	if (shim_inject(SHIM_CALL, "rdma_bind_addr") || rdma_bind_addr(id, address))
		return -1;
	if (id->verbs)
		shim_disguise(id->verbs->device);
	return 0;
}

SHIM_FALLIBLE(rdma_listen, (struct rdma_cm_id * id, int backlog), id, backlog)
SHIM_FALLIBLE(rdma_resolve_addr,
	      (struct rdma_cm_id * id, struct sockaddr *from, struct sockaddr *to, int timeout), id,
	      from, to, timeout)
SHIM_FALLIBLE(rdma_resolve_route, (struct rdma_cm_id * id, int timeout), id, timeout)

static int shim_rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	shim_qp_dialled(param->qp_num);
	return shim_inject(SHIM_CALL, "rdma_connect") ? -1 : rdma_connect(id, checked(id, param));
}

SHIM_FALLIBLE(rdma_accept, (struct rdma_cm_id * id, struct rdma_conn_param *param), id,
	      checked(id, param))
SHIM_FALLIBLE(rdma_establish, (struct rdma_cm_id * id), id)

static int shim_rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
	shim_violation("rdma_notify, after which a disconnection can stall rdma_destroy_id");
	return rdma_notify(id, event);
}

SHIM_FALLIBLE(rdma_init_qp_attr, (struct rdma_cm_id * id, struct ibv_qp_attr *attr, int *mask), id,
	      attr, mask)
SHIM_FALLIBLE(rdma_migrate_id, (struct rdma_cm_id * id, struct rdma_event_channel *channel), id,
	      channel)
SHIM_FALLIBLE(rdma_set_option,
	      (struct rdma_cm_id * id, int level, int name, void *value, size_t size), id, level,
	      name, value, size)

const struct shim_hook shim_cm_hooks[] = {
	SHIM_HOOK(rdma_create_event_channel),
	SHIM_HOOK(rdma_destroy_event_channel),
	SHIM_HOOK(rdma_create_id),
	SHIM_HOOK(rdma_destroy_id),
	SHIM_HOOK(rdma_get_cm_event),
	SHIM_HOOK(rdma_ack_cm_event),
	SHIM_HOOK(rdma_bind_addr),
	SHIM_HOOK(rdma_listen),
	SHIM_HOOK(rdma_resolve_addr),
	SHIM_HOOK(rdma_resolve_route),
	SHIM_HOOK(rdma_connect),
	SHIM_HOOK(rdma_accept),
	SHIM_HOOK(rdma_establish),
	SHIM_HOOK(rdma_notify),
	SHIM_HOOK(rdma_init_qp_attr),
	SHIM_HOOK(rdma_migrate_id),
	SHIM_HOOK(rdma_set_option),
	{ 0 },
};
