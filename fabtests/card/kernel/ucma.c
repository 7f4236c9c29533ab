/* Decodes rdma_cm's commands. Those for AF_IB are refused, so librdmacm uses the ones for IP. */
#include "kernel/ucma.h"

#include <infiniband/sa.h>

#include "base/report.h"
#include "cm/connect.h"
#include "cm/route.h"

enum { MTU_MASK = 0x3f };

union command {
	struct rdma_ucm_create_id create;
	struct rdma_ucm_destroy_id destroy;
	struct rdma_ucm_bind_ip bind;
	struct rdma_ucm_resolve_ip resolve;
	struct rdma_ucm_resolve_route route;
	struct rdma_ucm_query query;
	struct rdma_ucm_connect connect;
	struct rdma_ucm_listen listen;
	struct rdma_ucm_accept accept;
	struct rdma_ucm_reject reject;
	struct rdma_ucm_disconnect disconnect;
	struct rdma_ucm_init_qp_attr attributes;
	struct rdma_ucm_get_event event;
	struct rdma_ucm_set_option option;
	struct rdma_ucm_notify notify;
	struct rdma_ucm_migrate_id migrate;
};

/* Where each command that is about one of the channel's identifiers has its number. */
static const struct {
	bool has_id;
	size_t offset;
} subjects[] = {
#define SUBJECT(name, member) \
	[RDMA_USER_CM_CMD_##name] = { true, offsetof(union command, member.id) }
	SUBJECT(DESTROY_ID, destroy),	   SUBJECT(BIND_IP, bind),
	SUBJECT(RESOLVE_IP, resolve),	   SUBJECT(RESOLVE_ROUTE, route),
	SUBJECT(QUERY_ROUTE, query),	   SUBJECT(CONNECT, connect),
	SUBJECT(LISTEN, listen),	   SUBJECT(ACCEPT, accept),
	SUBJECT(REJECT, reject),	   SUBJECT(DISCONNECT, disconnect),
	SUBJECT(INIT_QP_ATTR, attributes), SUBJECT(SET_OPTION, option),
	SUBJECT(NOTIFY, notify),
};

static void *respond(struct call *call, uint64_t address)
{
	const struct rdma_ucm_cmd_hdr *header = (void *)call->request.data;

	call->reply.address = address;
	call->reply_length = MIN(header->out, sizeof(call->reply.data));
	return call->reply.data;
}

static int create(struct channel *channel, struct call *call, const struct rdma_ucm_create_id *in)
{
	struct rdma_ucm_create_id_resp *out = respond(call, in->response);
	struct id *id;

	if (in->ps != RDMA_PS_TCP && in->ps != RDMA_PS_UDP)
		return EPROTONOSUPPORT;
	id = id_create(channel, in->ps, in->ps == RDMA_PS_UDP);
	id->user_handle = in->uid;
	out->id = id->number;
	return 0;
}

static int migrate(struct channel *channel, struct call *call, const struct rdma_ucm_migrate_id *in)
{
	struct rdma_ucm_migrate_resp *out = respond(call, in->response);
	struct id *id = id_find(in->id);

	if (!id || id->channel->file != file_of_descriptor(call->process, in->fd))
		return ENOENT;
	out->events_reported = id->events_read;
	id_migrate(id, channel);
	return 0;
}

/* A real fabric would lose the packets of a path that was copied wrongly. */
static int set_path(struct id *id, const struct ibv_path_data *data)
{
	const struct ibv_path_record *path = &data->path;
	const struct port *to = port_of_lid(be16toh(path->dlid));

	if (data->flags != (IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL) || !id->port ||
	    !to)
		return EINVAL;
	if (be16toh(path->slid) != id->port->lid || be16toh(path->pkey) != DEFAULT_PKEY ||
	    memcmp(&path->sgid, id->port->gids, sizeof(path->sgid)) != 0 ||
	    memcmp(&path->dgid, to->gids, sizeof(path->dgid)) != 0 ||
	    (path->mtu & MTU_MASK) != IBV_MTU_4096 ||
	    !(path->reversible_numpath & IBV_PATH_RECORD_REVERSIBLE))
		report_misuse(id->channel->opener, "a path to LID %u is not one that was given",
			      to->lid);
	return route_set_path(id, to->lid, be16toh(path->qosclass_sl) % SERVICE_LEVELS);
}

static int set_option(struct id *id, struct call *call, const struct rdma_ucm_set_option *in)
{
	union {
		uint8_t byte;
		int flag;
		struct ibv_path_data path;
	} value = { .path = { 0 } };

	process_read(call->process, in->optval, &value, MIN(in->optlen, sizeof(value)));
	if (in->level == RDMA_OPTION_IB && in->optname == RDMA_OPTION_IB_PATH)
		return in->optlen % sizeof(value.path) ? EINVAL : set_path(id, &value.path);
	if (in->level != RDMA_OPTION_ID)
		return ENOSYS;
	switch (in->optname) {
	case RDMA_OPTION_ID_TOS:
		id->tos = value.byte;
		return 0;
	case RDMA_OPTION_ID_REUSEADDR:
		id->reuses_address = value.flag;
		return 0;
	case RDMA_OPTION_ID_AFONLY:
		id->only_its_family = value.flag;
		return 0;
	case RDMA_OPTION_ID_ACK_TIMEOUT:
		id->ack_timeout = value.byte;
		return 0;
	default:
		return ENOSYS;
	}
}

static int describe_qp(const struct id *id, uint32_t state, struct ib_uverbs_qp_attr *out)
{
	bool connecting = id->state >= ID_REQ_SENT && id->state <= ID_ESTABLISHED;

	if (!id->port)
		return EINVAL;
	*out = (struct ib_uverbs_qp_attr){ .qp_state = state, .port_num = 1 };
	if (id->datagram || state == IBV_QPS_INIT) {
		out->qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				    (id->datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
		out->qkey = DATAGRAM_QKEY;
		if (connecting)
			out->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
		if (connecting && id->reads_in)
			out->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
		return id->datagram || id->state <= ID_ESTABLISHED ? 0 : EINVAL;
	}
	if (!connecting || id->state == ID_REQ_SENT)
		return EINVAL;
	if (state == IBV_QPS_RTR) {
		out->qp_attr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER;
		out->ah_attr =
			(struct ib_uverbs_ah_attr){ .dlid = id->peer_port->lid, .port_num = 1 };
		out->path_mtu = IBV_MTU_4096;
		out->dest_qp_num = id->peer_qp_number;
		out->rq_psn = id->peer_psn;
		out->max_dest_rd_atomic = id->reads_in;
		return 0;
	}
	out->qp_attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	out->sq_psn = id->psn;
	out->timeout = id->ack_timeout;
	out->retry_cnt = id->retries;
	out->rnr_retry = id->rnr_retries;
	out->max_rd_atomic = id->reads_out;
	return state == IBV_QPS_RTS ? 0 : EINVAL;
}

static int accept_or_establish(struct id *id, const struct rdma_ucm_accept *in)
{
	int err;

	if (!in->conn_param.valid)
		return connect_establish(id);
	id->ece = in->ece;
	err = connect_accept(id, &in->conn_param);
	if (!err)
		id->user_handle = in->uid;
	return err;
}

static int act_on(struct id *id, struct call *call, uint32_t number, const union command *in)
{
	switch (number) {
	case RDMA_USER_CM_CMD_DESTROY_ID:
		*(uint32_t *)respond(call, in->destroy.response) = id->events_read;
		id_destroy(id);
		return 0;
	case RDMA_USER_CM_CMD_BIND_IP:
		return route_bind(id, &(union address){ .in6 = in->bind.addr });
	case RDMA_USER_CM_CMD_RESOLVE_IP:
		return route_resolve_address(id, &(union address){ .in6 = in->resolve.src_addr },
					     &(union address){ .in6 = in->resolve.dst_addr },
					     in->resolve.timeout_ms);
	case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
		return route_resolve_path(id, in->route.timeout_ms);
	case RDMA_USER_CM_CMD_QUERY_ROUTE:
		route_describe(id, respond(call, in->query.response));
		return 0;
	case RDMA_USER_CM_CMD_CONNECT:
		id->ece = in->connect.ece;
		return connect_request(id, &in->connect.conn_param);
	case RDMA_USER_CM_CMD_LISTEN:
		return route_listen(id, in->listen.backlog);
	case RDMA_USER_CM_CMD_ACCEPT:
		return accept_or_establish(id, &in->accept);
	case RDMA_USER_CM_CMD_REJECT:
		return connect_reject(id, &in->reject);
	case RDMA_USER_CM_CMD_DISCONNECT:
		return connect_disconnect(id);
	case RDMA_USER_CM_CMD_INIT_QP_ATTR:
		return describe_qp(id, in->attributes.qp_state,
				   respond(call, in->attributes.response));
	case RDMA_USER_CM_CMD_SET_OPTION:
		return set_option(id, call, &in->option);
	default:
		return in->notify.event == IBV_EVENT_COMM_EST ? connect_notify(id) : EINVAL;
	}
}

static int write_command(struct file *file, struct call *call)
{
	const struct rdma_ucm_cmd_hdr *header = (void *)call->request.data;
	const union command *in = (void *)(header + 1);
	struct channel *channel = file->owner;
	struct id *id;

	/* The kernel takes commands only under the very credentials that opened the file. */
	if (call->process != channel->opener ||
	    process_credentials(call->process) != channel->credentials)
		return EACCES;
	if (header->cmd == RDMA_USER_CM_CMD_CREATE_ID)
		return create(channel, call, &in->create);
	if (header->cmd == RDMA_USER_CM_CMD_MIGRATE_ID)
		return migrate(channel, call, &in->migrate);
	if (header->cmd == RDMA_USER_CM_CMD_GET_EVENT)
		return channel_take_event(channel, respond(call, in->event.response)) ? 0 : EAGAIN;
	if (header->cmd >= COUNT_OF(subjects) || !subjects[header->cmd].has_id)
		return ENOSYS;
	id = id_find(*(const uint32_t *)((const char *)in + subjects[header->cmd].offset));
	return id && id->channel == channel ? act_on(id, call, header->cmd, in) : ENOENT;
}

/* Events go first, because a listener would take its unread requests with it. */
static void close_channel(struct file *file)
{
	struct channel *channel = file->owner;
	struct rdma_ucm_event_resp unread;

	while (channel_take_event(channel, &unread))
		continue;
	while (!LIST_EMPTY(&channel->ids))
		id_destroy(LIST_FIRST(&channel->ids));
	process_release(channel->opener);
	free(channel);
}

int ucma_open(struct call *call)
{
	static const struct file_operations operations = { write_command, close_channel };
	struct channel *channel;

	if (!port_of_host(call->request.host, 0))
		return ENOENT;
	channel = allocate(sizeof(*channel));
	channel->file = file_open(call, &operations, channel);
	channel->opener = process_hold(call->process);
	channel->credentials = process_credentials(call->process);
	channel->host = call->request.host;
	TAILQ_INIT(&channel->events);
	return 0;
}
