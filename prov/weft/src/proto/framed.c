/* Starts and stops an endpoint that speaks weft's packets, and serves all calls but transmits. */
#include "proto/framed.h"
#include "base/settings.h"
#include "proto/gpu/bridge.h"
#include "proto/op.h"
#include "proto/receive.h"
#include <stdlib.h>

int weft_framed_start_with(struct weft_framed *framed, struct weft_rx *rx)
{
	struct weft_ep *ep = &framed->ep;
	int err = weft_ep_start(ep, rx->loop);

	if (err) {
		if (!ep->srx)
			weft_rx_close(rx);
		return err;
	}
	framed->rx = rx;
	framed->any_source = ep->caps & FI_DIRECTED_RECV ? 0 : FI_ADDR_UNSPEC;
	weft_list_init(&framed->origins);
	weft_list_init(&framed->member);
	if (ep->srx) {
		weft_lock_enter(ep->lock);
		weft_list_append(&rx->members, &framed->member);
		weft_lock_leave(ep->lock);
	}
	return 0;
}

int weft_framed_start(struct weft_framed *framed, size_t buffers)
{
	struct weft_ep *ep = &framed->ep;
	struct weft_rx *rx = ep->srx ? weft_framed_of(ep->srx)->rx : NULL;
	int err = rx ? 0 : weft_rx_open(&rx, ep->domain, buffers, ep->shm);

	return err ? err : weft_framed_start_with(framed, rx);
}

void weft_framed_stop(struct weft_framed *framed)
{
	struct weft_rx *rx = framed->rx;
	struct weft_ep *ep = &framed->ep;

	if (!rx)
		return;
	weft_lock_enter(ep->lock);
	weft_list_remove(&framed->member);
	weft_unexpected_purge(rx, ep);
	if (!ep->srx)
		weft_receive_cancel_space(rx, ep, WEFT_PACKET_COLLECTIVE);
	weft_rx_count(rx, &ep->stats);
	framed->rx = NULL;
	weft_lock_leave(ep->lock);
	if (!ep->srx)
		weft_rx_close(rx);
}

/* A shared context has no CQ, so what concerns no message goes to its first endpoint's. */
static struct weft_ep *reporter(struct weft_framed *framed)
{
	struct weft_list *members = &framed->rx->members;

	if (framed->ep.rx_cq || framed->ep.srx || weft_list_empty(members))
		return &framed->ep;
	return &weft_list_first(members, struct weft_framed, member)->ep;
}

ssize_t weft_framed_receive(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	struct weft_framed *framed = weft_framed_of(ep);
	struct weft_ep *to = reporter(framed);
	fi_addr_t source = xfer->addr;

	/* A message's source is an endpoint, whichever of its contexts sent it. */
	if (source != FI_ADDR_UNSPEC)
		source &= UINT64_MAX >> weft_framed_of(to)->context_bits;
	return weft_receive_call(framed->rx, to, xfer, source, ep->min_multi_recv);
}

int weft_framed_cancel(struct weft_ep *ep, void *context)
{
	struct weft_framed *framed = weft_framed_of(ep);

	if (!weft_op_cancel(framed->rx, ep, context))
		weft_receive_cancel(framed->rx, reporter(framed), context);
	return 0;
}

int weft_framed_route(struct weft_ep *ep, fi_addr_t addr, struct weft_channel **channel)
{
	struct weft_conn *conn;
	int err = weft_framed_find(weft_framed_of(ep), addr, 0, &conn);

	if (!err && (!weft_conn_up(conn) || conn->closing.stage))
		err = -FI_EAGAIN;
	ep->stats.again_connecting += err == -FI_EAGAIN;
	if (err)
		return err;
	if (conn->backlogged) {
		ep->stats.again_send_queue++;
		return -FI_EAGAIN;
	}
	*channel = conn->channel;
	return 0;
}

void weft_framed_count(struct weft_ep *ep, struct fi_weft_stats *stats,
		       struct weft_post_counts *posts)
{
	struct weft_rx *rx = weft_framed_of(ep)->rx;

	if (!rx)
		return;
	weft_rx_count(rx, stats);
	weft_list_each (&weft_framed_of(ep)->origins, struct weft_origin, link, origin) {
		if (!origin->conn)
			continue;
		origin->conn->channel->transport->count(origin->conn->channel, posts);
		weft_bridge_count(origin->conn, posts);
	}
}

/* Receives are queued in software, so they have no limit but memory. */
size_t weft_framed_room(struct weft_ep *ep, bool receive)
{
	size_t size = ep->info->tx_attr->size;

	if (receive)
		return ep->info->rx_attr->size;
	return size - weft_min(size, weft_framed_of(ep)->unfinished);
}

static int enable_srx(struct weft_ep *ep)
{
	return weft_framed_start(weft_framed_of(ep), weft_settings.rx_buffers);
}

static void close_srx(struct weft_ep *ep)
{
	weft_framed_stop(weft_framed_of(ep));
	weft_ep_destroy(ep);
	free(weft_framed_of(ep));
}

static struct weft_ep *srx_reporter(struct weft_ep *ep)
{
	return reporter(weft_framed_of(ep));
}

static const struct weft_ep_class srx_class = {
	.receive = weft_framed_receive,
	.cancel = weft_framed_cancel,
	.reporter = srx_reporter,
	.room = weft_framed_room,
	.count = weft_framed_count,
	.enable = enable_srx,
	.tune = weft_framed_tune_receives,
	.close = close_srx,
};

int weft_framed_srx_open(struct weft_domain *domain, const struct fi_rx_attr *attr,
			 struct fid_ep **srx, void *context)
{
	struct weft_framed *framed = calloc(1, sizeof(*framed));

	return framed ? weft_srx_open(&framed->ep, &srx_class, domain, attr, srx, context) :
			-FI_ENOMEM;
}
