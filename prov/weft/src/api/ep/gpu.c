/* Checks the transfers that involve GPU memory, and the options that say how it may be reached. */
#include "api/ep/gpu.h"
#include "base/log.h"
#include "wire/keys.h"

int weft_gpu_refuse(const char *what)
{
	weft_warn("%s can't use GPU memory; copy it to a host buffer", what);
	return -FI_EOPNOTSUPP;
}

static bool has_gpu_memory(const struct weft_buffers *buffers)
{
	for (size_t i = 0; i < buffers->count; i++)
		if (weft_desc_is_gpu(buffers->desc[i]))
			return true;
	return false;
}

static bool has_gpu_key(const struct weft_xfer *xfer)
{
	for (size_t i = 0; (xfer->flags & FI_RMA) && i < xfer->remote_count; i++)
		if (weft_key_is_gpus(xfer->remote[i].key))
			return true;
	return false;
}

static int check_buffers(const struct weft_ep *ep, const struct weft_buffers *buffers)
{
	if (ep->flavor == WEFT_DGRAM)
		return weft_gpu_refuse("datagram endpoints");
	for (size_t i = 0; i < buffers->count; i++) {
		const struct weft_gpu_region *own = weft_gpu_of(buffers->desc[i]);
		const struct iovec *iov = &buffers->iov[i];
		int err;

		if (!own)
			continue;
		if (own->region.pd != &ep->domain->device->pd ||
		    !weft_region_holds(&own->region, (uintptr_t)iov->iov_base, iov->iov_len)) {
			weft_warn("the %zu bytes at %p are not in the GPU memory that their "
				  "descriptor stands for; register them in the endpoint's domain",
				  iov->iov_len, iov->iov_base);
			return -FI_EINVAL;
		}
		if (!weft_ep_framed(ep) && !own->reached) {
			weft_warn("the card can't reach the GPU memory at %p, and plain MSG "
				  "endpoints copy nothing; ask for FI_PROTO_WEFT",
				  iov->iov_base);
			return -FI_EOPNOTSUPP;
		}
		err = weft_gpu_check(&ep->gpu, own);
		if (err)
			return err;
	}
	return 0;
}

/* Makes a copy of a transfer that says whether it has GPU memory. An empty buffer is nobody's. */
static int mark(const struct weft_ep *ep, struct weft_xfer *marked, const struct weft_xfer *xfer)
{
	*marked = *xfer;
	if (!xfer->local.count)
		marked->local.desc[0] = NULL;
	if (!has_gpu_memory(&xfer->local))
		return 0;
	marked->flags |= WEFT_GPU;
	return check_buffers(ep, &xfer->local);
}

WEFT_NOINLINE static ssize_t receive_any(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	struct weft_xfer marked;
	int err = mark(ep, &marked, xfer);

	return err ? err : ep->host_class.receive(ep, &marked);
}

/* Replaces buffers with a copy at *space, and advances that. */
static int copy_to_host(struct weft_ep *ep, struct weft_buffers *buffers, uint8_t **space)
{
	int err = check_buffers(ep, buffers);

	if (!err)
		err = weft_gpu_gather(&ep->gpu, buffers, 0, *space, buffers->len);
	weft_buffers_one(buffers, *space, buffers->len, NULL);
	*space += buffers->len;
	return err;
}

/* The CPU puts operands in their request, so they are fetched now and injected. */
static ssize_t transmit_atomic(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	bool compares = xfer->form == WEFT_ATOMIC_COMPARE;
	bool copies = has_gpu_memory(&xfer->local) || (compares && has_gpu_memory(&xfer->compare));
	bool fills = xfer->form != WEFT_ATOMIC_PLAIN && has_gpu_memory(&xfer->result);
	uint8_t operands[WEFT_ATOMIC_BYTES], *space = operands;
	struct weft_xfer marked;
	int err;

	if (likely(!copies && !fills))
		return ep->host_class.transmit(ep, xfer);
	marked = *xfer;
	marked.flags |= (copies ? FI_INJECT : 0) | (fills ? WEFT_GPU : 0);
	err = fills ? check_buffers(ep, &xfer->result) : 0;
	if (!err && copies)
		err = copy_to_host(ep, &marked.local, &space);
	if (!err && copies && compares)
		err = copy_to_host(ep, &marked.compare, &space);
	return err ? err : ep->host_class.transmit(ep, &marked);
}

WEFT_NOINLINE static ssize_t transmit_any(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	uint8_t injected[WEFT_INJECT_SIZE], *space = injected;
	struct weft_xfer marked;
	int err;

	if (xfer->flags & FI_ATOMIC)
		return transmit_atomic(ep, xfer);
	err = mark(ep, &marked, xfer);
	/* libfabric forbids this, but FI_INJECT may be one of the endpoint's defaults. */
	if (!err && (marked.flags & WEFT_GPU) && (marked.flags & FI_INJECT)) {
		err = copy_to_host(ep, &marked.local, &space);
		marked.flags &= ~WEFT_GPU;
	}
	if (weft_ep_framed(ep) && has_gpu_key(xfer))
		marked.flags |= WEFT_GPU;
	return err ? err : ep->host_class.transmit(ep, &marked);
}

WEFT_INLINE bool is_one_host_buffer(const struct weft_xfer *xfer)
{
	return likely(xfer->local.count <= 1) && likely(!weft_desc_is_gpu(xfer->local.desc[0]));
}

static ssize_t receive(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	return is_one_host_buffer(xfer) ? ep->host_class.receive(ep, xfer) : receive_any(ep, xfer);
}

static ssize_t transmit(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	if (is_one_host_buffer(xfer) &&
	    (likely(xfer->flags & FI_SEND) || ((xfer->flags & FI_RMA) && xfer->remote_count == 1 &&
					       !weft_key_is_gpus(xfer->remote->key))))
		return ep->host_class.transmit(ep, xfer);
	return transmit_any(ep, xfer);
}

void weft_gpu_screen(struct weft_ep *ep)
{
	ep->gpu_class = ep->host_class = *ep->class;
	ep->gpu_class.receive = receive;
	ep->gpu_class.transmit = transmit;
	ep->class = &ep->gpu_class;
}

/* Takes on a user's choices, unless they leave no way at all to GPU memory. */
static int choose(struct weft_ep *ep, int p2p, bool forbids_cuda)
{
	struct weft_pd *pd = &ep->domain->device->pd;
	bool by_card = weft_gpu_has_card(pd) && p2p != FI_HMEM_P2P_DISABLED;

	if (!by_card && (p2p == FI_HMEM_P2P_REQUIRED || !weft_ep_framed(ep) ||
			 !weft_gpu_has_copier(pd, FI_HMEM_CUDA, forbids_cuda))) {
		weft_warn("with that option, this endpoint on %s would have no way to GPU memory; "
			  "it needs a card that reaches the GPU, or else FI_PROTO_WEFT with the "
			  "CUDA driver or FI_SET_OPS_HMEM_OVERRIDE",
			  pd->name);
		return -FI_EOPNOTSUPP;
	}
	weft_ep_enter(ep);
	ep->gpu.p2p = p2p;
	ep->gpu.forbids_cuda = forbids_cuda;
	weft_ep_leave(ep);
	if (forbids_cuda)
		pd->gpu.cuda_forbidden = true;
	return 0;
}

int weft_gpu_set_p2p(struct weft_ep *ep, int mode)
{
	if (mode < FI_HMEM_P2P_ENABLED || mode > FI_HMEM_P2P_DISABLED)
		return -FI_EINVAL;
	if (mode == ep->gpu.p2p)
		return 0;
	/* Peers have been told, and transfers may be under way. */
	if (ep->enabled || ep->dormant) {
		weft_warn("set FI_OPT_FI_HMEM_P2P before fi_enable");
		return -FI_EOPBADSTATE;
	}
	return choose(ep, mode, ep->gpu.forbids_cuda);
}

int weft_gpu_permit_cuda(struct weft_ep *ep, bool permitted)
{
	return permitted != ep->gpu.forbids_cuda ? 0 : choose(ep, ep->gpu.p2p, !permitted);
}
