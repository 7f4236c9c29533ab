/* The general path of every call on an endpoint that speaks weft's packets. */
#include "proto/framed.h"
#include "base/settings.h"
#include "proto/atomic.h"
#include "proto/receive.h"
#include "proto/rma.h"
#include "proto/send.h"
#include <stdlib.h>

/* So that a first contact needs no progress, while what closing must deliver stays bounded. */
enum { INJECTS_WHILE_CONNECTING = 32 };

/* A server has a connected endpoint for each client, and a read of their CQ polls one engine. */
static struct weft_cq *cq_to_share(const struct weft_ep *ep)
{
	if (ep->flavor != WEFT_MSG_FRAMED)
		return NULL;
	return ep->rx_cq ? ep->rx_cq : ep->tx_cq;
}

int weft_framed_start(struct weft_framed *framed, size_t buffers)
{
	struct weft_ep *ep = &framed->ep;
	struct weft_rx *rx;
	int err = 0;

	if (ep->srx)
		rx = weft_framed_of(ep->srx)->rx;
	else
		err = weft_rx_open(&rx, ep->domain, buffers, cq_to_share(ep));
	if (err)
		return err;
	err = weft_ep_start(ep, rx->engine);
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

static int find(struct weft_framed *framed, fi_addr_t addr, struct weft_conn **conn)
{
	*conn = weft_framed_conn(framed, addr);
	return *conn && !(*conn)->qp.error ? 0 : framed->dial(framed, addr, conn);
}

/* Returns the count of the reason why this transmit can't be taken now, or NULL if it can. */
static uint64_t *obstacle(struct weft_conn *conn, const struct weft_xfer *xfer)
{
	struct fi_weft_stats *stats = &conn->ep->stats;
	bool owed = xfer->flags & WEFT_OWED;

	if (xfer->flags & WEFT_HOOKED)
		return NULL;
	if (conn->unfinished < conn->ep->info->tx_attr->size && !owed)
		return NULL;
	if (!weft_conn_up(conn))
		return owed && conn->backlogged < INJECTS_WHILE_CONNECTING ?
			       NULL :
			       &stats->again_connecting;
	if (!conn->credits && (conn->backlogged || !(xfer->flags & FI_RMA)))
		return &stats->again_credit;
	return owed && !conn->backlogged ? NULL : &stats->again_send_queue;
}

static int try_transmit(struct weft_framed *framed, const struct weft_xfer *xfer, uint64_t **why)
{
	weft_step *step = xfer->flags & FI_RMA ? weft_rma_step : weft_atomic_step;
	struct weft_conn *conn;
	int err = find(framed, xfer->addr, &conn);

	*why = NULL;
	if (err)
		return err;
	if (xfer->flags & FI_SEND) {
		err = weft_send_now(conn, xfer);
		if (err != -FI_EAGAIN)
			return err;
		step = weft_send_step;
	}
	*why = obstacle(conn, xfer);
	return *why ? -FI_EAGAIN : weft_op_submit(conn, xfer, step);
}

ssize_t weft_framed_transmit(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	uint64_t *why;
	int err = try_transmit(weft_framed_of(ep), xfer, &why);

	if (likely(!why))
		return err;
	/* The caller may only be reading another CQ, or none, while it injects. */
	weft_engine_poll(ep->engine);
	err = try_transmit(weft_framed_of(ep), xfer, &why);
	if (why)
		++*why;
	return err;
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

int weft_framed_route(struct weft_ep *ep, fi_addr_t addr, struct weft_qp **qp)
{
	struct weft_conn *conn;
	int err = find(weft_framed_of(ep), addr, &conn);

	if (err)
		return err;
	if (!weft_conn_up(conn) || conn->backlogged) {
		++*(weft_conn_up(conn) ? &ep->stats.again_send_queue : &ep->stats.again_connecting);
		return -FI_EAGAIN;
	}
	*qp = &conn->qp;
	return 0;
}

void weft_framed_count(struct weft_ep *ep, struct fi_weft_stats *stats,
		       struct weft_post_counts *posts)
{
	struct weft_rx *rx = weft_framed_of(ep)->rx;

	if (!rx)
		return;
	weft_rx_count(rx, stats);
	weft_list_each (&weft_framed_of(ep)->origins, struct weft_origin, link, origin)
		if (origin->conn)
			weft_sendq_count(&origin->conn->qp.sendq, posts);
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
	.tune = weft_framed_tune,
	.close = close_srx,
};

int weft_framed_srx_open(struct weft_domain *domain, const struct fi_rx_attr *attr,
			 struct fid_ep **srx, void *context)
{
	struct weft_framed *framed = calloc(1, sizeof(*framed));

	return framed ? weft_srx_open(&framed->ep, &srx_class, domain, attr, srx, context) :
			-FI_ENOMEM;
}
