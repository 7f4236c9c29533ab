/* The general form of the atomic calls. */
#include "api/ep/submit.h"

/* A list of buffers, measured in elements. */
struct elements {
	const struct fi_ioc *iov;
	void **desc;
	size_t count;
};

/* Any form of call. `whole`, if set, gives the address and key in place of msg.rma_iov. */
struct atomic_call {
	struct fi_msg_atomic msg;
	const struct fi_rma_iov *whole;
	struct elements compare, result;
	enum weft_atomic_form form;
};

int weft_calls_atomic_valid(const struct weft_domain *domain, enum weft_flavor flavor,
			    unsigned datatype, unsigned op, enum weft_atomic_form form,
			    size_t *count)
{
	size_t most = 1;

	if (flavor == WEFT_DGRAM || !weft_arith_valid(datatype, op, form))
		return -FI_EOPNOTSUPP;
	if (flavor != WEFT_MSG_PLAIN)
		most = WEFT_ATOMIC_BYTES / weft_arith_size(datatype) /
		       (form == WEFT_ATOMIC_COMPARE ? 2 : 1);
	else if (!domain->port.limits.atomics || (datatype != FI_INT64 && datatype != FI_UINT64) ||
		 (op != FI_SUM && op != FI_ATOMIC_READ && op != FI_CSWAP))
		return -FI_EOPNOTSUPP;
	if (count)
		*count = most;
	return 0;
}

static int take_elements(const struct weft_ep *ep, struct weft_buffers *buffers,
			 struct elements from, size_t size)
{
	struct iovec iov[WEFT_IOV_LIMIT];

	if (from.count > ep->iov_limit || (from.count && !from.iov))
		return -FI_EINVAL;
	for (size_t i = 0; i < from.count; i++) {
		if (from.iov[i].count > WEFT_ATOMIC_BYTES)
			return -FI_EMSGSIZE;
		iov[i] = (struct iovec){ from.iov[i].addr, from.iov[i].count * size };
	}
	if (likely(from.count == 1))
		return weft_submit_buffer(buffers, iov[0].iov_base, iov[0].iov_len,
					  from.desc ? from.desc[0] : NULL);
	return weft_buffers_set(buffers, from.count ? iov : NULL, from.desc, from.count);
}

static int take_local(const struct weft_ep *ep, struct weft_xfer *xfer,
		      const struct atomic_call *call, size_t size)
{
	const struct fi_msg_atomic *msg = &call->msg;
	bool reads = msg->op == FI_ATOMIC_READ;
	struct elements operands = { msg->msg_iov, msg->desc, reads ? 0 : msg->iov_count };
	int err = take_elements(ep, &xfer->local, operands, size);

	if (!err && call->form != WEFT_ATOMIC_PLAIN)
		err = take_elements(ep, &xfer->result, call->result, size);
	if (!err && call->form == WEFT_ATOMIC_COMPARE)
		err = take_elements(ep, &xfer->compare, call->compare, size);
	if (err)
		return err;
	xfer->len = reads ? xfer->result.len : xfer->local.len;
	if (!xfer->len || (call->form != WEFT_ATOMIC_PLAIN && xfer->result.len != xfer->len) ||
	    (call->form == WEFT_ATOMIC_COMPARE && xfer->compare.len != xfer->len))
		return -FI_EINVAL;
	return 0;
}

static int take_remote(const struct weft_ep *ep, struct weft_xfer *xfer,
		       const struct atomic_call *call, size_t size)
{
	const struct fi_msg_atomic *msg = &call->msg;
	struct fi_rma_iov iov[WEFT_IOV_LIMIT];

	if (call->whole) {
		xfer->remote_count = 1;
		xfer->remote[0] =
			(struct fi_rma_iov){ call->whole->addr, xfer->len, call->whole->key };
		return 0;
	}
	if (!msg->rma_iov || !msg->rma_iov_count || msg->rma_iov_count > WEFT_IOV_LIMIT)
		return -FI_EINVAL;
	for (size_t i = 0; i < msg->rma_iov_count; i++) {
		const struct fi_rma_ioc *from = &msg->rma_iov[i];
		size_t count = weft_min(from->count, WEFT_ATOMIC_BYTES);

		iov[i] = (struct fi_rma_iov){ from->addr, count * size, from->key };
	}
	return weft_submit_remote(ep, xfer, iov, msg->rma_iov_count);
}

static int take_call(const struct weft_ep *ep, struct weft_xfer *xfer,
		     const struct atomic_call *call)
{
	size_t size = weft_arith_size(xfer->datatype), most;
	int err = weft_calls_atomic_valid(ep->domain, ep->flavor, xfer->datatype, xfer->op,
					  call->form, &most);

	if (!err)
		err = take_local(ep, xfer, call, size);
	if (!err && xfer->len > most * size)
		err = -FI_EMSGSIZE;
	if (!err)
		err = take_remote(ep, xfer, call, size);
	if (err)
		return err;
	if (ep->flavor != WEFT_MSG_PLAIN)
		return weft_submit_length(ep, xfer->flags, xfer->local.len);
	/* The device's own atomics carry their operands by value, and nothing else. */
	if (xfer->flags & FI_REMOTE_CQ_DATA)
		return -FI_EOPNOTSUPP;
	return xfer->remote[0].addr % sizeof(uint64_t) ? -FI_EINVAL : 0;
}

static ssize_t atomic_body(struct fid_ep *fid, const struct atomic_call *call, uint64_t flags)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	struct weft_xfer xfer;
	int err;

	xfer.flags = flags | FI_ATOMIC | (call->form == WEFT_ATOMIC_PLAIN ? FI_WRITE : FI_READ);
	xfer.context = call->msg.context;
	xfer.addr = call->msg.addr;
	xfer.data = call->msg.data;
	xfer.datatype = call->msg.datatype;
	xfer.op = call->msg.op;
	xfer.form = call->form;
	err = take_call(ep, &xfer, call);
	return unlikely(err) ? weft_submit_refuse(ep, err) : weft_submit(ep, &xfer);
}

/* The calls that name one remote range by address and key. */
WEFT_INLINE ssize_t atomic_range(struct fid_ep *fid, enum weft_atomic_form form,
				 struct elements operands, struct elements compare,
				 struct elements result, fi_addr_t peer, uint64_t addr,
				 uint64_t key, enum fi_datatype datatype, enum fi_op op,
				 void *context, uint64_t flags)
{
	struct fi_rma_iov whole = { .addr = addr, .key = key };
	struct atomic_call call = {
		{ operands.iov, operands.desc, operands.count, peer, NULL, 0, datatype, op, context,
		  0 },
		&whole,
		compare,
		result,
		form,
	};

	return atomic_body(fid, &call, flags);
}

static ssize_t atomic_msg(struct fid_ep *fid, enum weft_atomic_form form,
			  const struct fi_msg_atomic *msg, struct elements compare,
			  struct elements result, uint64_t flags)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	int err = msg ? weft_submit_flags(&flags, WEFT_TX_FLAGS) : -FI_EINVAL;

	if (unlikely(err))
		return weft_submit_refuse(ep, err);
	return atomic_body(fid, &(struct atomic_call){ *msg, NULL, compare, result, form },
			   weft_submit_completion(ep, flags));
}

#define MANY(iov, desc, count) ((struct elements){ iov, desc, count })
#define ONE(buf, count, desc) MANY((&(struct fi_ioc){ (void *)(buf), count }), &(desc), 1)
#define NONE MANY(NULL, NULL, 0)

static ssize_t plain_one(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			 fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			 enum fi_op op, void *context)
{
	return atomic_range(fid, WEFT_ATOMIC_PLAIN, ONE(buf, count, desc), NONE, NONE, peer, addr,
			    key, datatype, op, context, weft_submit_defaults(fid, 0));
}

static ssize_t plain_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc, size_t count,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	return atomic_range(fid, WEFT_ATOMIC_PLAIN, MANY(iov, desc, count), NONE, NONE, peer, addr,
			    key, datatype, op, context, weft_submit_defaults(fid, 0));
}

static ssize_t plain_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return atomic_msg(fid, WEFT_ATOMIC_PLAIN, msg, NONE, NONE, flags);
}

static ssize_t plain_inject(struct fid_ep *fid, const void *buf, size_t count, fi_addr_t peer,
			    uint64_t addr, uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
	void *desc = NULL;

	return atomic_range(fid, WEFT_ATOMIC_PLAIN, ONE(buf, count, desc), NONE, NONE, peer, addr,
			    key, datatype, op, NULL, weft_submit_inject(fid, FI_WRITE));
}

static ssize_t fetch_one(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			 void *result, void *result_desc, fi_addr_t peer, uint64_t addr,
			 uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	return atomic_range(fid, WEFT_ATOMIC_FETCH, ONE(buf, count, desc), NONE,
			    ONE(result, count, result_desc), peer, addr, key, datatype, op, context,
			    weft_submit_defaults(fid, 0));
}

static ssize_t fetch_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc, size_t count,
			    struct fi_ioc *result, void **result_desc, size_t result_count,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	return atomic_range(fid, WEFT_ATOMIC_FETCH, MANY(iov, desc, count), NONE,
			    MANY(result, result_desc, result_count), peer, addr, key, datatype, op,
			    context, weft_submit_defaults(fid, 0));
}

static ssize_t fetch_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg, struct fi_ioc *result,
			 void **result_desc, size_t result_count, uint64_t flags)
{
	return atomic_msg(fid, WEFT_ATOMIC_FETCH, msg, NONE,
			  MANY(result, result_desc, result_count), flags);
}

static ssize_t compare_one(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			   const void *compare, void *compare_desc, void *result, void *result_desc,
			   fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			   enum fi_op op, void *context)
{
	return atomic_range(fid, WEFT_ATOMIC_COMPARE, ONE(buf, count, desc),
			    ONE(compare, count, compare_desc), ONE(result, count, result_desc),
			    peer, addr, key, datatype, op, context, weft_submit_defaults(fid, 0));
}

static ssize_t compare_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
			      size_t count, const struct fi_ioc *compare, void **compare_desc,
			      size_t compare_count, struct fi_ioc *result, void **result_desc,
			      size_t result_count, fi_addr_t peer, uint64_t addr, uint64_t key,
			      enum fi_datatype datatype, enum fi_op op, void *context)
{
	return atomic_range(fid, WEFT_ATOMIC_COMPARE, MANY(iov, desc, count),
			    MANY(compare, compare_desc, compare_count),
			    MANY(result, result_desc, result_count), peer, addr, key, datatype, op,
			    context, weft_submit_defaults(fid, 0));
}

static ssize_t compare_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			   const struct fi_ioc *compare, void **compare_desc, size_t compare_count,
			   struct fi_ioc *result, void **result_desc, size_t result_count,
			   uint64_t flags)
{
	return atomic_msg(fid, WEFT_ATOMIC_COMPARE, msg, MANY(compare, compare_desc, compare_count),
			  MANY(result, result_desc, result_count), flags);
}

static int valid(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op,
		 enum weft_atomic_form form, size_t *count)
{
	const struct weft_ep *ep = weft_handle_of(fid)->ep;

	return weft_calls_atomic_valid(ep->domain, ep->flavor, datatype, op, form, count);
}

static int plain_valid(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return valid(fid, datatype, op, WEFT_ATOMIC_PLAIN, count);
}

static int fetch_valid(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return valid(fid, datatype, op, WEFT_ATOMIC_FETCH, count);
}

static int compare_valid(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op,
			 size_t *count)
{
	return valid(fid, datatype, op, WEFT_ATOMIC_COMPARE, count);
}

const struct fi_ops_atomic weft_calls_atomic = {
	.size = sizeof(struct fi_ops_atomic),
	.write = plain_one,
	.writev = plain_vector,
	.writemsg = plain_msg,
	.inject = plain_inject,
	.readwrite = fetch_one,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_msg,
	.compwrite = compare_one,
	.compwritev = compare_vector,
	.compwritemsg = compare_msg,
	.writevalid = plain_valid,
	.readwritevalid = fetch_valid,
	.compwritevalid = compare_valid,
};
