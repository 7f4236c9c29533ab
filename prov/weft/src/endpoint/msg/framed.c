/* The framed class of connected endpoint, which is mostly proto/. */
#include "base/settings.h"
#include "endpoint/msg/class.h"

/* One peer needs fewer buffers than all of an RDM endpoint's do. */
enum { BUFFERS_MAX = 40 };

static int dial(struct weft_framed *framed, fi_addr_t addr, struct weft_conn **conn)
{
	return -FI_ENOTCONN;
}

static void ended(struct weft_conn *conn, int err)
{
	weft_msg_ended(weft_container(conn, struct weft_msg, conn), err);
}

static int open_queues(struct weft_msg *msg)
{
	return weft_conn_open(&msg->conn, &msg->ep, msg->framed.rx, &msg->peer, ended);
}

static void stop(struct weft_msg *msg)
{
	weft_lock_enter(msg->ep.lock);
	weft_conn_close(&msg->conn);
	weft_msg_detach(msg);
	weft_lock_leave(msg->ep.lock);
	weft_framed_stop(&msg->framed);
}

static int enable(struct weft_ep *ep)
{
	struct weft_msg *msg = weft_msg_of(ep);
	int err = weft_framed_start(&msg->framed, weft_min(weft_settings.rx_buffers, BUFFERS_MAX));

	if (err)
		return err;
	msg->framed.routes = &msg->route;
	msg->framed.route_count = 1;
	msg->framed.dial = dial;
	return weft_msg_finish_enable(msg, open_queues, stop);
}

static void close_framed(struct weft_ep *ep)
{
	weft_msg_close(weft_msg_of(ep), stop);
}

const struct weft_ep_class weft_msg_framed_class = {
	.transmit = weft_framed_transmit,
	.receive = weft_framed_receive,
	.cancel = weft_framed_cancel,
	.route = weft_framed_route,
	.admits = weft_framed_admits,
	.room = weft_framed_room,
	.count = weft_framed_count,
	.enable = enable,
	.tune = weft_framed_tune,
	.close = close_framed,
	.cm = &weft_msg_cm_ops,
};
