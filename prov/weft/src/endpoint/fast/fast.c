/* Chooses an endpoint's fast paths when it is enabled. */
#include "endpoint/fast/fast.h"
#include "proto/framed.h"

static void (*const tuners[WEFT_PATHS])(struct weft_handle *handle) = {
	[WEFT_PATH_DEVICE] = weft_fast_tune_verbs,
	[WEFT_PATH_LOCAL] = weft_fast_tune_shm,
};

static void tune_for(struct weft_handle *handle, const struct weft_transport *transport)
{
	if (tuners[transport->path])
		tuners[transport->path](handle);
}

/* The domain's own transport is tried first, and passes on the calls for local peers. */
void weft_fast_tune(struct weft_handle *handle)
{
	struct weft_ep *ep = handle->ep;
	const struct weft_rail *local = weft_framed_of(ep)->rx->local;

	weft_framed_tune_receives(handle);
	if (ep->unable & FI_SEND)
		return;
	if (local)
		tune_for(handle, local->transport);
	handle->local.msg = handle->msg;
	handle->local.tagged = handle->tagged;
	handle->local.rma = handle->rma;
	handle->local.atomic = handle->atomic;
	tune_for(handle, ep->domain->device->transport);
}
