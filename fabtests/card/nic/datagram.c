/* Finds a datagram's receiver, and puts it there behind the room for a routing header. */
#include "nic/datagram.h"

#include "nic/receive.h"

#define OWN_QKEY 0x80000000U
#define GLOBAL_ROUTE (1U << 30)

enum { NUMBER_MASK = 0xffffff, HAS_HEADER = 1 << 28, FLOW_MASK = 0xfffff, NEXT_HEADER_IB = 0x1b };
enum { GID_INDEX_SHIFT = 20 };

static struct qp *receiver_of(const struct qp *sender, const struct mlx5_wqe_av *address)
{
	struct qp *qp = object_find(NULL, OBJECT_QP, be32toh(address->dqp_dct) & NUMBER_MASK);
	const struct port *to = port_of_route(be16toh(address->rlid), address->rgid);
	uint32_t qkey = be32toh(address->key.qkey.qkey);

	if (qkey & OWN_QKEY)
		qkey = sender->attributes.qkey;
	if (!qp || qp->type != IBV_QPT_UD || qp->object.context->port != to ||
	    !port_reaches(sender->object.context->port, to) || qp->attributes.qkey != qkey ||
	    qp->state < IBV_QPS_RTR || qp->state == IBV_QPS_ERR)
		return NULL;
	return qp;
}

static void write_header(const struct buffer *room, const struct port *from,
			 const struct request *request)
{
	const struct mlx5_wqe_av *address = &request->address;
	struct ibv_grh header = {
		.version_tclass_flow = htobe32(6U << 28 | address->tclass << 20 |
					       (be32toh(address->grh_gid_fl) & FLOW_MASK)),
		.paylen = htobe16(request->local.length),
		.next_hdr = NEXT_HEADER_IB,
		.hop_limit = address->hop_limit,
		.sgid = from->gids[(be32toh(address->grh_gid_fl) >> GID_INDEX_SHIFT) % PORT_GIDS],
	};

	memcpy(&header.dgid, address->rgid, sizeof(header.dgid));
	buffer_write(room, 0, &header, sizeof(header));
}

void datagram_deliver(const struct qp *sender, const struct request *request)
{
	const struct port *from = sender->object.context->port;
	const struct mlx5_wqe_av *address = &request->address;
	bool global = be32toh(address->dqp_dct) & MLX5_EXTENDED_UD_AV &&
		      be32toh(address->grh_gid_fl) & GLOBAL_ROUTE;
	uint64_t length = sizeof(struct ibv_grh) + request->local.length;
	struct qp *qp = receiver_of(sender, address);
	uint8_t payload[PORT_MTU];
	struct buffer room;
	int syndrome;

	if (!qp || !buffer_read(&request->local, 0, payload, request->local.length) ||
	    receive_take(qp) != DONE)
		return;
	syndrome = receive_find_room(qp, length, &room);
	if (syndrome) {
		receive_fail(qp, syndrome);
		qp_fail(qp);
		return;
	}
	if (global)
		write_header(&room, from, request);
	buffer_write(&room, sizeof(struct ibv_grh), payload, request->local.length);
	qp->filling->completion.entry.slid = htobe16(from->lid);
	qp->filling->completion.entry.flags_rqpn =
		htobe32((global ? HAS_HEADER : 0) | (address->stat_rate_sl & 0xf) << 24 |
			sender->object.number);
	receive_complete(qp, request, length);
}
