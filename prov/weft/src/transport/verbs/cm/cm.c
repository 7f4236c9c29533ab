/* rdma_cm identifiers: the calls on them, and their events. */
#include "transport/verbs/cm/cm.h"
#include "base/log.h"
#include "base/settings.h"
#include "transport/verbs/qp.h"
#include "transport/verbs/status.h"
#include <fcntl.h>
#include <string.h>

enum { EVENT_BATCH = 64, EVENT_DATA_MAX = 256, REJECTED_BY_PEER = 28 };

/*
 * The kernel can miss a quick ARP reply, and then looks again only when its wait is over. So the
 * wait is short, and is repeated until the identifier's owner gives up.
 */
enum { RESOLVE_WAIT_MS = 250 };

static const struct weft_limits *limits_of(const struct weft_qp *qp)
{
	return weft_nic_limits(qp->engine->nic);
}

static int timeout_ms(void)
{
	return (int)weft_min((size_t)weft_peer_timeout_ms(), INT32_MAX);
}

/* weft_qp_connect sets the retry counts and timers itself; the peer is only told of them. */
static struct rdma_conn_param parameters(struct weft_cm *cm, const void *data, size_t len)
{
	struct rdma_conn_param param = { .private_data = data, .private_data_len = (uint8_t)len };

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

static int ask(struct weft_cm *cm)
{
	struct rdma_conn_param param;

	cm->reads_in = cm->reads_out = UINT8_MAX - 1;
	param = parameters(cm, cm->data, cm->data_len);
	return weft_status_call(rdma_connect(cm->id, &param));
}

static int finish_connecting(struct weft_cm *cm, const struct rdma_conn_param *answer)
{
	int err = weft_qp_connect(cm->qp, cm->id,
				  (uint8_t)weft_min(cm->reads_in, answer->responder_resources),
				  (uint8_t)weft_min(cm->reads_out, answer->initiator_depth));

	return err ? err : weft_status_call(rdma_establish(cm->id));
}

static void hand_over(struct weft_cm *cm, struct weft_cm_event *event, enum weft_cm_kind kind,
		      int err)
{
	event->kind = kind;
	event->err = err;
	if (kind == WEFT_CM_CONNECTED && cm->qp && !cm->qp->channel.error)
		weft_channel_hold(&cm->qp->channel, WEFT_HOLD_DOWN, false);
	cm->handler(cm, event);
}

static void hand_over_request(const struct rdma_cm_event *raw, struct weft_cm_event *event)
{
	struct weft_cm *listener = raw->listen_id->context;
	struct weft_cm request = { .id = raw->id,
				   .tclass = -1,
				   .reads_in = raw->param.conn.responder_resources,
				   .reads_out = raw->param.conn.initiator_depth };

	event->request = &request;
	weft_cm_peer(&request, &event->from);
	if (listener && listener->handler)
		hand_over(listener, event, WEFT_CM_REQUEST, 0);
	event->request = NULL;
	weft_cm_close(&request);
}

/* The event's status is a negative errno, or a code of the transport's. */
static int error_of(const struct rdma_cm_event *raw, int otherwise)
{
	return raw->status < 0 && raw->status != -EAGAIN ? raw->status : otherwise;
}

static int resolve_again(struct weft_cm *cm)
{
	union weft_addr to;

	weft_cm_peer(cm, &to);
	return weft_status_call(rdma_resolve_addr(cm->id, NULL, &to.any, RESOLVE_WAIT_MS));
}

static void dispatch(const struct rdma_cm_event *raw, struct weft_cm_event *event)
{
	struct weft_cm *cm = raw->id->context;
	int err;

	switch (raw->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		err = weft_status_call(rdma_resolve_route(cm->id, timeout_ms()));
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		err = ask(cm);
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		err = finish_connecting(cm, &raw->param.conn);
		if (!err)
			hand_over(cm, event, WEFT_CM_CONNECTED, 0);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		event->datagram = &raw->param.ud;
		hand_over(cm, event, WEFT_CM_CONNECTED, 0);
		return;
	case RDMA_CM_EVENT_REJECTED:
		if (raw->status != REJECTED_BY_PEER)
			event->len = 0;
		hand_over(cm, event, WEFT_CM_REJECTED, -FI_ECONNREFUSED);
		return;
	case RDMA_CM_EVENT_DISCONNECTED:
		hand_over(cm, event, WEFT_CM_CLOSED, -FI_ECONNRESET);
		return;
	case RDMA_CM_EVENT_ADDR_ERROR:
		err = raw->status == -ETIMEDOUT ? resolve_again(cm) : -FI_EHOSTUNREACH;
		break;
	case RDMA_CM_EVENT_ROUTE_ERROR:
		err = -FI_EHOSTUNREACH;
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
		err = error_of(raw, -FI_ECONNREFUSED);
		break;
	case RDMA_CM_EVENT_CONNECT_ERROR:
		err = error_of(raw, -FI_ECONNABORTED);
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		err = -FI_ENODEV;
		break;
	default:
		return;
	}
	if (err)
		hand_over(cm, event, WEFT_CM_FAILED, err);
}

/* Acknowledges first, from a copy: destroying an identifier waits for that, and handlers do it. */
static bool read_event(struct weft_cm_channel *channel)
{
	uint8_t data[EVENT_DATA_MAX];
	struct weft_cm_event event = { .data = data };
	struct rdma_cm_event *original, raw;

	if (rdma_get_cm_event(channel->events, &original))
		return false;
	raw = *original;
	event.status = raw.status;
	/* Connected and datagram parameters both open with the private data. */
	if (raw.param.conn.private_data) {
		event.len = raw.param.conn.private_data_len;
		memcpy(data, raw.param.conn.private_data, event.len);
	}
	rdma_ack_cm_event(original);

	if (raw.event == RDMA_CM_EVENT_CONNECT_REQUEST)
		hand_over_request(&raw, &event);
	else if (raw.id->context && ((struct weft_cm *)raw.id->context)->handler)
		dispatch(&raw, &event);
	return true;
}

static void on_events(struct weft_watch *watch)
{
	struct weft_cm_channel *channel = weft_container(watch, struct weft_cm_channel, watch);

	weft_lock_seize(channel->lock);
	for (int i = 0; i < EVENT_BATCH && read_event(channel); i++)
		if (channel->settle)
			channel->settle(channel);
	weft_lock_release(channel->lock);
}

int weft_cm_channel_open(struct weft_cm_channel *channel, struct weft_lock *lock)
{
	int err;

	channel->lock = lock;
	channel->events = rdma_create_event_channel();
	if (!channel->events) {
		err = weft_errno();
		weft_warn("cannot open rdma_cm: %s; check ulimit -n, or run weft-doctor",
			  fi_strerror(-err));
		return err;
	}
	fcntl(channel->events->fd, F_SETFL, O_NONBLOCK);
	err = weft_service_watch(&channel->watch, channel->events->fd, on_events);
	if (err)
		weft_cm_channel_close(channel);
	return err;
}

void weft_cm_channel_close(struct weft_cm_channel *channel)
{
	if (!channel->events)
		return;
	weft_service_unwatch(&channel->watch);
	rdma_destroy_event_channel(channel->events);
	channel->events = NULL;
}

int weft_cm_open(struct weft_cm *cm, struct weft_cm_channel *channel, bool datagram,
		 weft_cm_handler *handler)
{
	int err;

	*cm = (struct weft_cm){ .handler = handler, .tclass = -1 };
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
	if (!cm->id)
		return;
	/* The kernel refuses this once the process has other credentials, and events go on. */
	cm->id->context = NULL;
	rdma_destroy_id(cm->id);
	cm->id = NULL;
}

void weft_cm_adopt(struct weft_cm *cm, struct weft_cm *from, weft_cm_handler *handler)
{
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

int weft_cm_open_bound(struct weft_cm *cm, struct weft_cm_channel *channel, bool datagram,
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

	return err ? err : weft_status_call(rdma_listen(cm->id, backlog));
}

int weft_cm_connect(struct weft_cm *cm, struct weft_qp *qp, const union weft_addr *source,
		    const union weft_addr *dest, const void *data, size_t len)
{
	union weft_addr from = source ? *source : *dest, to = *dest;
	int err = apply_tclass(cm);

	if (err)
		return err;
	cm->qp = qp;
	cm->data_len = (uint8_t)len;
	memcpy(cm->data, data, len);
	return weft_status_call(
		rdma_resolve_addr(cm->id, source ? &from.any : NULL, &to.any, RESOLVE_WAIT_MS));
}

int weft_cm_accept(struct weft_cm *cm, struct weft_qp *qp, const void *data, size_t len)
{
	struct rdma_conn_param param;
	int err;

	cm->qp = qp;
	param = parameters(cm, data, len);
	err = weft_qp_connect(qp, cm->id, cm->reads_in, cm->reads_out);
	return err ? err : weft_status_call(rdma_accept(cm->id, &param));
}

int weft_cm_reject(struct weft_cm *cm, const void *data, size_t len)
{
	return weft_status_call(rdma_reject(cm->id, data, (uint8_t)len));
}

void weft_cm_hang_up(struct weft_cm *cm)
{
	if (cm->id && cm->qp && cm->qp->channel.live)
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
