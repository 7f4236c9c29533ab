/* rdma_cm identifiers, and the calls on them. */
#include "transport/verbs/cm/cm.h"
#include "base/log.h"
#include "transport/verbs/cm/dial.h"
#include "transport/verbs/cm/early.h"
#include "transport/verbs/cm/ece.h"
#include "transport/verbs/cm/ready.h"
#include "transport/verbs/cm/tcp.h"
#include "transport/verbs/qp.h"
#include "transport/verbs/status.h"
#include <string.h>
#include <unistd.h>

/*
 * The kernel can miss a quick ARP reply, and then looks again only when its wait is over. So the
 * wait is short, and is repeated until the identifier's owner gives up.
 */
enum { RESOLVE_WAIT_MS = 250 };

enum { PORT_TRIES = 64 };

static const struct weft_limits *limits_of(const struct weft_qp *qp)
{
	return weft_nic_limits(qp->engine->nic);
}

/* weft_qp_connect sets the retry counts and timers itself; the peer is only told of them. */
static struct rdma_conn_param parameters(struct weft_cm *cm)
{
	struct rdma_conn_param param = { .private_data = cm->data,
					 .private_data_len = cm->data_len };

	if (cm->qp) {
		cm->reads_in = (uint8_t)weft_min(cm->reads_in, limits_of(cm->qp)->max_reads_in);
		cm->reads_out = (uint8_t)weft_min(cm->reads_out, limits_of(cm->qp)->max_reads_out);
		param.responder_resources = cm->reads_in;
		param.initiator_depth = cm->reads_out;
		param.retry_count = 6;
		param.rnr_retry_count = 7;
		param.srq = cm->qp->recvq->srq != NULL;
		param.qp_num = (uint32_t)cm->qp->node.key;
	}
	return param;
}

int weft_cm_resolve_again(struct weft_cm *cm)
{
	union weft_addr to;

	weft_cm_peer(cm, &to);
	return weft_status_call(rdma_resolve_addr(cm->id, NULL, &to.any, RESOLVE_WAIT_MS));
}

int weft_cm_ask(struct weft_cm *cm)
{
	struct rdma_conn_param param;

	cm->reads_in = cm->reads_out = UINT8_MAX - 1;
	param = parameters(cm);
	if (cm->qp && cm->qp->is_iwarp)
		return cm->qp->channel.error ? cm->qp->channel.error : weft_dial_start(cm, &param);
	if (cm->qp && cm->qp->qp)
		weft_ece_offer(cm->id, cm->qp->qp);
	return weft_status_call(rdma_connect(cm->id, &param));
}

int weft_cm_finish(struct weft_cm *cm, const struct rdma_conn_param *answer)
{
	int err = weft_qp_connect(cm->qp, cm->id,
				  (uint8_t)weft_min(cm->reads_in, answer->responder_resources),
				  (uint8_t)weft_min(cm->reads_out, answer->initiator_depth));

	return err ? err : weft_status_call(rdma_establish(cm->id));
}

void weft_cm_unlist(struct weft_cm *cm)
{
	if (cm->link.next)
		weft_list_unlink(&cm->link);
	cm->link = (struct weft_list){ 0 };
}

int weft_cm_open(struct weft_cm *cm, struct weft_cm_channel *channel, bool datagram,
		 weft_cm_handler *handler)
{
	int err;

	*cm = (struct weft_cm){ .handler = handler,
				.tclass = -1,
				.router = channel ? channel->router : NULL };
	err = weft_status_call(rdma_create_id(channel ? channel->events : NULL, &cm->id, cm,
					      datagram ? RDMA_PS_UDP : RDMA_PS_TCP));
	if (err) {
		cm->id = NULL;
		weft_warn("cannot create an rdma_cm identifier: %s; check ulimit -n",
			  fi_strerror(-err));
	}
	return err;
}

void weft_cm_close(struct weft_cm *cm)
{
	weft_cm_unlist(cm);
	if (cm->has_socket)
		close(cm->socket);
	cm->has_socket = false;
	if (!cm->id)
		return;
	/* The kernel refuses this once the process has other credentials, and events go on. */
	cm->id->context = NULL;
	rdma_destroy_id(cm->id);
	cm->id = NULL;
}

void weft_cm_adopt(struct weft_cm *cm, struct weft_cm *from, weft_cm_handler *handler)
{
	weft_assert(!from->link.next);
	*cm = *from;
	cm->handler = handler;
	cm->id->context = cm;
	from->id = NULL;
}

int weft_cm_move(struct weft_cm *cm, struct weft_cm_channel *channel)
{
	return weft_status_call(rdma_migrate_id(cm->id, channel ? channel->events : NULL));
}

static int bind_to(struct weft_cm *cm, const union weft_addr *addr)
{
	union weft_addr copy = *addr;
	int err = weft_status_call(rdma_bind_addr(cm->id, &copy.any));

	if (err)
		weft_warn("cannot bind to %s: %s; choose a free port on an RDMA device's address",
			  weft_addr_str(addr), fi_strerror(-err));
	return err;
}

static int open_and_bind(struct weft_cm *cm, struct weft_cm_channel *channel, bool datagram,
			 union weft_addr *name, weft_cm_handler *handler)
{
	int err = weft_cm_open(cm, channel, datagram, handler);

	if (!err)
		err = bind_to(cm, name);
	if (err)
		weft_cm_close(cm);
	else
		weft_addr_set_port(name, ntohs(rdma_get_src_port(cm->id)));
	return err;
}

/* The wildcard is on no device, and so may be on an iWARP one. */
static bool may_use_tcp(const struct weft_cm *cm)
{
	return cm->id->ps == RDMA_PS_TCP && (!cm->id->verbs || weft_cm_is_iwarp(cm));
}

int weft_cm_open_bound(struct weft_cm *cm, struct weft_cm_channel *channel, bool datagram,
		       union weft_addr *name, weft_cm_handler *handler)
{
	int tries = weft_addr_port(name) ? 0 : PORT_TRIES;
	int err = open_and_bind(cm, channel, datagram, name, handler);

	while (!err && tries-- && may_use_tcp(cm) && weft_tcp_has(name)) {
		weft_cm_close(cm);
		weft_addr_set_port(name, 0);
		err = open_and_bind(cm, channel, datagram, name, handler);
	}
	return err;
}

/* The wildcard and any other host can't hold one port number at the same time. */
static bool overlap(const union weft_addr *a, const union weft_addr *b)
{
	return weft_addr_port(a) == weft_addr_port(b) &&
	       (weft_addr_is_any(a) || weft_addr_is_any(b));
}

int weft_cm_rebind(struct weft_cm *cm, struct weft_cm_channel *channel, bool datagram,
		   union weft_addr *name, const union weft_addr *wanted)
{
	union weft_addr chosen = *wanted;
	struct weft_cm fresh;
	bool yields;
	int err;

	if (!weft_addr_port(&chosen))
		weft_addr_set_port(&chosen, weft_addr_port(name));
	if (cm->id && !weft_addr_compare(name, &chosen))
		return 0;
	yields = cm->id && overlap(name, &chosen);
	if (yields)
		weft_cm_close(cm);
	err = weft_cm_open_bound(&fresh, channel, datagram, &chosen, NULL);
	if (err) {
		if (yields)
			weft_cm_open_bound(cm, channel, datagram, name, cm->handler);
		return err;
	}
	weft_cm_close(cm);
	weft_cm_adopt(cm, &fresh, cm->handler);
	*name = chosen;
	return 0;
}

static int apply_tclass(struct weft_cm *cm)
{
	uint8_t tclass = (uint8_t)cm->tclass;

	if (cm->tclass < 0)
		return 0;
	return weft_status_call(rdma_set_option(cm->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tclass,
						sizeof(tclass)));
}

int weft_cm_listen(struct weft_cm *cm, int backlog)
{
	int err = apply_tclass(cm);

	if (!err)
		err = weft_status_call(rdma_listen(cm->id, backlog));
	if (err == -FI_EADDRINUSE)
		weft_warn(
			"cannot listen on port %u, which iWARP shares with TCP: %s; choose another",
			ntohs(rdma_get_src_port(cm->id)), fi_strerror(-err));
	return err;
}

static void prepare(struct weft_cm *cm, struct weft_qp *qp, const void *data, size_t len)
{
	cm->qp = qp;
	memcpy(cm->data, data, len);
	if (qp && qp->is_iwarp) {
		const struct weft_region *beacon = &qp->engine->nic->beacon;

		weft_beacon_encode((struct weft_beacon){ beacon->start, beacon->rkey },
				   cm->data + len);
		len += WEFT_BEACON_BYTES;
	}
	cm->data_len = (uint8_t)len;
}

int weft_cm_connect(struct weft_cm *cm, struct weft_qp *qp, const union weft_addr *source,
		    const union weft_addr *dest, const void *data, size_t len)
{
	union weft_addr from = source ? *source : *dest, to = *dest;
	int err = apply_tclass(cm);

	if (err)
		return err;
	if (!source)
		cm->router = NULL;
	prepare(cm, qp, data, len);
	return weft_status_call(
		rdma_resolve_addr(cm->id, source ? &from.any : NULL, &to.any, RESOLVE_WAIT_MS));
}

/* Each transport has its own words for a requester that has given up. */
static int answered(int result)
{
	int err = weft_status_call(result);

	return err == -FI_ECONNRESET || err == -EPIPE ? -FI_EINVAL : err;
}

int weft_cm_accept(struct weft_cm *cm, struct weft_qp *qp, const void *data, size_t len)
{
	struct rdma_conn_param param;
	int err;

	prepare(cm, qp, data, len);
	param = parameters(cm);
	err = qp->is_iwarp ? weft_ready_await(cm) :
			     weft_qp_connect(qp, cm->id, cm->reads_in, cm->reads_out);
	if (!err && qp->enhanced)
		weft_ece_offer(cm->id, qp->qp);
	if (!err)
		err = answered(rdma_accept(cm->id, &param));
	if (err)
		qp->iwarp.accepted = NULL;
	else
		weft_early_watch(cm);
	return err;
}

int weft_cm_reject(struct weft_cm *cm, const void *data, size_t len)
{
	return answered(rdma_reject(cm->id, data, (uint8_t)len));
}

void weft_cm_hang_up(struct weft_cm *cm)
{
	/* An iWARP connection has ended with its pair. */
	if (cm->id && cm->qp && cm->qp->channel.live && !cm->qp->is_iwarp)
		rdma_disconnect(cm->id);
	weft_cm_close(cm);
}

static void copy_addr(union weft_addr *addr, const struct sockaddr *from)
{
	if (weft_addr_set(addr, from, SIZE_MAX))
		memset(addr, 0, sizeof(*addr));
}

void weft_cm_local(const struct weft_cm *cm, union weft_addr *addr)
{
	copy_addr(addr, rdma_get_local_addr(cm->id));
}

void weft_cm_peer(const struct weft_cm *cm, union weft_addr *addr)
{
	copy_addr(addr, rdma_get_peer_addr(cm->id));
}

const char *weft_cm_device(const struct weft_cm *cm)
{
	return cm->id->verbs ? ibv_get_device_name(cm->id->verbs->device) : NULL;
}
