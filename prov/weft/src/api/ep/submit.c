/* The steps that every general data transfer call shares. */
#include "api/ep/submit.h"
#include "api/completion/trigger.h"
#include "base/realtime.h"

WEFT_COLD ssize_t weft_submit_refuse(struct weft_ep *ep, int err)
{
	if (!ep->enabled)
		return ep->dormant ? err : -FI_EOPBADSTATE;
	weft_lock_enter(ep->lock);
	weft_loop_flush(ep->loop);
	weft_lock_leave(ep->lock);
	return err;
}

WEFT_COLD static ssize_t leave_refused(struct weft_ep *ep, ssize_t err)
{
	weft_lock_leave(ep->lock);
	weft_trigger_poll(ep->domain);
	if (err == -FI_EAGAIN)
		weft_realtime_give_way();
	return err;
}

WEFT_INLINE ssize_t start(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	struct weft_lock *lock = ep->lock;
	ssize_t err;

	weft_lock_enter(lock);
	err = weft_calls_start(ep, xfer);
	if (unlikely(err))
		return leave_refused(ep, err);
	weft_lock_leave(lock);
	weft_trigger_poll(ep->domain);
	return 0;
}

static WEFT_COLD ssize_t submit_unusual(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	int err = xfer->flags & ep->unable ? -FI_EOPNOTSUPP : weft_ep_wake(ep);

	if (!err && !(xfer->flags & FI_TRIGGER))
		return start(ep, xfer);
	if (!err)
		err = weft_trigger_add(ep, xfer);
	/* A held operation ends a run of FI_MORE just as a refused one does. */
	return weft_submit_refuse(ep, err);
}

ssize_t weft_submit(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	if (unlikely(!ep->enabled || (xfer->flags & (ep->unable | FI_TRIGGER))))
		return submit_unusual(ep, xfer);
	return start(ep, xfer);
}

int weft_submit_remote(const struct weft_ep *ep, struct weft_xfer *xfer,
		       const struct fi_rma_iov *iov, size_t count)
{
	size_t left = xfer->len, kept = 0;

	if (count > ep->rma_iov_limit || (count && !iov))
		return -FI_EINVAL;
	xfer->remote[0] = count ? (struct fi_rma_iov){ iov[0].addr, 0, iov[0].key } :
				  (struct fi_rma_iov){ 0 };
	for (size_t i = 0; i < count; i++) {
		size_t len = weft_min(iov[i].len, left);

		left -= len;
		if (len)
			xfer->remote[kept++] = (struct fi_rma_iov){ iov[i].addr, len, iov[i].key };
	}
	xfer->remote_count = weft_max(kept, 1);
	return left ? -FI_EINVAL : 0;
}
