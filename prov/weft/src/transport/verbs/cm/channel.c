/* Pairs a queue pair with its rdma_cm identifier, and passes their events on. */
#include "transport/verbs/cm/channel.h"
#include "transport/verbs/bare_qp.h"
#include "transport/verbs/cm/wait.h"
#include "transport/verbs/packet_qp.h"
#include "transport/verbs/verbs.h"
#include <stdlib.h>

enum { BACKLOG = 4096 };

struct listener {
	struct weft_listener listener;
	struct weft_cm cm;
};

struct connection {
	struct weft_qp qp;
	struct weft_cm cm, knock;
	int tclass;
};

static struct listener *listener_of(struct weft_listener *listener)
{
	return weft_container(listener, struct listener, listener);
}

static void on_request(struct weft_cm *cm, const struct weft_cm_event *event)
{
	struct weft_listener *listener = &weft_container(cm, struct listener, cm)->listener;

	listener->on_event(listener, event);
}

int weft_verbs_bind(struct weft_listener **bound, union weft_addr *name)
{
	struct listener *own = calloc(1, sizeof(*own));
	int err = own ? weft_cm_open_bound(&own->cm, NULL, false, name, on_request) : -FI_ENOMEM;

	if (err) {
		free(own);
		return err;
	}
	own->listener.transport = &weft_verbs;
	*bound = &own->listener;
	return 0;
}

int weft_verbs_listen(struct weft_listener *listener, struct weft_rail *rail, int tclass)
{
	struct weft_cm *cm = &listener_of(listener)->cm;
	int err = weft_cm_move(cm, &weft_engine_of(rail)->cm);

	listener->rail = rail;
	cm->tclass = tclass;
	return err ? err : weft_cm_listen(cm, BACKLOG);
}

void weft_verbs_unbind(struct weft_listener *listener)
{
	weft_cm_close(&listener_of(listener)->cm);
	free(listener_of(listener));
}

static struct connection *connection_of(struct weft_channel *channel)
{
	return weft_container(channel, struct connection, qp.channel);
}

int weft_verbs_open(struct weft_channel **channel, struct weft_rail *rail,
		    const struct weft_channel_attr *attr)
{
	struct connection *own = calloc(1, sizeof(*own));
	int err;

	if (!own)
		return -FI_ENOMEM;
	err = rail->deliver ? weft_qp_open_peer(&own->qp, weft_engine_of(rail), attr) :
			      weft_qp_open_bare(&own->qp, weft_engine_of(rail), attr);
	if (err) {
		free(own);
		return err;
	}
	own->tclass = attr->tclass;
	*channel = &own->qp.channel;
	return 0;
}

static void on_event(struct weft_cm *cm, const struct weft_cm_event *event)
{
	struct connection *own = weft_container(cm, struct connection, cm);

	weft_cm_close(&own->knock);
	if (!own->qp.channel.live)
		weft_cm_close(cm);
	own->qp.channel.on_event(&own->qp.channel, event);
}

int weft_verbs_connect(struct weft_channel *channel, const union weft_addr *source,
		       const union weft_addr *dest, const void *data, size_t len)
{
	struct connection *own = connection_of(channel);
	union weft_addr host = *source;
	int err;

	weft_assert(!channel->live);
	weft_addr_set_port(&host, 0);
	weft_cm_close(&own->cm);
	err = weft_cm_open(&own->cm, &own->qp.engine->cm, false, on_event);
	own->cm.tclass = own->tclass;
	if (!err)
		err = weft_cm_connect(&own->cm, &own->qp, &host, dest, data, len);
	if (err)
		weft_cm_close(&own->cm);
	/* A route may come back. */
	return err == -FI_EHOSTUNREACH ? -FI_ENETUNREACH : err;
}

int weft_verbs_accept(struct weft_channel *channel, void *request, const void *data, size_t len)
{
	struct connection *own = connection_of(channel);

	weft_cm_close(&own->cm);
	weft_cm_adopt(&own->cm, request, on_event);
	return weft_cm_accept(&own->cm, &own->qp, data, len);
}

int weft_verbs_reject(void *request, const void *data, size_t len)
{
	return weft_cm_reject(request, data, len);
}

static void on_knock_answered(struct weft_cm *cm, const struct weft_cm_event *event)
{
	struct weft_channel *channel = &weft_container(cm, struct connection, knock)->qp.channel;

	weft_cm_close(cm);
	if (event->err == -FI_ECONNREFUSED)
		channel->on_event(channel, &(struct weft_cm_event){ .kind = WEFT_CM_HOST_ALIVE });
}

void weft_verbs_knock(struct weft_channel *channel, const union weft_addr *source,
		      const union weft_addr *dest)
{
	struct connection *own = connection_of(channel);

	weft_cm_knock(&own->knock, &own->qp.engine->cm, *source, *dest, on_knock_answered);
}

void weft_verbs_close(struct weft_channel *channel)
{
	struct connection *own = connection_of(channel);

	weft_qp_close(&own->qp);
	weft_cm_hang_up(&own->cm);
	weft_cm_close(&own->knock);
	free(own);
}
