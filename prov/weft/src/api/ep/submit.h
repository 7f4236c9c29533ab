/* The steps that every general data transfer call shares. With no lock held. */
#ifndef WEFT_API_EP_SUBMIT_H
#define WEFT_API_EP_SUBMIT_H

#include "api/ep/calls.h"

/* What a transmit takes as its flags argument. */
#define WEFT_TX_FLAGS (WEFT_TX_DEFAULTS | FI_MORE | FI_REMOTE_CQ_DATA | FI_MATCH_COMPLETE)

/* Ends a call with `err`, or with -FI_EOPBADSTATE before the endpoint is enabled. */
ssize_t weft_submit_refuse(struct weft_ep *ep, int err);

/* Starts or holds a transfer, if the endpoint's state and flavor allow it. */
ssize_t weft_submit(struct weft_ep *ep, const struct weft_xfer *xfer);

/*
 * Checks a flags argument. Programs often repeat the kind of operation there, which does no harm:
 * those bits are dropped.
 */
static inline int weft_submit_flags(uint64_t *flags, uint64_t allowed)
{
	*flags &= ~WEFT_KIND_FLAGS;
	return *flags & ~allowed ? -FI_EBADFLAGS : 0;
}

/* Leaves FI_COMPLETION in a transmit's flags exactly if an entry is due. */
static inline uint64_t weft_submit_completion(const struct weft_ep *ep, uint64_t flags)
{
	return (flags & ~FI_COMPLETION) | ((flags | ep->tx_always) & ep->tx_allowed);
}

/* The flags of a transmit that takes none. */
static inline uint64_t weft_submit_defaults(struct fid_ep *fid, uint64_t kind)
{
	struct weft_handle *handle = weft_handle_of(fid);

	return kind | weft_submit_completion(handle->ep, handle->tx_flags);
}

/* The flags of the fi_inject family, where only a counter can tell one level from another. */
static inline uint64_t weft_submit_inject(struct fid_ep *fid, uint64_t kind)
{
	struct weft_handle *handle = weft_handle_of(fid);
	uint64_t kept = kind & handle->ep->counted ? FI_FENCE | WEFT_LEVEL_FLAGS : FI_FENCE;

	return kind | (handle->tx_flags & kept) | FI_INJECT | WEFT_OWED;
}

static inline int weft_submit_buffer(struct weft_buffers *buffers, const void *buf, size_t len,
				     void *desc)
{
	weft_buffers_one(buffers, buf, len, desc);
	return unlikely(!buf && len) ? -FI_EINVAL : 0;
}

static inline int weft_submit_vector(const struct weft_ep *ep, struct weft_buffers *buffers,
				     const struct iovec *iov, void **desc, size_t count)
{
	if (unlikely(count > ep->iov_limit || (count && !iov)))
		return -FI_EINVAL;
	return weft_buffers_set(buffers, iov, desc, count);
}

static inline int weft_submit_length(const struct weft_ep *ep, uint64_t flags, size_t len)
{
	return unlikely(len > ep->max_message || ((flags & FI_INJECT) && len > ep->inject_size)) ?
		       -FI_EMSGSIZE :
		       0;
}

/* Copies the first xfer->len bytes' worth of the target's segments, without the empty ones. */
int weft_submit_remote(const struct weft_ep *ep, struct weft_xfer *xfer,
		       const struct fi_rma_iov *iov, size_t count);

#endif
