/* The framed class of connected endpoint, which is mostly proto/. */
#include "base/settings.h"
#include "endpoint/fast/fast.h"
#include "endpoint/msg/class.h"
#include "proto/arrive.h"
#include "transport/verbs/packet_qp.h"

/* One peer needs fewer buffers than all of an RDM endpoint's do. */
enum { BUFFERS_MAX = 40 };

static int dial(struct weft_framed *framed, fi_addr_t addr, uint64_t flags, struct weft_conn **conn)
{
	return -FI_ENOTCONN;
}

static void on_failure(struct weft_work *work)
{
	struct weft_msg *msg = weft_container(work, struct weft_msg, qp.channel.on_failure);

	if (!weft_conn_stop(&msg->conn))
		return;
	weft_conn_end(&msg->conn);
	weft_msg_ended(msg, msg->qp.channel.error);
}

static bool has_srqs(const struct weft_ep *ep)
{
	return ep->domain->port.limits.max_srq_wr;
}

static int open_queues(struct weft_msg *msg)
{
	struct weft_ep *ep = &msg->ep;
	struct weft_engine *engine = weft_engine_on(ep->loop);
	struct weft_channel_attr attr;
	int err = weft_conn_open(&msg->conn, ep, msg->framed.rx, &msg->peer);

	if (err)
		return err;
	attr = weft_conn_channel_attr(&msg->conn, on_failure);
	if (has_srqs(ep))
		err = weft_qp_open_framed(&msg->qp, ep->srx ? &engine->packets : &msg->packets,
					  &attr);
	else
		err = weft_qp_open_peer(&msg->qp, engine, &attr);
	if (!err)
		weft_conn_use(&msg->conn, &msg->qp.channel);
	return err;
}

static void stop(struct weft_msg *msg)
{
	weft_qp_await_stop(&msg->qp);
	weft_lock_enter(msg->ep.lock);
	weft_conn_close(&msg->conn);
	weft_qp_close(&msg->qp);
	weft_msg_detach(msg);
	weft_lock_leave(msg->ep.lock);
	weft_framed_stop(&msg->framed);
	weft_packets_close(&msg->packets);
}

static int open_buffers(struct weft_msg *msg, struct weft_engine *engine)
{
	if (!has_srqs(&msg->ep))
		return weft_own_recvqs_start(engine, weft_arrive);
	msg->packets = (struct weft_packets){ .deliver = weft_arrive, .counts = &msg->counts };
	return weft_packets_open(&msg->packets, engine,
				 weft_min(weft_settings.rx_buffers, BUFFERS_MAX));
}

static int start_alone(struct weft_msg *msg)
{
	struct weft_loop *loop;
	struct weft_rx *rx;
	int err = weft_msg_loop(&msg->ep, &loop);

	if (err)
		return err;
	err = open_buffers(msg, weft_engine_on(loop));
	if (!err)
		err = weft_rx_open_on(&rx, msg->ep.domain, loop,
				      has_srqs(&msg->ep) ? &msg->counts :
							   &weft_loop_rail(loop)->counts);
	if (!err)
		err = weft_framed_start_with(&msg->framed, rx);
	if (err)
		weft_packets_close(&msg->packets);
	weft_loop_put(loop);
	return err;
}

static int enable(struct weft_ep *ep)
{
	struct weft_msg *msg = weft_msg_of(ep);
	int err = ep->srx ? weft_framed_start(&msg->framed, 0) : start_alone(msg);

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
	WEFT_FRAMED_MEMBERS,
	.enable = enable,
	.tune = weft_fast_tune,
	.close = close_framed,
	.cm = &weft_msg_cm_ops,
};

const struct weft_ep_class weft_msg_emulated_class = {
	.transmit = weft_emulated_transmit,
	WEFT_FRAMED_MEMBERS,
	.enable = enable,
	.tune = weft_framed_tune_receives,
	.close = close_framed,
	.cm = &weft_msg_cm_ops,
};
