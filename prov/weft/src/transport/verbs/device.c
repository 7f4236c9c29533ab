/* Opens a device, and reads its asynchronous events. */
#include "transport/verbs/device.h"
#include "base/log.h"
#include "transport/verbs/qp.h"
#include "transport/verbs/status.h"
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

static void announce(struct weft_device *device, const struct ibv_async_event *event, int err,
		     const char *cure)
{
	weft_warn("%s: %s; %s", device->name, ibv_event_type_str(event->event_type), cure);
	if (device->notify)
		device->notify(device, err, (int)event->event_type);
}

/* The event isn't acknowledged yet, which keeps the object that it names from being destroyed. */
static void handle_event(struct weft_device *device, const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		atomic_store(&((struct weft_qp *)event->element.qp->qp_context)->emptied, true);
		atomic_store(&device->has_told, true);
		break;
	case IBV_EVENT_COMM_EST:
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		weft_warn("%s: %s on queue pair %u; check the peer's keys, addresses and lengths",
			  device->name, ibv_event_type_str(event->event_type),
			  event->element.qp->qp_num);
		break;
	case IBV_EVENT_PORT_ERR:
		if (event->element.port_num == device->port)
			announce(device, event, -FI_ENETDOWN,
				 "transfers will fail until the link is up");
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_DEVICE_FATAL:
		announce(device, event, -FI_EIO, "see the kernel's log, and reopen the domain");
		break;
	default:
		weft_info("%s: %s", device->name, ibv_event_type_str(event->event_type));
	}
}

void weft_device_read_events(struct weft_device *device, int timeout_ms)
{
	struct pollfd fd = { .fd = device->context->async_fd, .events = POLLIN };
	struct ibv_async_event event;

	if (timeout_ms && poll(&fd, 1, timeout_ms) <= 0)
		return;
	pthread_mutex_lock(&device->event_lock);
	while (!ibv_get_async_event(device->context, &event)) {
		handle_event(device, &event);
		ibv_ack_async_event(&event);
	}
	pthread_mutex_unlock(&device->event_lock);
}

static void on_events(struct weft_watch *watch)
{
	weft_device_read_events(weft_container(watch, struct weft_device, watch), 0);
}

static int open_context(struct weft_device *device)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	int err = -FI_ENODEV;

	if (!list)
		return weft_status_errno();
	for (struct ibv_device **at = list; *at && !device->context; at++) {
		if (strcmp(ibv_get_device_name(*at), device->name) != 0)
			continue;
		device->context = ibv_open_device(*at);
		err = device->context ? 0 : weft_status_errno();
	}
	ibv_free_device_list(list);
	return err;
}

int weft_device_open(struct weft_device *device, const struct weft_port *port)
{
	int err;

	snprintf(device->name, sizeof(device->name), "%s", port->device);
	device->port = port->number;
	device->limits = port->limits;
	err = open_context(device);
	if (err)
		goto explain;
	device->pd = ibv_alloc_pd(device->context);
	if (!device->pd) {
		err = weft_status_errno();
		goto close_context;
	}
	pthread_mutex_init(&device->event_lock, NULL);
	fcntl(device->context->async_fd, F_SETFL, O_NONBLOCK);
	err = weft_service_watch(&device->watch, device->context->async_fd, on_events);
	if (!err)
		return 0;

	pthread_mutex_destroy(&device->event_lock);
	ibv_dealloc_pd(device->pd);
close_context:
	ibv_close_device(device->context);
explain:
	weft_warn("cannot open %s: %s; run weft-doctor", device->name, fi_strerror(-err));
	return err;
}

void weft_device_close(struct weft_device *device)
{
	weft_service_unwatch(&device->watch);
	pthread_mutex_destroy(&device->event_lock);
	ibv_dealloc_pd(device->pd);
	ibv_close_device(device->context);
}
