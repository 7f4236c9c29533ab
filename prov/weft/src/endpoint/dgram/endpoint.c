/* A datagram endpoint's life: named, enabled, mended after a failure, and closed. */
#include "api/completion/report.h"
#include "base/log.h"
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
		.depth = ep->info->tx_attr->size,
		.max_sge = weft_min(WEFT_IOV_LIMIT, ep->domain->port.limits.max_sge),
		.max_inline = ep->domain->port.limits.max_inline,
		.recvq = &dgram->rx->queue,
		.channel = { .owner = ep, .report = weft_report_slots, .failed = on_failure },
	};
	int err = weft_qp_open(&dgram->qp, weft_engine_on(ep->loop), &attr);

	dgram->qp.channel.error = err;
	return err;
}

/* For one that has stopped. Peers know us by its number, so each must be told the new one. */
static void close_qp(struct weft_dgram *dgram)
{
	weft_resolve_forget_all(dgram);
	weft_ud_path_sweep(&dgram->retired_paths, &dgram->qp);
	if (dgram->qp.channel.slots)
		weft_sendq_count(&dgram->qp.channel, &dgram->ep.post_counts);
	weft_qp_close(&dgram->qp);
}

static void on_failure(struct weft_work *work)
{
	struct weft_dgram *dgram = weft_container(work, struct weft_dgram, qp.channel.on_failure);

	if (!weft_qp_stop(&dgram->qp.channel)) {
		weft_loop_retry(dgram->ep.loop, work);
		return;
	}
	if (dgram->ep.closing)
		return;
	weft_warn("the datagram queue pair of %s failed (%s) and is being replaced; check the "
		  "buffers and descriptors of the first operation that failed",
		  weft_addr_str(&dgram->name), fi_strerror(-dgram->qp.channel.error));
	close_qp(dgram);
	open_qp(dgram);
}

static void on_tick(struct weft_work *work)
{
	struct weft_dgram *dgram = weft_container(work, struct weft_dgram, tick);

	dgram->now = weft_now_ms();
	weft_ud_path_sweep(&dgram->retired_paths, &dgram->qp);
	weft_senders_expire(&dgram->senders, dgram->now);
	if (!dgram->qp.channel.slots && !dgram->ep.closing)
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

/* Under the lock. */
static int start(struct weft_dgram *dgram)
{
	struct weft_ep *ep = &dgram->ep;
	int err =
		weft_ud_lid(weft_nic_of(ep->domain->device), ep->domain->port.number, &dgram->lid);

	dgram->now = weft_now_ms();
	dgram->rx = ep->srx ? weft_dgram_srx_rx(ep->srx) : &dgram->own_rx;
	dgram->listener.tclass = weft_info_tclass(ep->info);
	weft_senders_init(&dgram->senders, ep->av);
	if (!err && !ep->srx)
		err = weft_dgram_rx_open(dgram->rx, ep, false);
	if (!err)
		err = open_qp(dgram);
	if (!err)
		err = weft_cm_move(&dgram->listener, &weft_engine_on(ep->loop)->cm);
	if (!err)
		err = weft_cm_listen(&dgram->listener, BACKLOG);
	if (err)
		return err;
	weft_list_append(&dgram->rx->members, &dgram->membership);
	weft_loop_tick(ep->loop, &dgram->tick);
	return 0;
}

static void stop(struct weft_dgram *dgram)
{
	if (dgram->qp.channel.slots)
		weft_qp_await_stop(&dgram->qp);
	weft_lock_enter(dgram->ep.lock);
	weft_work_cancel(&dgram->tick);
	weft_list_remove(&dgram->membership);
	weft_cm_close(&dgram->listener);
	close_qp(dgram);
	weft_dgram_rx_close(&dgram->own_rx);
	weft_senders_destroy(&dgram->senders);
	weft_lock_leave(dgram->ep.lock);
}

static int enable(struct weft_ep *ep)
{
	struct weft_dgram *dgram = weft_dgram_of(ep);
	/* A failed attempt to enable has closed the listener. */
	int err = take_name(dgram, &dgram->name, sizeof(dgram->name));

	if (!err)
		err = ep->srx ? weft_ep_start(ep, ep->srx->loop) : weft_ep_start_own(ep, 0);
	if (err)
		return err;
	weft_lock_enter(ep->lock);
	err = start(dgram);
	weft_lock_leave(ep->lock);
	if (err) {
		stop(dgram);
		weft_ep_stop(ep);
		return err;
	}
	weft_av_attach(ep->av, &dgram->av_user);
	return 0;
}

static enum weft_unacked unacked(void *arg)
{
	const struct weft_channel *channel = arg;

	if (channel->error || weft_channel_idle(channel))
		return WEFT_UNACKED_NONE;
	return weft_channel_owes(channel) ? WEFT_UNACKED_PROMISED : WEFT_UNACKED_OPTIONAL;
}

static void close_endpoint(struct weft_ep *ep)
{
	struct weft_dgram *dgram = weft_dgram_of(ep);

	if (ep->enabled) {
		weft_av_detach(ep->av, &dgram->av_user);
		weft_loop_linger(ep->loop, unacked, &dgram->qp.channel);
		stop(dgram);
	}
	weft_cm_close(&dgram->listener);
	weft_ep_destroy(ep);
	free(dgram);
}

static size_t room(struct weft_ep *ep, bool receive)
{
	struct weft_dgram *dgram = weft_dgram_of(ep);

	return receive ? weft_recvq_room(&dgram->rx->queue) : weft_channel_room(&dgram->qp.channel);
}

static void count(struct weft_ep *ep, struct fi_weft_stats *stats, struct weft_post_counts *posts)
{
	const struct weft_channel *channel = &weft_dgram_of(ep)->qp.channel;

	if (channel->slots)
		weft_sendq_count(channel, posts);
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
