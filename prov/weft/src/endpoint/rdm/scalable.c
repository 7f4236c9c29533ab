/*
 * Scalable endpoints. Each context is an RDM endpoint of its own. The scalable endpoint only holds
 * the name, and sends each request on to its receive context's port.
 *
 * A transmit context takes nothing from the device until its first transfer, and then joins one of
 * a bounded set of rx contexts.
 */
#include "base/log.h"
#include "endpoint/handshake.h"
#include "endpoint/rdm/endpoint.h"
#include "endpoint/rdm/rdm.h"
#include "endpoint/rdm/tx_pool.h"
#include <stdlib.h>

#define TX_CAPS (FI_SEND | FI_READ | FI_WRITE)
#define RX_CAPS (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE)

struct weft_scalable {
	struct weft_ep ep; /* never enabled, so it refuses transfers */
	struct fi_ops fid_ops;
	struct fi_ops_ep ep_ops;
	struct weft_ep_class tx_class, rx_class;
	struct weft_tx_pool tx_pool;
	union weft_addr name;
	struct weft_loop *loop; /* for the listeners alone; its lock covers all below */
	struct weft_listeners listeners;
	size_t tx_count, rx_count;
	struct weft_rdm **contexts; /* by context index */
	uint16_t ports[WEFT_RX_CONTEXTS_MAX]; /* 0 until that receive context is enabled */
};

static struct weft_scalable *scalable_of(struct fid *fid)
{
	return weft_container(weft_ep_of(fid), struct weft_scalable, ep);
}

static size_t index_count(const struct weft_scalable *sep)
{
	return WEFT_FIRST_TX_INDEX + sep->tx_count;
}

static void on_request(struct weft_listener *listener, const struct weft_cm_event *event)
{
	struct weft_scalable *sep = listener->user;
	struct weft_handshake handshake, refusal = { .reason = WEFT_REFUSED_NO_CONTEXT };

	if (event->kind != WEFT_CM_REQUEST ||
	    !weft_handshake_read_request(listener->transport, event, WEFT_HANDSHAKE_RDM,
					 &handshake))
		return;
	if (handshake.identity.target_index < sep->rx_count) {
		refusal.other_port = sep->ports[handshake.identity.target_index];
		refusal.reason = refusal.other_port ? WEFT_REFUSED_ELSEWHERE : WEFT_REFUSED_BUSY;
	}
	weft_handshake_refuse(listener->transport, event->request, refusal);
}

static int enable_tx(struct weft_ep *ep)
{
	int err = ep->srx ? 0 : weft_tx_pool_join(&weft_rdm_of(ep)->parent->tx_pool, ep);

	return err ? err : weft_rdm_class.enable(ep);
}

static int enable_rx(struct weft_ep *ep)
{
	struct weft_rdm *rdm = weft_rdm_of(ep);
	struct weft_scalable *sep = rdm->parent;
	union weft_addr own = rdm->name;
	int err;

	weft_addr_set_port(&own, 0);
	err = weft_listeners_bind(&rdm->listeners, ep->domain, own);
	if (!err)
		err = weft_rdm_class.enable(ep);
	if (err)
		return err;
	weft_lock_enter(sep->loop->lock);
	sep->ports[rdm->ctx_index] = weft_addr_port(&rdm->listeners.name);
	weft_lock_leave(sep->loop->lock);
	return 0;
}

static void close_context(struct weft_ep *ep)
{
	struct weft_rdm *rdm = weft_rdm_of(ep);
	struct weft_scalable *sep = rdm->parent;

	weft_lock_enter(sep->loop->lock);
	if (sep->contexts[rdm->ctx_index] == rdm) {
		sep->contexts[rdm->ctx_index] = NULL;
		if (rdm->ctx_index < WEFT_FIRST_TX_INDEX)
			sep->ports[rdm->ctx_index] = 0;
	}
	weft_lock_leave(sep->loop->lock);
	weft_rdm_class.close(ep);
	weft_tx_pool_trim(&sep->tx_pool);
	sep->ep.users--;
}

static int claim_index(struct weft_scalable *sep, struct weft_rdm *rdm)
{
	bool taken;

	weft_lock_enter(sep->loop->lock);
	taken = sep->contexts[rdm->ctx_index];
	if (!taken)
		sep->contexts[rdm->ctx_index] = rdm;
	weft_lock_leave(sep->loop->lock);
	if (taken) {
		weft_warn("that context is already open; close it first, or use another index");
		return -FI_EBUSY;
	}
	return sep->ep.av ? weft_ep_bind(&rdm->framed.ep, &sep->ep.av->fid.fid, 0) : 0;
}

static int open_context(struct weft_scalable *sep, const struct fi_info *info, bool transmit,
			int index, struct fid_ep **fid, void *context)
{
	size_t count = transmit ? sep->tx_count : sep->rx_count;
	struct weft_rdm *rdm;
	struct weft_ep *ep;
	int err;

	if (index < 0 || (size_t)index >= count || !fid) {
		weft_warn("there is no context %d of %zu; raise ep_attr's count", index, count);
		return -FI_EINVAL;
	}
	err = weft_domain_check(sep->ep.domain, info);
	if (err)
		return err;
	err = weft_rdm_alloc(&rdm, transmit ? &sep->tx_class : &sep->rx_class, sep->ep.domain, info,
			     transmit ? FI_CLASS_TX_CTX : FI_CLASS_RX_CTX, context);
	if (err)
		return err;
	ep = &rdm->framed.ep;
	ep->caps &= transmit ? ~(RX_CAPS | FI_RMA_EVENT) : ~TX_CAPS;
	ep->unable |= FI_COLLECTIVE | (transmit ? FI_RECV : TX_CAPS);
	ep->min_multi_recv = sep->ep.min_multi_recv;
	ep->shm = sep->ep.shm;
	ep->gpu = sep->ep.gpu;
	rdm->name = sep->name;
	rdm->ctx_index = (uint16_t)(transmit ? WEFT_FIRST_TX_INDEX + index : index);
	rdm->parent = sep;
	sep->ep.users++;
	err = claim_index(sep, rdm);
	if (err)
		weft_ep_close(ep);
	else
		*fid = &ep->handle.fid;
	return err;
}

static int open_tx(struct fid_ep *fid, int index, struct fi_tx_attr *attr, struct fid_ep **tx,
		   void *context)
{
	struct weft_scalable *sep = scalable_of(&fid->fid);
	struct fi_info info = *sep->ep.info;

	info.tx_attr = attr ? attr : info.tx_attr;
	return open_context(sep, &info, true, index, tx, context);
}

static int open_rx(struct fid_ep *fid, int index, struct fi_rx_attr *attr, struct fid_ep **rx,
		   void *context)
{
	struct weft_scalable *sep = scalable_of(&fid->fid);
	struct fi_info info = *sep->ep.info;

	info.rx_attr = attr ? attr : info.rx_attr;
	return open_context(sep, &info, false, index, rx, context);
}

static int scalable_bind(struct fid *fid, struct fid *bound, uint64_t flags)
{
	struct weft_scalable *sep = scalable_of(fid);
	int err;

	if (!bound || (bound->fclass != FI_CLASS_AV && bound->fclass != FI_CLASS_EQ)) {
		weft_warn(
			"a scalable endpoint takes an address vector and an event queue; bind the "
			"rest to its contexts");
		return -FI_EINVAL;
	}
	err = weft_ep_bind(&sep->ep, bound, flags);
	for (size_t i = 0; !err && bound->fclass == FI_CLASS_AV && i < index_count(sep); i++)
		if (sep->contexts[i] && !sep->contexts[i]->framed.ep.av)
			err = weft_ep_bind(&sep->contexts[i]->framed.ep, bound, flags);
	return err;
}

/* It listens from the start, and its contexts are enabled one by one. */
static int scalable_control(struct fid *fid, int command, void *arg)
{
	if (command != FI_ENABLE)
		return -FI_ENOSYS;
	return scalable_of(fid)->ep.av ? 0 : -FI_ENOAV;
}

static int scalable_getname(struct fid *fid, void *addr, size_t *len)
{
	return weft_addr_get(&scalable_of(fid)->name, addr, len);
}

static void close_scalable(struct weft_ep *ep)
{
	struct weft_scalable *sep = weft_container(ep, struct weft_scalable, ep);

	if (sep->loop) {
		weft_lock_enter(sep->loop->lock);
		weft_listeners_close(&sep->listeners);
		weft_lock_leave(sep->loop->lock);
		weft_loop_put(sep->loop);
	}
	weft_tx_pool_destroy(&sep->tx_pool);
	weft_ep_destroy(ep);
	free(sep->contexts);
	free(sep);
}

static struct fi_ops_cm cm_ops = { .size = sizeof(struct fi_ops_cm), .getname = scalable_getname };
static const struct weft_ep_class scalable_class = { .close = close_scalable, .cm = &cm_ops };

static void set_tables(struct weft_scalable *sep)
{
	struct fid_ep *fid = &sep->ep.handle.fid;

	sep->fid_ops = *fid->fid.ops;
	sep->fid_ops.bind = scalable_bind;
	sep->fid_ops.control = scalable_control;
	fid->fid.ops = &sep->fid_ops;
	sep->ep_ops = *fid->ops;
	sep->ep_ops.tx_ctx = open_tx;
	sep->ep_ops.rx_ctx = open_rx;
	fid->ops = &sep->ep_ops;
	sep->rx_class = weft_rdm_class;
	sep->rx_class.enable = enable_rx;
	sep->rx_class.close = close_context;
	sep->tx_class = sep->rx_class;
	sep->tx_class.enable = enable_tx;
	sep->tx_class.lazy = true;
}

static int start_listening(struct weft_scalable *sep, const struct fi_info *info)
{
	struct weft_domain *domain = sep->ep.domain;
	struct weft_rail *rail;
	int err = weft_ep_choose_name(&sep->ep, info->src_addr, info->src_addrlen, &sep->name);

	if (!err)
		err = weft_loop_open(&sep->loop, NULL, NULL, NULL);
	if (!err)
		err = domain->device->transport->open_rail(&rail, domain->device, sep->loop, 0);
	if (!err)
		err = weft_listeners_bind(&sep->listeners, domain, sep->name);
	if (err)
		return err;
	sep->name = sep->listeners.name;
	rail = sep->ep.shm ? weft_domain_local_rail(domain, sep->loop, NULL) : NULL;
	return weft_listeners_start(&sep->listeners, sep->loop, rail, -1, on_request, sep);
}

static int count_contexts(struct weft_scalable *sep, const struct fi_ep_attr *attr)
{
	if (attr->tx_ctx_cnt == FI_SHARED_CONTEXT || attr->rx_ctx_cnt == FI_SHARED_CONTEXT) {
		weft_warn("a scalable endpoint takes no shared context; open it with fi_endpoint");
		return -FI_EINVAL;
	}
	sep->tx_count = weft_max(1, attr->tx_ctx_cnt);
	sep->rx_count = weft_max(1, attr->rx_ctx_cnt);
	sep->contexts = calloc(index_count(sep), sizeof(void *));
	return sep->contexts ? 0 : -FI_ENOMEM;
}

int weft_scalable_open(struct weft_domain *domain, struct fi_info *info, struct fid_ep **fid,
		       void *context)
{
	struct weft_scalable *sep = calloc(1, sizeof(*sep));
	int err =
		sep ? weft_ep_init(&sep->ep, &scalable_class, domain, info, FI_CLASS_SEP, context) :
		      -FI_ENOMEM;

	if (err) {
		free(sep);
		return err;
	}
	set_tables(sep);
	weft_tx_pool_init(&sep->tx_pool);
	/* Chapel asks for FI_THREAD_DOMAIN, yet drives each context from its own thread. */
	if (info->ep_attr->tx_ctx_cnt > 1)
		weft_domain_expect_threads(domain);
	err = count_contexts(sep, info->ep_attr);
	if (!err)
		err = start_listening(sep, info);
	if (err)
		weft_ep_close(&sep->ep);
	else
		*fid = &sep->ep.handle.fid;
	return err;
}
