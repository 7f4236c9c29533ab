/* Handles, through which the application reaches an endpoint: control, aliases and extensions. */
#include "api/domain/unsupported.h"
#include "api/ep/calls.h"
#include "api/ep/features.h"
#include "api/ep/gpu.h"
#include "api/ep/naming.h"
#include "api/ep/options.h"
#include "api/info/attrs.h"
#include "base/log.h"
#include <stdlib.h>
#include <string.h>

static struct weft_handle *handle_of(struct fid *fid)
{
	return weft_container(fid, struct weft_handle, fid.fid);
}

static void choose_tables(struct weft_handle *handle)
{
	struct weft_ep *ep = handle->ep;

	handle->msg = weft_calls_msg;
	handle->tagged = weft_calls_tagged;
	handle->rma = weft_calls_rma;
	handle->atomic = weft_calls_atomic;
	if (ep->enabled && ep->class->tune && !((handle->tx_flags | handle->rx_flags) & FI_TRIGGER))
		ep->class->tune(handle);
}

/* Resets its tables and tunes them, after its flags have changed. */
static void tune(struct weft_handle *handle)
{
	struct weft_handle draft;

	if (!handle->ep->domain->hmem) {
		choose_tables(handle);
		return;
	}
	/* Another thread's call must never meet a fast path that has yet to get its guard. */
	draft = *handle;
	choose_tables(&draft);
	weft_gpu_guard(&draft);
	handle->local = draft.local;
	handle->guarded = draft.guarded;
	weft_full_fence();
	handle->msg = draft.msg;
	handle->tagged = draft.tagged;
	handle->rma = draft.rma;
	handle->atomic = draft.atomic;
}

void weft_ep_tune(struct weft_ep *ep)
{
	weft_list_each (&ep->handles, struct weft_handle, link, handle)
		tune(handle);
}

/* The default flags of the one direction that `flags` name, or NULL. */
static uint64_t *direction_flags(struct weft_handle *handle, uint64_t flags)
{
	if (!(flags & FI_TRANSMIT) == !(flags & FI_RECV)) {
		weft_warn("operation flags need either FI_TRANSMIT or FI_RECV");
		return NULL;
	}
	return flags & FI_TRANSMIT ? &handle->tx_flags : &handle->rx_flags;
}

static int get_flags(struct weft_handle *handle, uint64_t *flags)
{
	const uint64_t *current = direction_flags(handle, *flags);

	if (!current)
		return -FI_EINVAL;
	*flags = *current;
	return 0;
}

static int set_flags(struct weft_handle *handle, uint64_t flags)
{
	uint64_t *current = direction_flags(handle, flags);
	uint64_t allowed = flags & FI_TRANSMIT ? WEFT_TX_DEFAULTS : WEFT_RX_DEFAULTS;

	if (!current)
		return -FI_EINVAL;
	flags &= flags & FI_TRANSMIT ? ~FI_TRANSMIT : ~(FI_RECV | WEFT_RX_IGNORED);
	if (flags & ~allowed) {
		weft_warn("flags %#llx can't be defaults for that direction",
			  (unsigned long long)(flags & ~allowed));
		return -FI_EBADFLAGS;
	}
	*current = flags;
	tune(handle);
	return 0;
}

static int open_alias(struct weft_handle *handle, const struct fi_alias *request)
{
	struct weft_handle *alias;
	int err;

	if (!request->fid)
		return -FI_EINVAL;
	alias = calloc(1, sizeof(*alias));
	if (!alias)
		return -FI_ENOMEM;
	weft_handle_init(alias, handle->ep, handle->fid.fid.fclass, handle->fid.fid.context);
	alias->tx_flags = handle->tx_flags;
	alias->rx_flags = handle->rx_flags;
	err = set_flags(alias, request->flags);
	if (err) {
		weft_handle_destroy(alias);
		free(alias);
		return err;
	}
	handle->ep->users++;
	*request->fid = &alias->fid.fid;
	return 0;
}

static int handle_control(struct fid *fid, int command, void *arg)
{
	struct weft_handle *handle = handle_of(fid);

	switch (command) {
	case FI_ENABLE:
		return weft_ep_enable(handle->ep);
	case FI_GETOPSFLAG:
		return arg ? get_flags(handle, arg) : -FI_EINVAL;
	case FI_SETOPSFLAG:
		return arg ? set_flags(handle, *(uint64_t *)arg) : -FI_EINVAL;
	case FI_ALIAS:
		return arg ? open_alias(handle, arg) : -FI_EINVAL;
	default:
		return -FI_ENOSYS;
	}
}

static int handle_bind(struct fid *fid, struct fid *bound, uint64_t flags)
{
	return weft_ep_bind(weft_ep_of(fid), bound, flags);
}

static int handle_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops,
			   void *context)
{
	if (!name || !ops)
		return -FI_EINVAL;
	if (flags)
		return -FI_EBADFLAGS;
	for (const struct weft_extension *extension = weft_extensions; extension->name; extension++)
		if (!strcmp(name, extension->name))
			return extension->open(weft_ep_of(fid), ops);
	return -FI_ENOSYS;
}

static int handle_close(struct fid *fid)
{
	struct weft_handle *handle = handle_of(fid);
	struct weft_ep *ep = handle->ep;

	if (handle != &ep->handle) {
		weft_handle_destroy(handle);
		free(handle);
		ep->users--;
		return 0;
	}
	if (ep->users)
		return -FI_EBUSY;
	weft_ep_close(ep);
	return 0;
}

static struct fi_ops handle_fid_ops =
	WEFT_FID_OPS(handle_close, handle_bind, handle_control, handle_ops_open);

void weft_handle_init(struct weft_handle *handle, struct weft_ep *ep, size_t fclass, void *context)
{
	handle->fid = (struct fid_ep){
		.fid = { fclass, context, &handle_fid_ops },
		.ops = &weft_ep_ops,
		.cm = &weft_naming_ops,
		.msg = &handle->msg,
		.rma = &handle->rma,
		.tagged = &handle->tagged,
		.atomic = &handle->atomic,
		.collective = weft_collectives.calls,
	};
	handle->ep = ep;
	handle->tx_flags = ep->info->tx_attr->op_flags & WEFT_TX_DEFAULTS;
	handle->rx_flags = ep->info->rx_attr->op_flags & WEFT_RX_DEFAULTS;
	weft_list_append(&ep->handles, &handle->link);
	tune(handle);
}

void weft_handle_destroy(struct weft_handle *handle)
{
	weft_list_remove(&handle->link);
}
