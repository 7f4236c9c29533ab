/* The general form of the RMA calls. */
#include "api/ep/submit.h"

/* A read has nothing to inject and carries no CQ data. */
#define READ_IGNORES (FI_INJECT | FI_REMOTE_CQ_DATA)

/* `err` is how taking xfer->local and xfer->remote went. */
WEFT_INLINE ssize_t rma_body(struct weft_ep *ep, struct weft_xfer *xfer, int err, uint64_t flags,
			     fi_addr_t peer, uint64_t data, void *context)
{
	flags = FI_RMA | (flags & FI_READ ? flags & ~READ_IGNORES : flags);
	if (likely(!err))
		err = weft_submit_length(ep, flags, xfer->len);
	if (unlikely(err))
		return weft_submit_refuse(ep, flags & ep->unable ? -FI_EOPNOTSUPP : err);
	xfer->flags = flags;
	xfer->context = context;
	xfer->addr = peer;
	xfer->data = data;
	return weft_submit(ep, xfer);
}

WEFT_INLINE void one_segment(struct weft_xfer *xfer, uint64_t addr, uint64_t key)
{
	xfer->len = xfer->local.len;
	xfer->remote_count = 1;
	xfer->remote[0] = (struct fi_rma_iov){ addr, xfer->len, key };
}

WEFT_INLINE ssize_t rma_buffer(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			       uint64_t flags, fi_addr_t peer, uint64_t addr, uint64_t key,
			       uint64_t data, void *context)
{
	struct weft_xfer xfer;
	int err = weft_submit_buffer(&xfer.local, buf, len, desc);

	one_segment(&xfer, addr, key);
	return rma_body(weft_handle_of(fid)->ep, &xfer, err, flags, peer, data, context);
}

static ssize_t rma_vector(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			  uint64_t kind, fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	struct weft_xfer xfer;
	int err = weft_submit_vector(ep, &xfer.local, iov, desc, count);

	if (likely(!err))
		one_segment(&xfer, addr, key);
	return rma_body(ep, &xfer, err, weft_submit_defaults(fid, kind), peer, 0, context);
}

static ssize_t rma_msg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t kind,
		       uint64_t flags)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	struct weft_xfer xfer;
	int err = msg ? weft_submit_flags(&flags, WEFT_TX_FLAGS) : -FI_EINVAL;

	if (unlikely(err))
		return weft_submit_refuse(ep, err);
	err = weft_submit_vector(ep, &xfer.local, msg->msg_iov, msg->desc, msg->iov_count);
	if (likely(!err)) {
		xfer.len = xfer.local.len;
		err = weft_submit_remote(ep, &xfer, msg->rma_iov, msg->rma_iov_count);
	}
	return rma_body(ep, &xfer, err, kind | weft_submit_completion(ep, flags), msg->addr,
			msg->data, msg->context);
}

static ssize_t rma_read(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t peer,
			uint64_t addr, uint64_t key, void *context)
{
	return rma_buffer(fid, buf, len, desc, weft_submit_defaults(fid, FI_READ), peer, addr, key,
			  0, context);
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return rma_vector(fid, iov, desc, count, FI_READ, peer, addr, key, context);
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return rma_msg(fid, msg, FI_READ, flags);
}

static ssize_t rma_write(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			 fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return rma_buffer(fid, buf, len, desc, weft_submit_defaults(fid, FI_WRITE), peer, addr, key,
			  0, context);
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return rma_vector(fid, iov, desc, count, FI_WRITE, peer, addr, key, context);
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return rma_msg(fid, msg, FI_WRITE, flags);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t peer,
			  uint64_t addr, uint64_t key)
{
	return rma_buffer(fid, buf, len, NULL, weft_submit_inject(fid, FI_WRITE), peer, addr, key,
			  0, NULL);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t peer, uint64_t addr, uint64_t key,
			     void *context)
{
	uint64_t flags = weft_submit_defaults(fid, FI_WRITE | FI_REMOTE_CQ_DATA);

	return rma_buffer(fid, buf, len, desc, flags, peer, addr, key, data, context);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t peer, uint64_t addr, uint64_t key)
{
	uint64_t flags = weft_submit_inject(fid, FI_WRITE | FI_REMOTE_CQ_DATA);

	return rma_buffer(fid, buf, len, NULL, flags, peer, addr, key, data, NULL);
}

const struct fi_ops_rma weft_calls_rma = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
