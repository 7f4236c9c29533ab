/* The general form of the message calls, untagged and tagged. */
#include "api/ep/submit.h"

#define RX_FLAGS (FI_COMPLETION | FI_MORE | FI_TRIGGER)
/* These apply to sends. Programs pass one set of flags to both, or say that they expect CQ data. */
#define RX_IGNORES \
	(WEFT_LEVEL_FLAGS | FI_MATCH_COMPLETE | FI_COMMIT_COMPLETE | FI_INJECT | FI_FENCE | \
	 FI_REMOTE_CQ_DATA)
#define PROBE_FLAGS (FI_PEEK | FI_CLAIM | FI_DISCARD)

/* `err` is how taking the flags and xfer->local went. */
WEFT_INLINE ssize_t send_body(struct fid_ep *fid, struct weft_xfer *xfer, int err, uint64_t flags,
			      fi_addr_t addr, uint64_t tag, uint64_t data, void *context)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;

	if (likely(!err))
		err = weft_submit_length(ep, flags, xfer->local.len);
	if (unlikely(err))
		return weft_submit_refuse(ep, flags & ep->unable ? -FI_EOPNOTSUPP : err);
	xfer->flags = flags;
	xfer->context = context;
	xfer->addr = addr;
	xfer->data = data;
	xfer->tag = tag;
	xfer->ignore = 0;
	return weft_submit(ep, xfer);
}

WEFT_INLINE ssize_t send_buffer(struct fid_ep *fid, const void *buf, size_t len, void *desc,
				uint64_t flags, fi_addr_t addr, uint64_t tag, uint64_t data,
				void *context)
{
	struct weft_xfer xfer;
	int err = weft_submit_buffer(&xfer.local, buf, len, desc);

	return send_body(fid, &xfer, err, flags | FI_SEND, addr, tag, data, context);
}

static ssize_t send_vector(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct weft_xfer xfer;
	int err = weft_submit_vector(weft_handle_of(fid)->ep, &xfer.local, msg->msg_iov, msg->desc,
				     msg->iov_count);

	return send_body(fid, &xfer, err, flags | FI_SEND, msg->addr, msg->tag, msg->data,
			 msg->context);
}

static ssize_t send_msg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t kind,
			uint64_t flags)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	int err = msg ? weft_submit_flags(&flags, WEFT_TX_FLAGS) : -FI_EINVAL;

	if (unlikely(err))
		return weft_submit_refuse(ep, err);
	return send_vector(fid, msg, kind | weft_submit_completion(ep, flags));
}

WEFT_INLINE ssize_t receive_body(struct fid_ep *fid, struct weft_xfer *xfer, int err,
				 uint64_t flags, fi_addr_t addr, uint64_t tag, uint64_t ignore,
				 void *context)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;

	if (unlikely(!err && (flags & FI_MULTI_RECV) && xfer->local.count > 1))
		err = -FI_EINVAL;
	if (unlikely(err))
		return weft_submit_refuse(ep, flags & ep->unable ? -FI_EOPNOTSUPP : err);
	xfer->flags = flags | FI_RECV;
	xfer->context = context;
	xfer->addr = ep->caps & FI_DIRECTED_RECV ? addr : FI_ADDR_UNSPEC;
	xfer->tag = tag;
	xfer->ignore = ignore;
	return weft_submit(ep, xfer);
}

static uint64_t receive_defaults(struct fid_ep *fid, uint64_t kind)
{
	uint64_t flags = weft_handle_of(fid)->rx_flags;

	return kind | (kind == FI_MSG ? flags : flags & ~FI_MULTI_RECV);
}

WEFT_INLINE ssize_t receive_buffer(struct fid_ep *fid, void *buf, size_t len, void *desc,
				   uint64_t kind, fi_addr_t addr, uint64_t tag, uint64_t ignore,
				   void *context)
{
	struct weft_xfer xfer;
	/* Programs written for verbs post NULL, with any length, to take an empty message. */
	enum weft_flavor flavor = weft_handle_of(fid)->ep->flavor;
	bool empty = !buf && (flavor == WEFT_MSG_PLAIN || flavor == WEFT_MSG_EMULATED);
	int err = weft_submit_buffer(&xfer.local, buf, empty ? 0 : len, desc);

	return receive_body(fid, &xfer, err, receive_defaults(fid, kind), addr, tag, ignore,
			    context);
}

static ssize_t receive_vector(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct weft_xfer xfer;
	/* A peek or a discard moves no data, and programs leave its buffers unset. */
	int err = flags & (FI_PEEK | FI_DISCARD) ?
			  weft_submit_buffer(&xfer.local, NULL, 0, NULL) :
			  weft_submit_vector(weft_handle_of(fid)->ep, &xfer.local, msg->msg_iov,
					     msg->desc, msg->iov_count);

	return receive_body(fid, &xfer, err, flags, msg->addr, msg->tag, msg->ignore, msg->context);
}

static int check_probe(uint64_t flags, const void *context)
{
	flags &= PROBE_FLAGS;
	if (flags == FI_DISCARD || flags == PROBE_FLAGS)
		return -FI_EBADFLAGS;
	return (flags & FI_CLAIM) && !context ? -FI_EINVAL : 0;
}

static ssize_t receive_msg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t kind,
			   uint64_t flags)
{
	uint64_t allowed = RX_FLAGS | (kind == FI_MSG ? FI_MULTI_RECV : PROBE_FLAGS);
	int err;

	flags &= ~RX_IGNORES;
	err = msg ? weft_submit_flags(&flags, allowed) : -FI_EINVAL;
	if (likely(!err))
		err = check_probe(flags, msg->context);
	if (unlikely(err))
		return weft_submit_refuse(weft_handle_of(fid)->ep, err);
	return receive_vector(fid, msg, kind | flags);
}

/* An untagged message is a tagged one with tag 0. */
static const struct fi_msg_tagged *with_tag(const struct fi_msg *msg, struct fi_msg_tagged *tagged)
{
	if (!msg)
		return NULL;
	*tagged = (struct fi_msg_tagged){ msg->msg_iov, msg->desc, msg->iov_count, msg->addr, 0, 0,
					  msg->context, msg->data };
	return tagged;
}

static ssize_t msg_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
			void *context)
{
	return receive_buffer(fid, buf, len, desc, FI_MSG, addr, 0, 0, context);
}

static ssize_t msg_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t addr, void *context)
{
	struct fi_msg_tagged msg = { iov, desc, count, addr, 0, 0, context, 0 };

	return receive_vector(fid, &msg, receive_defaults(fid, FI_MSG));
}

static ssize_t msg_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	struct fi_msg_tagged tagged;

	return receive_msg(fid, with_tag(msg, &tagged), FI_MSG, flags);
}

static ssize_t msg_send(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t addr,
			void *context)
{
	return send_buffer(fid, buf, len, desc, weft_submit_defaults(fid, FI_MSG), addr, 0, 0,
			   context);
}

static ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t addr, void *context)
{
	struct fi_msg_tagged msg = { iov, desc, count, addr, 0, 0, context, 0 };

	return send_vector(fid, &msg, weft_submit_defaults(fid, FI_MSG));
}

static ssize_t msg_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	struct fi_msg_tagged tagged;

	return send_msg(fid, with_tag(msg, &tagged), FI_MSG, flags);
}

static ssize_t msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t addr)
{
	return send_buffer(fid, buf, len, NULL, weft_submit_inject(fid, FI_MSG | FI_SEND), addr, 0,
			   0, NULL);
}

static ssize_t msg_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t addr, void *context)
{
	uint64_t flags = weft_submit_defaults(fid, FI_MSG | FI_REMOTE_CQ_DATA);

	return send_buffer(fid, buf, len, desc, flags, addr, 0, data, context);
}

static ssize_t msg_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t addr)
{
	uint64_t flags = weft_submit_inject(fid, FI_MSG | FI_SEND | FI_REMOTE_CQ_DATA);

	return send_buffer(fid, buf, len, NULL, flags, addr, 0, data, NULL);
}

const struct fi_ops_msg weft_calls_msg = {
	.size = sizeof(struct fi_ops_msg),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

static ssize_t tagged_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
			   uint64_t tag, uint64_t ignore, void *context)
{
	return receive_buffer(fid, buf, len, desc, FI_TAGGED, addr, tag, ignore, context);
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context)
{
	struct fi_msg_tagged msg = { iov, desc, count, addr, tag, ignore, context, 0 };

	return receive_vector(fid, &msg, receive_defaults(fid, FI_TAGGED));
}

static ssize_t tagged_recvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return receive_msg(fid, msg, FI_TAGGED, flags);
}

static ssize_t tagged_send(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			   fi_addr_t addr, uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, desc, weft_submit_defaults(fid, FI_TAGGED), addr, tag, 0,
			   context);
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t addr, uint64_t tag, void *context)
{
	struct fi_msg_tagged msg = { iov, desc, count, addr, tag, 0, context, 0 };

	return send_vector(fid, &msg, weft_submit_defaults(fid, FI_TAGGED));
}

static ssize_t tagged_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return send_msg(fid, msg, FI_TAGGED, flags);
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t addr,
			     uint64_t tag)
{
	return send_buffer(fid, buf, len, NULL, weft_submit_inject(fid, FI_TAGGED | FI_SEND), addr,
			   tag, 0, NULL);
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			       uint64_t data, fi_addr_t addr, uint64_t tag, void *context)
{
	uint64_t flags = weft_submit_defaults(fid, FI_TAGGED | FI_REMOTE_CQ_DATA);

	return send_buffer(fid, buf, len, desc, flags, addr, tag, data, context);
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
				 fi_addr_t addr, uint64_t tag)
{
	uint64_t flags = weft_submit_inject(fid, FI_TAGGED | FI_SEND | FI_REMOTE_CQ_DATA);

	return send_buffer(fid, buf, len, NULL, flags, addr, tag, data, NULL);
}

const struct fi_ops_tagged weft_calls_tagged = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
