/* Reads a channel's events, takes each identifier on a step, and tells its owner how it ends. */
#include "base/log.h"
#include "transport/verbs/cm/dial.h"
#include "transport/verbs/cm/ready.h"
#include "transport/verbs/cm/router.h"
#include "transport/verbs/qp.h"
#include "transport/verbs/status.h"
#include <fcntl.h>
#include <string.h>

enum { EVENT_BATCH = 64, EVENT_DATA_MAX = 256, REJECTED_BY_PEER = 28 };

static void hand_over(struct weft_cm *cm, struct weft_cm_event *event, enum weft_cm_kind kind,
		      int err)
{
	event->kind = kind;
	event->err = err;
	weft_cm_unlist(cm);
	weft_router_hear(cm, event);
	weft_dial_end(cm);
	if (cm->qp)
		cm->qp->iwarp.accepted = NULL;
	if (kind == WEFT_CM_CONNECTED && cm->qp) {
		cm->established = true;
		if (!cm->qp->channel.error)
			weft_channel_hold(&cm->qp->channel, WEFT_HOLD_DOWN, false);
	}
	cm->handler(cm, event);
}

void weft_cm_establish(struct weft_cm *cm)
{
	hand_over(cm, &(struct weft_cm_event){ 0 }, WEFT_CM_CONNECTED, 0);
}

void weft_cm_fail(struct weft_cm *cm, int err)
{
	hand_over(cm, &(struct weft_cm_event){ 0 }, WEFT_CM_FAILED, err);
}

/* iWARP doesn't pad private data. A stranger's is left too short to pass for a handshake. */
static void take_beacon(struct weft_cm *cm, struct weft_cm_event *event)
{
	if (event->len < WEFT_BEACON_BYTES) {
		event->len = 0;
		return;
	}
	event->len -= WEFT_BEACON_BYTES;
	cm->beacon = weft_beacon_decode((const uint8_t *)event->data + event->len);
}

static void hand_over_request(const struct rdma_cm_event *raw, struct weft_cm_event *event)
{
	struct weft_cm *listener = raw->listen_id->context;
	struct weft_cm request = { .id = raw->id,
				   .tclass = -1,
				   .reads_in = raw->param.conn.responder_resources,
				   .reads_out = raw->param.conn.initiator_depth };

	if (weft_cm_is_iwarp(&request))
		take_beacon(&request, event);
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

/* On iWARP, the requester gets this with the answer, and the other end as soon as it accepts. */
static int on_established(struct weft_cm *cm, const struct rdma_cm_event *raw,
			  struct weft_cm_event *event)
{
	int err = 0;

	if (cm->qp && cm->qp->is_iwarp && cm->qp->channel.live) {
		if (cm->qp->own_recvq)
			return 0;
	} else if (cm->qp && cm->qp->is_iwarp) {
		take_beacon(cm, event);
		err = weft_ready_send(cm);
	}
	event->datagram = &raw->param.ud;
	if (!err)
		hand_over(cm, event, WEFT_CM_CONNECTED, 0);
	return err;
}

static void on_rejected(struct weft_cm *cm, struct weft_cm_event *event)
{
	/* iWARP's status is a negative errno, and it has data only from the peer. */
	if (event->status >= 0 && event->status != REJECTED_BY_PEER)
		event->len = 0;
	hand_over(cm, event, WEFT_CM_REJECTED, -FI_ECONNREFUSED);
}

static void on_disconnected(struct weft_cm *cm, struct weft_cm_event *event)
{
	/* A completion may give a better reason, or show that it had been established. */
	if (cm->qp && cm->qp->is_iwarp)
		weft_engine_drain(cm->qp->engine);
	hand_over(cm, event, WEFT_CM_CLOSED, -FI_ECONNRESET);
}

static void dispatch(struct weft_cm *cm, const struct rdma_cm_event *raw,
		     struct weft_cm_event *event)
{
	int err;

	switch (raw->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		err = cm->query_ms ? weft_status_call(rdma_resolve_route(cm->id, cm->query_ms)) :
				     weft_router_resolve(cm);
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		if (cm->query_ms) {
			hand_over(cm, event, WEFT_CM_CONNECTED, 0);
			return;
		}
		err = weft_cm_ask(cm);
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		err = weft_cm_finish(cm, &raw->param.conn);
		if (!err)
			hand_over(cm, event, WEFT_CM_CONNECTED, 0);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		err = cm->established ? 0 : on_established(cm, raw, event);
		break;
	case RDMA_CM_EVENT_REJECTED:
		/* So an accepting end hangs up while its kernel still awaits our last message. */
		(cm->established ? on_disconnected : on_rejected)(cm, event);
		return;
	case RDMA_CM_EVENT_DISCONNECTED:
		on_disconnected(cm, event);
		return;
	case RDMA_CM_EVENT_ADDR_ERROR:
		err = raw->status == -ETIMEDOUT ? weft_cm_resolve_again(cm) : -FI_EHOSTUNREACH;
		break;
	case RDMA_CM_EVENT_ROUTE_ERROR:
		err = -FI_EHOSTUNREACH;
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
		/* The kernel has stopped waiting for a message that data has made needless. */
		err = cm->established ? 0 : error_of(raw, -FI_ECONNREFUSED);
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
	struct weft_cm *cm;

	if (rdma_get_cm_event(channel->events, &original))
		return false;
	raw = *original;
	cm = raw.id->context;
	event.status = raw.status;
	/* Connected and datagram parameters both open with the private data. */
	if (raw.param.conn.private_data) {
		event.len = raw.param.conn.private_data_len;
		memcpy(data, raw.param.conn.private_data, event.len);
	}
	rdma_ack_cm_event(original);

	if (raw.event == RDMA_CM_EVENT_CONNECT_REQUEST)
		hand_over_request(&raw, &event);
	else if (cm && cm->handler)
		dispatch(cm, &raw, &event);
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
