/* The entry, exit and argument checks of extension calls. */
#include "ext/extension.h"
#include "api/ep/gpu.h"
#include "base/log.h"
#include "base/realtime.h"

int weft_extension_enter(struct weft_ep *ep, uint64_t flags, uint64_t allowed)
{
	int err;

	if (flags & ~allowed)
		return -FI_EBADFLAGS;
	if (!ep->class->route)
		return -FI_EOPNOTSUPP;
	err = weft_ep_wake(ep);
	if (!err)
		weft_lock_enter(ep->lock);
	return err;
}

ssize_t weft_extension_leave(struct weft_ep *ep, int ret)
{
	if (ret == -FI_EAGAIN)
		weft_loop_poll(ep->loop);
	else if (ret)
		weft_loop_flush(ep->loop);
	weft_lock_leave(ep->lock);
	if (ret == -FI_EAGAIN)
		weft_realtime_give_way();
	return ret;
}

int weft_extension_reserve(struct weft_ep *ep, struct weft_channel *channel, size_t requests)
{
	if (weft_channel_room(channel) >= requests)
		return 0;
	/* The queue need not be full, so all that it holds may be unsignalled. */
	channel->transport->keepalive(channel);
	ep->stats.again_send_queue++;
	return -FI_EAGAIN;
}

int weft_extension_check_region(const struct weft_ep *ep, const char *call,
				const struct weft_region *region, const void *buf, size_t len,
				bool written)
{
	if (weft_desc_is_gpu(region))
		return weft_gpu_refuse(call);
	if (!region || region->pd != &ep->domain->device->pd ||
	    !weft_region_holds(region, (uintptr_t)buf, len)) {
		weft_warn(
			"%s: the %zu bytes at %p are not in the region given; register them in the "
			"endpoint's domain",
			call, len, buf);
		return -FI_EINVAL;
	}
	if (written && !(region->access & (FI_RECV | FI_READ | FI_REMOTE_WRITE))) {
		weft_warn("%s: the device may not write the region; register it with FI_READ",
			  call);
		return -FI_EACCES;
	}
	return 0;
}
