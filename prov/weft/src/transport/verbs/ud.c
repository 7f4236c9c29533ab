/* Address handles, replies to resolution requests, and the reading of routing headers. */
#include "transport/verbs/ud.h"
#include "base/log.h"
#include "transport/verbs/status.h"
#include <stdlib.h>
#include <string.h>

/* Offsets in a routing header. RoCE v2 over IPv4 puts an IP header in its last 20 bytes instead. */
enum { SOURCE_GID = 8, SOURCE_GID_IPV4 = 20, SOURCE_IPV4 = 32 };

int weft_ud_path_open(struct weft_ud_path **opened, struct weft_nic *nic,
		      const struct rdma_ud_param *answer)
{
	struct weft_ud_path *path = calloc(1, sizeof(*path));
	struct ibv_ah_attr attr = answer->ah_attr;
	int err;

	if (!path)
		return -FI_ENOMEM;
	path->ah = ibv_create_ah(nic->pd, &attr);
	if (!path->ah) {
		err = weft_errno();
		weft_warn("cannot create an address handle on %s: %s; check the port and the route",
			  weft_nic_name(nic), fi_strerror(-err));
		free(path);
		return err;
	}
	path->qp_number = answer->qp_num;
	path->qkey = answer->qkey;
	*opened = path;
	return 0;
}

void weft_ud_path_retire(struct weft_ud_path *path, struct weft_list *retired,
			 const struct weft_qp *qp)
{
	path->last_use = qp->channel.posted;
	weft_list_append(retired, &path->link);
	weft_ud_path_sweep(retired, qp);
}

void weft_ud_path_sweep(struct weft_list *retired, const struct weft_qp *qp)
{
	int64_t ended = weft_channel_ended(&qp->channel);

	weft_list_each (retired, struct weft_ud_path, link, path) {
		if (qp->qp && path->last_use > ended)
			return;
		weft_list_unlink(&path->link);
		ibv_destroy_ah(path->ah);
		free(path);
	}
}

int weft_ud_lid(struct weft_nic *nic, uint8_t port, uint16_t *lid)
{
	struct ibv_port_attr attr;
	int err = weft_status_call(ibv_query_port(nic->context, port, &attr));

	if (!err)
		*lid = attr.link_layer == IBV_LINK_LAYER_ETHERNET ? 0 : attr.lid;
	return err;
}

int weft_ud_reply(struct weft_cm *request, const struct weft_qp *qp, const void *data, size_t len)
{
	struct rdma_conn_param param = { .private_data = data,
					 .private_data_len = (uint8_t)len,
					 .qp_num = (uint32_t)qp->node.key };

	return weft_status_call(rdma_accept(request->id, &param));
}

static void set_origin(struct weft_ud_origin *origin, uint32_t qp_number, const void *host,
		       size_t len)
{
	*origin = (struct weft_ud_origin){ .qp_number = qp_number };
	memcpy(origin->host, host, len);
}

void weft_ud_origin_of_sender(struct weft_ud_origin *origin, const union weft_addr *addr,
			      uint16_t lid, uint32_t qp_number)
{
	if (lid)
		set_origin(origin, qp_number, &lid, sizeof(lid));
	else if (addr->any.sa_family == AF_INET)
		set_origin(origin, qp_number, &addr->in.sin_addr, sizeof(struct in_addr));
	else
		set_origin(origin, qp_number, &addr->in6.sin6_addr, sizeof(struct in6_addr));
}

void weft_ud_origin_of_datagram(struct weft_ud_origin *origin, const struct ibv_wc *wc,
				const uint8_t grh[WEFT_GRH_BYTES], int family, uint16_t own_lid)
{
	/* RoCE v1 has this part of an IPv4-mapped GID there, and no host has it as an address. */
	static const uint8_t mapped[] = { 0, 0, 0xff, 0xff };

	if (own_lid)
		set_origin(origin, wc->src_qp, &wc->slid, sizeof(wc->slid));
	else if (family != AF_INET)
		set_origin(origin, wc->src_qp, grh + SOURCE_GID, sizeof(struct in6_addr));
	else if (!memcmp(grh + SOURCE_IPV4, mapped, sizeof(mapped)))
		set_origin(origin, wc->src_qp, grh + SOURCE_GID_IPV4, sizeof(struct in_addr));
	else
		set_origin(origin, wc->src_qp, grh + SOURCE_IPV4, sizeof(struct in_addr));
}
