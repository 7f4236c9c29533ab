/* Opens a connected endpoint of either class; and the framed class, which is mostly proto/. */
#include "msg/endpoint.h"
#include "base/settings.h"
#include "msg/msg.h"
#include <stdlib.h>

/* One peer needs fewer buffers than all of an RDM endpoint's do. */
enum { BUFFERS_MAX = 64 };

static int dial(struct weft_framed *framed, fi_addr_t addr, struct weft_conn **conn)
{
	return -FI_ENOTCONN;
}

static void ended(struct weft_conn *conn, int err)
{
	weft_msg_ended(weft_container(conn, struct weft_msg, conn), err);
}

static void stop(struct weft_msg *msg)
{
	weft_gate_enter(msg->ep.gate);
	weft_conn_close(&msg->conn);
	weft_msg_detach(msg);
	weft_gate_leave(msg->ep.gate);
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
	weft_gate_enter(ep->gate);
	err = weft_conn_open(&msg->conn, ep, msg->framed.inbox, &msg->peer, ended);
	weft_gate_leave(ep->gate);
	if (!err)
		err = weft_msg_attach(msg);
	if (err) {
		stop(msg);
		weft_ep_stop(ep);
	}
	return err;
}

static void close_framed(struct weft_ep *ep)
{
	struct weft_msg *msg = weft_msg_of(ep);

	weft_msg_linger(msg);
	if (ep->enabled)
		stop(msg);
	else
		weft_msg_detach(msg);
	weft_ep_destroy(ep);
	free(msg);
}

static const struct weft_ep_class framed_class = {
	.transmit = weft_framed_transmit,
	.receive = weft_framed_receive,
	.cancel = weft_framed_cancel,
	.route = weft_framed_route,
	.room = weft_framed_room,
	.count = weft_framed_count,
	.enable = enable,
	.tune = weft_framed_tune,
	.close = close_framed,
	.cm = &weft_msg_cm_ops,
};

int weft_msg_open(struct weft_domain *domain, struct fi_info *info, struct fid_ep **fid,
		  void *context)
{
	bool framed = weft_info_flavor(info) == WEFT_MSG_FRAMED;
	struct weft_msg *msg = calloc(1, sizeof(*msg));
	int err;

	if (!msg)
		return -FI_ENOMEM;
	weft_list_init(&msg->sharers);
	err = weft_ep_init(&msg->ep, framed ? &framed_class : &weft_plain_class, domain, info,
			   FI_CLASS_EP, context);
	if (err) {
		free(msg);
		return err;
	}
	err = weft_msg_take_name(msg, info);
	if (err)
		weft_ep_close(&msg->ep);
	else
		*fid = &msg->ep.handle.fid;
	return err;
}
