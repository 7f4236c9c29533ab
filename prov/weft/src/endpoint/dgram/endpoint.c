/* A datagram endpoint's life: named, enabled, mended after a failure, and closed. */
#include "base/log.h"
#include "api/completion/report.h"
#include "endpoint/dgram/dgram.h"
#include "endpoint/dgram/resolve.h"
#include "endpoint/dgram/transfer.h"
#include <stdlib.h>

enum { BACKLOG = 1024 };

static void on_failure(struct weft_work *work);

static int open_qp(struct weft_dgram *dgram)
{
	struct weft_ep *ep = &dgram->ep;
	struct weft_qp_attr attr = {
		.datagram = true,
		.port = ep->domain->port.number,
		.pkey_index = ep->domain->port.pkey_index,
		.depth = ep->info->tx_attr->size,
		.max_sge = weft_min(WEFT_IOV_LIMIT, ep->domain->device.limits.max_sge),
		.max_inline = ep->domain->device.limits.max_inline,
		.recvq = &dgram->rx->queue,
		.owner = ep,
		.reap = weft_report_reap,
		.failed = on_failure,
	};
	int err = weft_qp_open(&dgram->qp, ep->engine, &attr);

	dgram->qp.error = err;
	return err;
}

/* Peers know us by the queue pair's number, so each must be asked again and so told the new one. */
static void close_qp(struct weft_dgram *dgram)
{
	weft_qp_stop(&dgram->qp);
	weft_resolve_forget_all(dgram);
	weft_ud_path_sweep(&dgram->retired_paths, &dgram->qp.sendq);
	if (dgram->qp.sendq.slots)
		weft_sendq_count(&dgram->qp.sendq, &dgram->ep.post_counts);
	weft_qp_close(&dgram->qp);
}

static void on_failure(struct weft_work *work)
{
	struct weft_dgram *dgram = weft_container(work, struct weft_dgram, qp.on_failure);

	weft_warn("the datagram queue pair of %s failed (%s) and is being replaced; check the "
		  "buffers and descriptors of the first operation that failed",
		  weft_addr_str(&dgram->name), fi_strerror(-dgram->qp.error));
	close_qp(dgram);
	open_qp(dgram);
}

static void on_tick(struct weft_work *work)
{
	struct weft_dgram *dgram = weft_container(work, struct weft_dgram, tick);

	dgram->now = weft_now_ms();
	weft_ud_path_sweep(&dgram->retired_paths, &dgram->qp.sendq);
	weft_senders_expire(&dgram->senders, dgram->now);
	if (!dgram->qp.sendq.qp)
		open_qp(dgram);
}

static void on_address_removed(struct weft_av_user *user, fi_addr_t index)
{
	struct weft_dgram *dgram = weft_container(user, struct weft_dgram, av_user);

	weft_lock_enter(dgram->ep.lock);
	weft_resolve_forget(dgram, index);
	weft_lock_leave(dgram->ep.lock);
}

static int take_name(struct weft_dgram *dgram, const void *addr, size_t len)
{
	union weft_addr name;
	int err = weft_ep_choose_name(&dgram->ep, addr, len, &name);

	return err ? err : weft_cm_rebind(&dgram->listener, NULL, true, &dgram->name, &name);
}

/* Under the lock, like stop. */
static int start(struct weft_dgram *dgram)
{
	struct weft_ep *ep = &dgram->ep;
	int err = weft_ud_lid(&ep->domain->device, ep->domain->port.number, &dgram->lid);

	dgram->now = weft_now_ms();
	dgram->rx = ep->srx ? weft_dgram_srx_rx(ep->srx) : &dgram->own_rx;
	dgram->listener.tclass = weft_info_tclass(ep->info);
	weft_senders_init(&dgram->senders, ep->av);
	if (!err && !ep->srx)
		err = weft_dgram_rx_open(dgram->rx, ep, false);
	if (!err)
		err = open_qp(dgram);
	if (!err)
		err = weft_cm_move(&dgram->listener, &ep->engine->cm);
	if (!err)
		err = weft_cm_listen(&dgram->listener, BACKLOG);
	if (err)
		return err;
	weft_list_append(&dgram->rx->members, &dgram->membership);
	weft_engine_tick(ep->engine, &dgram->tick);
	return 0;
}

static void stop(struct weft_dgram *dgram)
{
	weft_work_cancel(&dgram->tick);
	weft_list_remove(&dgram->membership);
	weft_cm_close(&dgram->listener);
	close_qp(dgram);
	weft_dgram_rx_close(&dgram->own_rx);
	weft_senders_destroy(&dgram->senders);
}

static int enable(struct weft_ep *ep)
{
	struct weft_dgram *dgram = weft_dgram_of(ep);
	/* A failed attempt to enable has closed the listener. */
	int err = take_name(dgram, &dgram->name, sizeof(dgram->name));

	if (!err)
		err = ep->srx ? weft_ep_start(ep, ep->srx->engine) : weft_ep_start_own(ep, 0);
	if (err)
		return err;
	weft_lock_enter(ep->lock);
	err = start(dgram);
	if (err)
		stop(dgram);
	weft_lock_leave(ep->lock);
	if (err)
		weft_ep_stop(ep);
	else
		weft_av_attach(ep->av, &dgram->av_user);
	return err;
}

static enum weft_unacked unacked(void *arg)
{
	const struct weft_qp *qp = arg;

	if (qp->error || weft_sendq_idle(&qp->sendq))
		return WEFT_UNACKED_NONE;
	return weft_sendq_owes(&qp->sendq) ? WEFT_UNACKED_PROMISED : WEFT_UNACKED_OPTIONAL;
}

static void close_endpoint(struct weft_ep *ep)
{
	struct weft_dgram *dgram = weft_dgram_of(ep);

	if (ep->enabled) {
		weft_av_detach(ep->av, &dgram->av_user);
		weft_engine_linger(ep->engine, unacked, &dgram->qp);
		weft_lock_enter(ep->lock);
		stop(dgram);
		weft_lock_leave(ep->lock);
	}
	weft_cm_close(&dgram->listener);
	weft_ep_destroy(ep);
	free(dgram);
}

static size_t room(struct weft_ep *ep, bool receive)
{
	struct weft_dgram *dgram = weft_dgram_of(ep);

	return receive ? weft_recvq_room(&dgram->rx->queue) : weft_sendq_room(&dgram->qp.sendq);
}

static void count(struct weft_ep *ep, struct fi_weft_stats *stats, struct weft_post_counts *posts)
{
	const struct weft_sendq *queue = &weft_dgram_of(ep)->qp.sendq;

	if (queue->slots)
		weft_sendq_count(queue, posts);
}

static int set_name(struct fid *fid, void *addr, size_t len)
{
	struct weft_ep *ep = weft_ep_of(fid);

	if (!addr)
		return -FI_EINVAL;
	return ep->enabled ? -FI_EOPBADSTATE : take_name(weft_dgram_of(ep), addr, len);
}

static int get_name(struct fid *fid, void *addr, size_t *len)
{
	return weft_addr_get(&weft_dgram_of(weft_ep_of(fid))->name, addr, len);
}

static struct fi_ops_cm cm_ops = {
	.size = sizeof(cm_ops),
	.setname = set_name,
	.getname = get_name,
};

static const struct weft_ep_class dgram_class = {
	.transmit = weft_dgram_transmit,
	.receive = weft_dgram_receive,
	.cancel = weft_dgram_cancel,
	.room = room,
	.count = count,
	.enable = enable,
	.tune = weft_dgram_tune,
	.close = close_endpoint,
	.cm = &cm_ops,
};

int weft_dgram_open(struct weft_domain *domain, struct fi_info *info, struct fid_ep **fid,
		    void *context)
{
	struct weft_dgram *dgram = calloc(1, sizeof(*dgram));
	int err;

	if (!dgram)
		return -FI_ENOMEM;
	weft_list_init(&dgram->retired_paths);
	weft_list_init(&dgram->membership);
	weft_work_init(&dgram->tick, on_tick);
	dgram->listener.handler = weft_resolve_answer;
	dgram->av_user.forget = on_address_removed;
	err = weft_ep_init(&dgram->ep, &dgram_class, domain, info, FI_CLASS_EP, context);
	if (err) {
		free(dgram);
		return err;
	}
	err = take_name(dgram, info->src_addr, info->src_addrlen);
	if (err) {
		weft_ep_close(&dgram->ep);
		return err;
	}
	*fid = &dgram->ep.handle.fid;
	return 0;
}
