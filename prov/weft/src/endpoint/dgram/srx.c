/* The shared receive context of datagram endpoints: an rx context, and their one engine. */
#include "endpoint/dgram/dgram.h"
#include "endpoint/dgram/endpoint.h"
#include "endpoint/direct/direct.h"
#include <stdlib.h>

struct srx {
	struct weft_ep ep;
	struct weft_dgram_rx rx;
};

struct weft_dgram_rx *weft_dgram_srx_rx(struct weft_ep *ep)
{
	return &weft_container(ep, struct srx, ep)->rx;
}

static ssize_t receive(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	return weft_dgram_rx_post(weft_dgram_srx_rx(ep), ep, xfer);
}

static int cancel(struct weft_ep *ep, void *context)
{
	return weft_direct_cancel(&weft_dgram_srx_rx(ep)->queue, context);
}

static struct weft_ep *reporter(struct weft_ep *ep)
{
	return weft_dgram_rx_reporter(weft_dgram_srx_rx(ep));
}

static size_t room(struct weft_ep *ep, bool receiving)
{
	return receiving ? weft_recvq_room(&weft_dgram_srx_rx(ep)->queue) : 0;
}

static int enable(struct weft_ep *ep)
{
	int err = weft_ep_start_own(ep, ep->info->rx_attr->size);

	if (err)
		return err;
	weft_lock_enter(ep->lock);
	err = weft_dgram_rx_open(weft_dgram_srx_rx(ep), ep, true);
	weft_lock_leave(ep->lock);
	if (err)
		weft_ep_stop(ep);
	return err;
}

static void close_srx(struct weft_ep *ep)
{
	if (ep->enabled) {
		weft_lock_enter(ep->lock);
		weft_dgram_rx_close(weft_dgram_srx_rx(ep));
		weft_lock_leave(ep->lock);
	}
	weft_ep_destroy(ep);
	free(weft_container(ep, struct srx, ep));
}

static const struct weft_ep_class srx_class = {
	.receive = receive,
	.cancel = cancel,
	.reporter = reporter,
	.room = room,
	.enable = enable,
	.close = close_srx,
};

int weft_dgram_srx_open(struct weft_domain *domain, const struct fi_rx_attr *attr,
			struct fid_ep **fid, void *context)
{
	struct srx *srx = calloc(1, sizeof(*srx));

	return srx ? weft_srx_open(&srx->ep, &srx_class, domain, attr, fid, context) : -FI_ENOMEM;
}
