/* Opens a device, and reads its asynchronous events. */
#include "transport/verbs/nic.h"
#include "base/log.h"
#include "transport/verbs/gpu.h"
#include "transport/verbs/loopback.h"
#include "transport/verbs/qp.h"
#include "transport/verbs/status.h"
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

static void announce(struct weft_nic *nic, const struct ibv_async_event *event, int err,
		     const char *cure)
{
	weft_warn("%s: %s; %s", weft_nic_name(nic), ibv_event_type_str(event->event_type), cure);
	if (nic->device.notify)
		nic->device.notify(nic->device.notify_arg, err, (int)event->event_type);
}

static void on_srq_limit(struct weft_engine *engine)
{
	atomic_store(&engine->supply.low, true);
	weft_engine_set_alarm(engine, 0);
}

/* The pair that does local peers' atomics has no context, nor has an abandoned request's. */
static void on_first_packet(struct weft_qp *qp)
{
	if (!qp)
		return;
	atomic_store(&qp->contacted, true);
	weft_engine_set_alarm(qp->engine, 0);
}

/* It is in the error state. If it has no request in flight, nothing else would tell us that. */
static void on_emptied(struct weft_qp *qp)
{
	if (!qp)
		return;
	atomic_store(&qp->emptied, true);
	if (qp->leaving || !weft_list_empty(&qp->broken_link))
		return;
	weft_list_append(&qp->engine->broken, &qp->broken_link);
	weft_engine_set_alarm(qp->engine, 0);
}

/* The event isn't acknowledged yet, which keeps the object that it names from being destroyed. */
static void handle_event(struct weft_nic *nic, const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		on_emptied(event->element.qp->qp_context);
		atomic_store(&nic->has_told, true);
		break;
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		on_srq_limit(event->element.srq->srq_context);
		break;
	case IBV_EVENT_COMM_EST:
		on_first_packet(event->element.qp->qp_context);
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		weft_warn("%s: %s on queue pair %u; check the peer's keys, addresses and lengths",
			  weft_nic_name(nic), ibv_event_type_str(event->event_type),
			  event->element.qp->qp_num);
		break;
	case IBV_EVENT_PORT_ERR:
		if (event->element.port_num == nic->device.port.number)
			announce(nic, event, -FI_ENETDOWN,
				 nic->device.notify ?
					 "transfers will fail until the link is up" :
					 "long messages use fewer rails until the link is up");
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_DEVICE_FATAL:
		announce(nic, event, -FI_EIO, "see the kernel's log, and reopen the domain");
		break;
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_PKEY_CHANGE:
	case IBV_EVENT_SM_CHANGE:
	case IBV_EVENT_CLIENT_REREGISTER:
		weft_paths_forget_all(&nic->paths);
		/* fall through */
	default:
		weft_info("%s: %s", weft_nic_name(nic), ibv_event_type_str(event->event_type));
	}
}

void weft_nic_read_events(struct weft_nic *nic)
{
	struct ibv_async_event event;

	pthread_mutex_lock(&nic->event_lock);
	while (!ibv_get_async_event(nic->context, &event)) {
		handle_event(nic, &event);
		ibv_ack_async_event(&event);
	}
	pthread_mutex_unlock(&nic->event_lock);
}

static void on_events(struct weft_watch *watch)
{
	weft_nic_read_events(weft_container(watch, struct weft_nic, watch));
}

static int open_context(struct weft_nic *nic)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	int err = -FI_ENODEV;

	if (!list)
		return weft_errno();
	for (struct ibv_device **at = list; *at && !nic->context; at++) {
		if (strcmp(ibv_get_device_name(*at), weft_nic_name(nic)) != 0)
			continue;
		nic->context = ibv_open_device(*at);
		err = nic->context ? 0 : weft_errno();
	}
	ibv_free_device_list(list);
	return err;
}

/*
 * libsiw can't make a queue that the kernel has mapped at page 144 of the context, which it takes
 * for a failure, and the kernel would offer that page for ever. So an idle CQ lies across it.
 */
static void fill_bad_page(struct weft_nic *nic)
{
	enum { ENTRIES_IN_A_PAGE = 128 };
	struct ibv_cq *spacer = ibv_create_cq(nic->context, 128 * ENTRIES_IN_A_PAGE, NULL, NULL, 0);

	if (!spacer)
		return;
	nic->filler = ibv_create_cq(nic->context, 16 * ENTRIES_IN_A_PAGE, NULL, NULL, 0);
	ibv_destroy_cq(spacer);
}

static int set_up_iwarp(struct weft_nic *nic)
{
	int err = weft_region_alloc_for(&nic->beacon, &nic->device.pd, 1,
					FI_REMOTE_READ | FI_REMOTE_WRITE);

	if (err)
		weft_region_explain(&nic->device.pd, err, 1, "acknowledgements", NULL);
	else if (!weft_nic_limits(nic)->pins_queues)
		fill_bad_page(nic);
	return err;
}

static int set_up(struct weft_nic *nic)
{
	int err = open_context(nic);

	if (err)
		return err;
	nic->pd = ibv_alloc_pd(nic->context);
	if (!nic->pd)
		return weft_errno();
	err = weft_nic_limits(nic)->iwarp ? set_up_iwarp(nic) : 0;
	if (err)
		return err;
	fcntl(nic->context->async_fd, F_SETFL, O_NONBLOCK);
	return weft_service_watch(&nic->watch, nic->context->async_fd, on_events);
}

int weft_nic_open(struct weft_device **device, const struct weft_port *port,
		  void (*notify)(void *arg, int err, int event), void *arg)
{
	struct weft_nic *nic = calloc(1, sizeof(*nic));
	int err;

	if (!nic)
		return -FI_ENOMEM;
	nic->device = (struct weft_device){
		.transport = port->transport,
		.pd = { .pin = weft_nic_pin,
			.unpin = weft_nic_unpin,
			.exposes_sinks = port->limits.iwarp },
		.port = *port,
		.notify = notify,
		.notify_arg = arg,
	};
	weft_pd_init(&nic->device.pd, weft_nic_name(nic));
	pthread_mutex_init(&nic->event_lock, NULL);
	pthread_mutex_init(&nic->loopback_lock, NULL);
	pthread_mutex_init(&nic->mover_lock, NULL);
	/* An iWARP pair can't be connected to itself by hand, so nothing would flush a GPU. */
	nic->device.pd.gpu.card = port->limits.iwarp ? NULL : &weft_nic_gpu_card;
	weft_paths_init(&nic->paths);
	err = set_up(nic);
	if (err) {
		weft_warn("cannot open %s: %s; run weft-doctor", port->device, fi_strerror(-err));
		weft_nic_close(&nic->device);
		return err;
	}
	*device = &nic->device;
	return 0;
}

void weft_nic_close(struct weft_device *device)
{
	struct weft_nic *nic = weft_nic_of(device);

	weft_service_unwatch(&nic->watch);
	weft_loopback_close(nic);
	weft_mover_close(nic);
	weft_region_free(&nic->beacon);
	if (nic->filler)
		ibv_destroy_cq(nic->filler);
	if (nic->pd)
		ibv_dealloc_pd(nic->pd);
	if (nic->context)
		ibv_close_device(nic->context);
	pthread_mutex_destroy(&nic->loopback_lock);
	pthread_mutex_destroy(&nic->mover_lock);
	pthread_mutex_destroy(&nic->event_lock);
	weft_paths_destroy(&nic->paths);
	weft_pd_destroy(&device->pd);
	free(nic);
}
