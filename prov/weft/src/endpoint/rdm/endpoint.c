/* An RDM endpoint's life: named, enabled and closed. */
#include "endpoint/rdm/endpoint.h"
#include "base/settings.h"
#include "endpoint/fast/fast.h"
#include "endpoint/rdm/peer.h"
#include "endpoint/rdm/rdm.h"
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

static void on_address_removed(struct weft_av_user *user, fi_addr_t index)
{
	struct weft_rdm *rdm = weft_container(user, struct weft_rdm, av_user);

	weft_lock_enter(rdm->framed.ep.lock);
	weft_peer_forget_routes(rdm, index);
	weft_lock_leave(rdm->framed.ep.lock);
}

static void on_name_removed(struct weft_av_user *user, const union weft_addr *name)
{
	struct weft_rdm *rdm = weft_container(user, struct weft_rdm, av_user);

	weft_lock_enter(rdm->framed.ep.lock);
	weft_peer_dismiss_all(rdm, name);
	weft_lock_leave(rdm->framed.ep.lock);
}

static int start_listening(struct weft_rdm *rdm)
{
	struct weft_ep *ep = &rdm->framed.ep;

	if (!rdm->listeners.own)
		return rdm->ctx_index >= WEFT_FIRST_TX_INDEX ? 0 : -FI_EOPBADSTATE;
	return weft_listeners_start(&rdm->listeners, ep->loop,
				    ep->shm ? rdm->framed.rx->local : NULL,
				    weft_info_tclass(ep->info), weft_peer_on_request, rdm);
}

static int enable(struct weft_ep *ep)
{
	struct weft_rdm *rdm = weft_rdm_of(ep);
	int err;

	rdm->framed.context_bits = ep->av->context_bits;
	/* No two endpoints of a job have one name, so none keep in step. */
	weft_backoffs_init(&rdm->backoffs, weft_addr_hash(&rdm->name) + rdm->ctx_index,
			   weft_peer_on_backoff);
	err = weft_framed_start(&rdm->framed, weft_settings.rx_buffers);
	if (err)
		return err;
	weft_bound_init(&rdm->bound, ep);
	weft_rails_open(&rdm->framed, &weft_bound_budget);
	err = start_listening(rdm);
	if (err) {
		weft_rails_close(&rdm->framed);
		weft_framed_stop(&rdm->framed);
		weft_ep_stop(ep);
		return err;
	}
	weft_av_attach(ep->av, &rdm->av_user);
	return 0;
}

static enum weft_unacked unacked(void *arg)
{
	enum weft_unacked most = WEFT_UNACKED_NONE;
	struct weft_rdm *rdm = arg;

	weft_list_each (&rdm->peers, struct weft_peer, link, peer) {
		enum weft_unacked own = weft_peer_is_lost(peer) ? WEFT_UNACKED_NONE :
								  weft_conn_unacked(&peer->conn);

		most = own > most ? own : most;
	}
	return most;
}

static bool has_stopped(void *arg)
{
	struct weft_rdm *rdm = arg;

	if (!weft_list_empty(&rdm->peers))
		return false;
	weft_bound_stop(&rdm->bound);
	weft_backoffs_stop(&rdm->backoffs);
	return true;
}

static void stop(struct weft_rdm *rdm)
{
	struct weft_ep *ep = &rdm->framed.ep;

	weft_loop_linger(ep->loop, unacked, rdm);
	weft_av_detach(ep->av, &rdm->av_user);
	weft_lock_enter(ep->lock);
	weft_listeners_close(&rdm->listeners);
	weft_list_each (&rdm->peers, struct weft_peer, link, peer)
		weft_peer_drop(peer);
	weft_lock_leave(ep->lock);
	weft_loop_await(ep->loop, has_stopped, rdm);
	weft_rails_close(&rdm->framed);
	weft_framed_stop(&rdm->framed);
}

static void close_rdm(struct weft_ep *ep)
{
	struct weft_rdm *rdm = weft_rdm_of(ep);

	if (ep->enabled)
		stop(rdm);
	weft_listeners_close(&rdm->listeners);
	weft_hash_destroy(&rdm->directory);
	weft_ep_destroy(ep);
	free(rdm->framed.routes);
	free(rdm->contacted);
	free(rdm);
}

static int take_name(struct weft_rdm *rdm, const void *addr, size_t len)
{
	union weft_addr name;
	int err = weft_ep_choose_name(&rdm->framed.ep, addr, len, &name);

	if (!err)
		err = weft_listeners_bind(&rdm->listeners, rdm->framed.ep.domain, name);
	if (!err)
		rdm->name = rdm->listeners.name;
	return err;
}

static int rdm_setname(struct fid *fid, void *addr, size_t len)
{
	struct weft_ep *ep = weft_ep_of(fid);
	struct weft_rdm *rdm = weft_rdm_of(ep);

	if (ep->enabled || rdm->parent)
		return -FI_EOPBADSTATE;
	return addr ? take_name(rdm, addr, len) : -FI_EINVAL;
}

static int rdm_getname(struct fid *fid, void *addr, size_t *len)
{
	return weft_addr_get(&weft_rdm_of(weft_ep_of(fid))->name, addr, len);
}

static struct fi_ops_cm cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = rdm_setname,
	.getname = rdm_getname,
};

const struct weft_ep_class weft_rdm_class = {
	.transmit = weft_framed_transmit,
	WEFT_FRAMED_MEMBERS,
	.enable = enable,
	.tune = weft_fast_tune,
	.close = close_rdm,
	.cm = &cm_ops,
};

static uint64_t new_instance(const struct weft_rdm *rdm)
{
	uint64_t instance;

	if (getrandom(&instance, sizeof(instance), GRND_NONBLOCK) == sizeof(instance))
		return instance;
	return (uint64_t)getpid() << 40 ^ (uint64_t)weft_now_ms() << 16 ^ (uintptr_t)rdm;
}

int weft_rdm_alloc(struct weft_rdm **allocated, const struct weft_ep_class *class,
		   struct weft_domain *domain, const struct fi_info *info, size_t fclass,
		   void *context)
{
	struct weft_rdm *rdm = calloc(1, sizeof(*rdm));
	int err = rdm ? weft_ep_init(&rdm->framed.ep, class, domain, info, fclass, context) :
			-FI_ENOMEM;

	if (err) {
		free(rdm);
		return err;
	}
	rdm->framed.index_mask = UINT64_MAX;
	rdm->framed.dial = weft_peer_dial;
	rdm->instance = new_instance(rdm);
	rdm->av_user.forget = on_address_removed;
	rdm->av_user.dismiss = on_name_removed;
	weft_hash_init(&rdm->directory);
	weft_list_init(&rdm->peers);
	*allocated = rdm;
	return 0;
}

int weft_rdm_open(struct weft_domain *domain, struct fi_info *info, struct fid_ep **fid,
		  void *context)
{
	struct weft_rdm *rdm;
	struct weft_ep *ep;
	int err = weft_rdm_alloc(&rdm, &weft_rdm_class, domain, info, FI_CLASS_EP, context);

	if (err)
		return err;
	ep = &rdm->framed.ep;
	err = take_name(rdm, info->src_addr, info->src_addrlen);
	if (err)
		weft_ep_close(ep);
	else
		*fid = &ep->handle.fid;
	return err;
}
