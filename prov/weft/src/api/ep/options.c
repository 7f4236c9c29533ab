/* The calls of struct fi_ops_ep: options, cancelling and room. */
#include "api/ep/options.h"
#include "api/completion/trigger.h"
#include "api/ep/features.h"
#include "api/ep/gpu.h"
#include "base/compat.h"
#include "base/log.h"
#include "base/settings.h"
#include <string.h>

static bool is_size_option(int name)
{
	return name >= WEFT_OPT_MAX_MSG_SIZE && name <= WEFT_OPT_INJECT_ATOMIC_SIZE;
}

static size_t size_limit(const struct weft_ep *ep, int name)
{
	static const uint64_t kinds[] = { FI_MSG, FI_TAGGED, FI_RMA, FI_ATOMIC };
	uint64_t kind = kinds[(size_t)(name - WEFT_OPT_MAX_MSG_SIZE) % weft_count(kinds)];
	size_t limit = name >= WEFT_OPT_INJECT_MSG_SIZE ? ep->inject_size : ep->max_message;

	if (kind & ep->unable)
		return 0;
	if (kind != FI_ATOMIC)
		return limit;
	return ep->flavor == WEFT_MSG_PLAIN ? sizeof(uint64_t) : weft_min(limit, WEFT_ATOMIC_BYTES);
}

int weft_option_give(const void *value, size_t size, void *optval, size_t *optlen)
{
	size_t room = *optlen;

	*optlen = size;
	if (room < size)
		return -FI_ETOOSMALL;
	if (!optval)
		return -FI_EINVAL;
	memcpy(optval, value, size);
	return 0;
}

static int ep_getopt(struct fid *fid, int level, int name, void *optval, size_t *optlen)
{
	struct weft_ep *ep = weft_ep_of(fid);
	size_t size;

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (!optlen)
		return -FI_EINVAL;
	if (name == WEFT_OPT_CUDA_API_PERMITTED)
		return weft_option_give(&(bool){ ep->domain->hmem && !ep->gpu.forbids_cuda },
					sizeof(bool), optval, optlen);
	if (name == FI_OPT_FI_HMEM_P2P && ep->domain->hmem)
		return weft_option_give(&ep->gpu.p2p, sizeof(int), optval, optlen);
	if (name == WEFT_OPT_SHARED_MEMORY_PERMITTED)
		return weft_option_give(&ep->shm, sizeof(bool), optval, optlen);

	if (name == FI_OPT_MIN_MULTI_RECV) {
		size = (ep->srx ? ep->srx : ep)->min_multi_recv;
	} else if (name == FI_OPT_CM_DATA_SIZE && ep->cm_data_size) {
		size = ep->cm_data_size;
	} else if (name == FI_OPT_TX_SIZE) {
		size = ep->info->tx_attr->size;
	} else if (name == FI_OPT_RX_SIZE) {
		size = ep->info->rx_attr->size;
	} else if (is_size_option(name)) {
		size = ep->lowered[name - WEFT_OPT_MAX_MSG_SIZE];
		size = size ? size - 1 : size_limit(ep, name);
	} else {
		return -FI_ENOPROTOOPT;
	}
	return weft_option_give(&size, sizeof(size), optval, optlen);
}

/* A lower limit saves us nothing, so it is only remembered. */
static int lower_limit(struct weft_ep *ep, int name, size_t size)
{
	size_t limit = size_limit(ep, name);

	if (ep->enabled || ep->dormant)
		return -FI_EOPBADSTATE;
	if (size > limit) {
		weft_warn("option %d asks for %zu bytes, and this endpoint's limit is %zu", name,
			  size, limit);
		return limit ? -FI_EINVAL : -FI_EOPNOTSUPP;
	}
	ep->lowered[name - WEFT_OPT_MAX_MSG_SIZE] = size + 1;
	return 0;
}

static int set_min_multi_recv(struct weft_ep *ep, size_t size)
{
	weft_ep_enter(ep);
	ep->min_multi_recv = size;
	weft_ep_leave(ep);
	return 0;
}

/* Once it is enabled this binds only new connections, and a permission comes too late. */
static int permit_shm(struct weft_ep *ep, bool permitted)
{
	if (weft_domain_is_local(ep->domain)) {
		if (!permitted)
			weft_warn("the shm domain has only shared memory; open a device's domain");
		return permitted ? 0 : -FI_EOPNOTSUPP;
	}
	weft_ep_enter(ep);
	ep->shm =
		permitted && (ep->enabled ? ep->shm : ep->flavor == WEFT_RDM && weft_settings.shm);
	weft_ep_leave(ep);
	return 0;
}

static int ep_setopt(struct fid *fid, int level, int name, const void *optval, size_t optlen)
{
	struct weft_ep *ep = weft_ep_of(fid);
	size_t size;

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (name == WEFT_OPT_CUDA_API_PERMITTED || name == WEFT_OPT_SHARED_MEMORY_PERMITTED) {
		if (!optval || optlen != sizeof(bool))
			return -FI_EINVAL;
		if (name == WEFT_OPT_SHARED_MEMORY_PERMITTED)
			return permit_shm(ep, *(const bool *)optval);
		/* Without FI_HMEM we call no CUDA, whatever is permitted. */
		return ep->domain->hmem ? weft_gpu_permit_cuda(ep, *(const bool *)optval) : 0;
	}
	if (name == FI_OPT_FI_HMEM_P2P && ep->domain->hmem)
		return optval && optlen == sizeof(int) ?
			       weft_gpu_set_p2p(ep, *(const int *)optval) :
			       -FI_EINVAL;
	if (name != FI_OPT_MIN_MULTI_RECV && !is_size_option(name))
		return -FI_ENOPROTOOPT;
	if (!optval || optlen != sizeof(size))
		return -FI_EINVAL;
	memcpy(&size, optval, sizeof(size));
	if (name == FI_OPT_MIN_MULTI_RECV)
		return set_min_multi_recv(ep->srx ? ep->srx : ep, size);
	return lower_limit(ep, name, size);
}

static ssize_t ep_cancel(struct fid *fid, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);
	int err;

	if (!ep->enabled)
		return ep->dormant ? 0 : -FI_EOPBADSTATE;
	if (weft_trigger_cancel(ep, context) || !ep->class->cancel)
		return 0;
	weft_lock_enter(ep->lock);
	err = weft_collectives.cancel(ep, context) ? 0 : ep->class->cancel(ep, context);
	weft_lock_leave(ep->lock);
	return err;
}

static ssize_t size_left(struct fid_ep *fid, uint64_t direction)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	int err = weft_ep_wake(ep);
	size_t room;

	if (err)
		return err;
	if (ep->unable & direction)
		return -FI_EOPNOTSUPP;
	if (!ep->class->room)
		return -FI_ENOSYS;
	weft_lock_enter(ep->lock);
	room = ep->class->room(ep, direction == FI_RECV);
	weft_lock_leave(ep->lock);
	return (ssize_t)room;
}

static ssize_t ep_rx_size_left(struct fid_ep *fid)
{
	return size_left(fid, FI_RECV);
}

static ssize_t ep_tx_size_left(struct fid_ep *fid)
{
	return size_left(fid, FI_SEND);
}

static ssize_t no_cancel(struct fid *fid, void *context)
{
	return -FI_ENOSYS;
}

static int no_getopt(struct fid *fid, int level, int name, void *optval, size_t *optlen)
{
	return -FI_ENOPROTOOPT;
}

static int no_setopt(struct fid *fid, int level, int name, const void *optval, size_t optlen)
{
	return -FI_ENOPROTOOPT;
}

static int no_tx_ctx(struct fid_ep *sep, int index, struct fi_tx_attr *attr, struct fid_ep **tx,
		     void *context)
{
	return -FI_ENOSYS;
}

static int no_rx_ctx(struct fid_ep *sep, int index, struct fi_rx_attr *attr, struct fid_ep **rx,
		     void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_size_left(struct fid_ep *fid)
{
	return -FI_ENOSYS;
}

struct fi_ops_ep weft_ep_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = ep_cancel,
	.getopt = ep_getopt,
	.setopt = ep_setopt,
	.tx_ctx = no_tx_ctx,
	.rx_ctx = no_rx_ctx,
	.rx_size_left = ep_rx_size_left,
	.tx_size_left = ep_tx_size_left,
};

struct fi_ops_ep weft_no_ep_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = no_cancel,
	.getopt = no_getopt,
	.setopt = no_setopt,
	.tx_ctx = no_tx_ctx,
	.rx_ctx = no_rx_ctx,
	.rx_size_left = no_size_left,
	.tx_size_left = no_size_left,
};
