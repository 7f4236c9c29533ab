/* Binds CQs, counters, event queues, address vectors and shared contexts to an endpoint. */
#include "api/ep/bind.h"
#include "api/domain/stx.h"
#include "api/ep/calls.h"
#include "base/log.h"

static int check_binding(const struct weft_ep *ep, const struct weft_domain *domain, bool taken,
			 const char *what)
{
	if (domain != ep->domain) {
		weft_warn("cannot bind %s of another domain", what);
		return -FI_EINVAL;
	}
	if (taken) {
		weft_warn("cannot bind %s: the endpoint already has one for that", what);
		return -FI_EINVAL;
	}
	return 0;
}

/* Does for a late binding what weft_ep_start did for the others: once for each of its flags. */
static int drive_from(struct weft_ep *ep, struct weft_progress *progress, uint64_t flags)
{
	int err = 0;

	/* Only the first can fail; the others are counted. */
	for (; ep->loop && flags && !err; flags &= flags - 1)
		err = weft_progress_add(progress, ep->loop);
	return err;
}

static int bind_cq(struct weft_ep *ep, struct weft_cq *cq, uint64_t flags)
{
	bool tx = flags & FI_TRANSMIT, rx = flags & FI_RECV;
	uint64_t always = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	int err;

	if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) || (!tx && !rx)) {
		weft_warn("bind a CQ with FI_TRANSMIT, FI_RECV or both, and at most "
			  "FI_SELECTIVE_COMPLETION besides");
		return -FI_EBADFLAGS;
	}
	err = check_binding(ep, cq->domain, (tx && ep->tx_cq) || (rx && ep->rx_cq), "a CQ");
	if (!err && rx && (ep->caps & FI_SOURCE))
		err = weft_cq_keep_sources(cq);
	if (!err)
		err = drive_from(ep, &cq->progress, flags & (FI_TRANSMIT | FI_RECV));
	if (err)
		return err;
	weft_ep_enter(ep);
	if (tx) {
		ep->tx_cq = cq;
		ep->tx_always = always;
		ep->tx_allowed = FI_COMPLETION;
		cq->users++;
	}
	if (rx) {
		ep->rx_cq = cq;
		ep->rx_always = always;
		ep->rx_allowed = FI_COMPLETION;
		cq->users++;
	}
	weft_ep_leave(ep);
	weft_ep_tune(ep);
	return 0;
}

static int bind_cntr(struct weft_ep *ep, struct weft_cntr *cntr, uint64_t flags)
{
	int err;

	if (flags & ~WEFT_COUNTED_FLAGS)
		return -FI_EBADFLAGS;
	if ((flags & WEFT_REMOTE_FLAGS) &&
	    (!weft_ep_framed(ep) || ep->flavor == WEFT_MSG_EMULATED)) {
		weft_warn("this endpoint can't count remote accesses: ask for FI_RMA_EVENT");
		return -FI_EOPNOTSUPP;
	}
	err = check_binding(ep, cntr->domain, flags & ep->counted, "a counter");
	if (!err)
		err = drive_from(ep, &cntr->progress, flags);
	if (err)
		return err;
	weft_ep_enter(ep);
	for (size_t i = 0; i < WEFT_COUNTERS; i++) {
		if (flags & FI_READ << i) {
			ep->counters[i] = cntr;
			cntr->users++;
		}
	}
	ep->counted |= flags;
	weft_ep_leave(ep);
	weft_ep_tune(ep);
	return 0;
}

static int bind_eq(struct weft_ep *ep, struct weft_eq *eq)
{
	int err = check_binding(ep, ep->domain, ep->eq, "an event queue");

	if (err)
		return err;
	weft_ep_enter(ep);
	ep->eq = eq;
	weft_ep_leave(ep);
	eq->users++;
	return 0;
}

static bool needs_av(const struct weft_ep *ep)
{
	return ep->flavor == WEFT_RDM || ep->flavor == WEFT_DGRAM;
}

static int bind_av(struct weft_ep *ep, struct weft_av *av)
{
	int err = check_binding(ep, av->domain, ep->av, "an address vector");

	if (err)
		return err;
	ep->av = av;
	weft_av_attach(av, &ep->av_binding);
	return 0;
}

static int bind_srx(struct weft_ep *ep, struct weft_ep *srx)
{
	int err = check_binding(ep, srx->domain, ep->srx, "a shared receive context");

	if (err)
		return err;
	if (srx->flavor != ep->flavor) {
		weft_warn("the shared receive context is for another kind of endpoint: open the "
			  "domain with the endpoint's own fi_info");
		return -FI_EINVAL;
	}
	ep->srx = srx;
	/* Members of one group that shared a context would take each other's messages. */
	ep->unable |= FI_RECV | FI_COLLECTIVE;
	srx->users++;
	return 0;
}

static int bind_stx(struct weft_ep *ep, struct weft_stx *stx)
{
	int err = check_binding(ep, stx->domain, ep->has_stx, "a shared transmit context");

	if (err)
		return err;
	ep->has_stx = true;
	ep->handle.tx_flags |= stx->op_flags & WEFT_TX_DEFAULTS;
	weft_ep_tune(ep);
	return 0;
}

int weft_ep_bind(struct weft_ep *ep, struct fid *fid, uint64_t flags)
{
	if (!fid)
		return -FI_EINVAL;
	if (fid->fclass == FI_CLASS_EQ)
		return bind_eq(ep, weft_container(fid, struct weft_eq, fid.fid));
	if (ep->handle.fid.fid.fclass == FI_CLASS_SRX_CTX) {
		weft_warn("cannot bind to a shared receive context; bind to its endpoints");
		return -FI_EOPBADSTATE;
	}
	if ((ep->loop || ep->dormant) &&
	    (fid->fclass == FI_CLASS_AV || fid->fclass == FI_CLASS_SRX_CTX)) {
		weft_warn("bind an address vector or a shared receive context before fi_enable");
		return -FI_EOPBADSTATE;
	}
	switch (fid->fclass) {
	case FI_CLASS_CQ:
		return bind_cq(ep, weft_container(fid, struct weft_cq, fid.fid), flags);
	case FI_CLASS_CNTR:
		return bind_cntr(ep, weft_container(fid, struct weft_cntr, fid.fid), flags);
	case FI_CLASS_AV:
		return bind_av(ep, weft_container(fid, struct weft_av, fid.fid));
	case FI_CLASS_SRX_CTX:
		return bind_srx(ep, weft_ep_of(fid));
	case FI_CLASS_STX_CTX:
		return bind_stx(ep, weft_container(fid, struct weft_stx, fid.fid));
	default:
		weft_warn("an object of class %zu can't be bound to an endpoint", fid->fclass);
		return -FI_EINVAL;
	}
}

int weft_bind_check(const struct weft_ep *ep)
{
	const uint64_t tx = FI_SEND | FI_READ | FI_WRITE;

	if (ep->handle.fid.fid.fclass == FI_CLASS_SRX_CTX)
		return 0;
	if ((ep->caps & tx) && !ep->tx_cq && !(ep->counted & tx)) {
		weft_warn("bind a CQ with FI_TRANSMIT, or a counter, before enabling the endpoint");
		return -FI_ENOCQ;
	}
	if ((ep->caps & FI_RECV) && !ep->rx_cq && !(ep->counted & FI_RECV)) {
		weft_warn("bind a CQ with FI_RECV, or a counter, before enabling the endpoint");
		return -FI_ENOCQ;
	}
	if (needs_av(ep) && !ep->av) {
		weft_warn("bind an address vector before enabling the endpoint");
		return -FI_ENOAV;
	}
	return 0;
}

void weft_bind_release(struct weft_ep *ep)
{
	if (ep->tx_cq)
		ep->tx_cq->users--;
	if (ep->rx_cq)
		ep->rx_cq->users--;
	for (size_t i = 0; i < WEFT_COUNTERS; i++)
		if (ep->counters[i])
			ep->counters[i]->users--;
	if (ep->eq) {
		weft_eq_forget(ep->eq, &ep->handle.fid.fid);
		ep->eq->users--;
	}
	if (ep->av)
		weft_av_detach(ep->av, &ep->av_binding);
	if (ep->srx)
		ep->srx->users--;
}
