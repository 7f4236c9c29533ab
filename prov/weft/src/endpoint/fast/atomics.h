/* The atomics of endpoint/fast/calls.h. */
#ifndef WEFT_ENDPOINT_FAST_ATOMICS_H
#define WEFT_ENDPOINT_FAST_ATOMICS_H

#include "endpoint/fast/call.h"
#include "proto/transmit_atomic.h"

WEFT_INLINE uint64_t kind_of(enum weft_atomic_form form)
{
	return FI_ATOMIC | (form == WEFT_ATOMIC_PLAIN ? FI_WRITE : FI_READ);
}

WEFT_INLINE bool has_buffers(const struct call *call, const struct weft_atomic *atomic)
{
	return (call->transmit.buf || !weft_atomic_has_operands(atomic)) &&
	       (atomic->result || atomic->form == WEFT_ATOMIC_PLAIN) &&
	       (atomic->compare || atomic->form != WEFT_ATOMIC_COMPARE);
}

/* Sets the length, if these are a few elements and the operation is defined on them. */
WEFT_INLINE bool measure(struct call *call, const struct weft_atomic *atomic, size_t count)
{
	if (unlikely(!weft_arith_valid(atomic->datatype, atomic->op, atomic->form) ||
		     count - 1 >= WEFT_BRIEF))
		return false;
	call->transmit.len = count * weft_arith_size(atomic->datatype);
	return likely(call->transmit.len <= WEFT_BRIEF);
}

/*
 * Returns false if it has declined, and else sets the call's result. `devices` is a constant: it is
 * known to be one that a device can do.
 */
WEFT_INLINE bool try_atomic_as(struct call *call, const struct weft_atomic *atomic, size_t count,
			       bool devices, ssize_t *result)
{
	struct weft_transmit *transmit = &call->transmit;
	struct weft_access access;
	struct weft_tx tx;

	if (unlikely(!reach(call) || !has_buffers(call, atomic)))
		return decline(call);
	if (devices || weft_atomic_is_devices(call->conn, atomic->datatype)) {
		transmit->len = sizeof(uint64_t);
		if (unlikely(count != 1 ||
			     !weft_may_device_atomic(call->conn, transmit, atomic, &access)))
			return decline(call);
		*result = finish(call, weft_access_now(call->conn, transmit, &access));
		return true;
	}
	if (!measure(call, atomic, count) ||
	    !weft_may_target_atomic(call->conn, transmit, atomic, &tx))
		return decline(call);
	*result = finish(call, weft_target_atomic_now(call->conn, transmit, atomic, &tx));
	return true;
}

WEFT_INLINE bool try_atomic(struct call *call, const struct weft_atomic *atomic, size_t count,
			    ssize_t *result)
{
	return try_atomic_as(call, atomic, count, false, result);
}

/* For the calls that take no flags. */
WEFT_INLINE struct call plain_atomic(bool biased, struct fid_ep *fid, const void *buf,
				     fi_addr_t addr, uint64_t remote, uint64_t key, void *context,
				     uint64_t flags)
{
	return (struct call){ biased, fid, addr,
			      .transmit = { .buf = buf,
					    .remote = remote,
					    .key = key,
					    .context = context,
					    .flags = flags } };
}

WEFT_FAST_PATH(atomic_write, (fid, buf, count, desc, addr, remote, key, datatype, op, context),
	       struct fid_ep *fid, const void *buf, size_t count, void *desc, fi_addr_t addr,
	       uint64_t remote, uint64_t key, enum fi_datatype datatype, enum fi_op op,
	       void *context)
{
	struct weft_atomic atomic = { WEFT_ATOMIC_PLAIN, datatype, op, NULL, NULL };
	struct call call = plain_atomic(biased, fid, buf, addr, remote, key, context,
					default_flags(fid, kind_of(atomic.form)));
	ssize_t result;

	if (try_atomic(&call, &atomic, count, &result))
		return result;
	return NEXT(call, atomic)
		->write(fid, buf, count, desc, addr, remote, key, datatype, op, context);
}

WEFT_FAST_PATH(atomic_inject, (fid, buf, count, addr, remote, key, datatype, op),
	       struct fid_ep *fid, const void *buf, size_t count, fi_addr_t addr, uint64_t remote,
	       uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
	struct weft_atomic atomic = { WEFT_ATOMIC_PLAIN, datatype, op, NULL, NULL };
	struct call call = plain_atomic(biased, fid, buf, addr, remote, key, NULL,
					inject_flags(fid, kind_of(atomic.form)));
	ssize_t result;

	if (try_atomic(&call, &atomic, count, &result))
		return result;
	return NEXT(call, atomic)->inject(fid, buf, count, addr, remote, key, datatype, op);
}

/* The brief copy is the fetch-and-add of a counter, between endpoints that leave it to devices. */
TWO_PATHS(atomic_readwrite, weft_fast_is_fetch_add(buf, count, remote, datatype, op),
	  (fid, buf, count, desc, old, old_desc, addr, remote, key, datatype, op, context),
	  struct fid_ep *fid, const void *buf, size_t count, void *desc, void *old, void *old_desc,
	  fi_addr_t addr, uint64_t remote, uint64_t key, enum fi_datatype datatype, enum fi_op op,
	  void *context)
{
	struct weft_atomic atomic = { WEFT_ATOMIC_FETCH, datatype, op, NULL, old };
	uint64_t kind = kind_of(atomic.form);
	struct call call = plain_atomic(biased, fid, buf, addr, remote, key, context,
					brief ? kind | FI_COMPLETION : default_flags(fid, kind));
	ssize_t result;

	if (try_atomic_as(&call, &atomic, count, brief, &result))
		return result;
	return NEXT(call, atomic)
		->readwrite(fid, buf, count, desc, old, old_desc, addr, remote, key, datatype, op,
			    context);
}

WEFT_FAST_PATH(atomic_compwrite,
	       (fid, buf, count, desc, compare, compare_desc, old, old_desc, addr, remote, key,
		datatype, op, context),
	       struct fid_ep *fid, const void *buf, size_t count, void *desc, const void *compare,
	       void *compare_desc, void *old, void *old_desc, fi_addr_t addr, uint64_t remote,
	       uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct weft_atomic atomic = { WEFT_ATOMIC_COMPARE, datatype, op, compare, old };
	struct call call = plain_atomic(biased, fid, buf, addr, remote, key, context,
					default_flags(fid, kind_of(atomic.form)));
	ssize_t result;

	if (try_atomic(&call, &atomic, count, &result))
		return result;
	return NEXT(call, atomic)
		->compwrite(fid, buf, count, desc, compare, compare_desc, old, old_desc, addr,
			    remote, key, datatype, op, context);
}

/* The one buffer of a list, if it has that many elements; or NULL. */
WEFT_INLINE void *only_buffer(const struct fi_ioc *list, size_t length, size_t count)
{
	return likely(length == 1 && list && list->count == count) ? list->addr : NULL;
}

WEFT_INLINE bool is_simple_atomic(const struct fi_msg_atomic *msg, uint64_t flags)
{
	return likely(msg && !(flags & ~(WEFT_SIMPLE_FLAGS & ~FI_MORE)) &&
		      msg->rma_iov_count == 1 && msg->rma_iov);
}

WEFT_INLINE bool try_atomic_msg(struct call *call, enum weft_atomic_form form,
				const struct fi_msg_atomic *msg, const struct fi_ioc *compare,
				size_t compare_count, const struct fi_ioc *old, size_t old_count,
				uint64_t flags, ssize_t *result)
{
	struct weft_atomic atomic;
	size_t count;

	if (!is_simple_atomic(msg, flags))
		return false;
	count = msg->rma_iov->count;
	atomic = (struct weft_atomic){ form, msg->datatype, msg->op,
				       only_buffer(compare, compare_count, count),
				       only_buffer(old, old_count, count) };
	take_msg(call, msg->addr, msg->context, flags | kind_of(form), 0);
	if (weft_atomic_has_operands(&atomic))
		call->transmit.buf = only_buffer(msg->msg_iov, msg->iov_count, count);
	call->transmit.remote = msg->rma_iov->addr;
	call->transmit.key = msg->rma_iov->key;
	return try_atomic(call, &atomic, count, result);
}

WEFT_FAST_PATH(atomic_writemsg, (fid, msg, flags), struct fid_ep *fid,
	       const struct fi_msg_atomic *msg, uint64_t flags)
{
	struct call call = { .biased = biased, .fid = fid };
	ssize_t result;

	if (try_atomic_msg(&call, WEFT_ATOMIC_PLAIN, msg, NULL, 0, NULL, 0, flags, &result))
		return result;
	return NEXT(call, atomic)->writemsg(fid, msg, flags);
}

WEFT_FAST_PATH(atomic_readwritemsg, (fid, msg, old, old_desc, old_count, flags), struct fid_ep *fid,
	       const struct fi_msg_atomic *msg, struct fi_ioc *old, void **old_desc,
	       size_t old_count, uint64_t flags)
{
	struct call call = { .biased = biased, .fid = fid };
	ssize_t result;

	if (try_atomic_msg(&call, WEFT_ATOMIC_FETCH, msg, NULL, 0, old, old_count, flags, &result))
		return result;
	return NEXT(call, atomic)->readwritemsg(fid, msg, old, old_desc, old_count, flags);
}

WEFT_FAST_PATH(atomic_compwritemsg,
	       (fid, msg, compare, compare_desc, compare_count, old, old_desc, old_count, flags),
	       struct fid_ep *fid, const struct fi_msg_atomic *msg, const struct fi_ioc *compare,
	       void **compare_desc, size_t compare_count, struct fi_ioc *old, void **old_desc,
	       size_t old_count, uint64_t flags)
{
	struct call call = { .biased = biased, .fid = fid };
	ssize_t result;

	if (try_atomic_msg(&call, WEFT_ATOMIC_COMPARE, msg, compare, compare_count, old, old_count,
			   flags, &result))
		return result;
	return NEXT(call, atomic)
		->compwritemsg(fid, msg, compare, compare_desc, compare_count, old, old_desc,
			       old_count, flags);
}

/* An atomic read may have no operands. */
WEFT_INLINE bool operands_are_hosts(const struct fi_msg_atomic *msg)
{
	return msg && (!msg->desc || !msg->iov_count || !weft_desc_is_gpu(*msg->desc));
}

WEFT_GUARDED_PATH(atomic_writemsg, weft_calls_atomic.writemsg, WEFT_MSG_IS_HOSTS(msg),
		  (fid, msg, flags), struct fid_ep *fid, const struct fi_msg_atomic *msg,
		  uint64_t flags)

WEFT_GUARDED_PATH(atomic_readwritemsg, weft_calls_atomic.readwritemsg,
		  operands_are_hosts(msg) && weft_fast_is_hosts(old_desc, old_count),
		  (fid, msg, old, old_desc, old_count, flags), struct fid_ep *fid,
		  const struct fi_msg_atomic *msg, struct fi_ioc *old, void **old_desc,
		  size_t old_count, uint64_t flags)

WEFT_GUARDED_PATH(atomic_compwritemsg, weft_calls_atomic.compwritemsg,
		  WEFT_MSG_IS_HOSTS(msg) && weft_fast_is_hosts(compare_desc, compare_count) &&
			  weft_fast_is_hosts(old_desc, old_count),
		  (fid, msg, compare, compare_desc, compare_count, old, old_desc, old_count, flags),
		  struct fid_ep *fid, const struct fi_msg_atomic *msg, const struct fi_ioc *compare,
		  void **compare_desc, size_t compare_count, struct fi_ioc *old, void **old_desc,
		  size_t old_count, uint64_t flags)

static void tune_atomics(struct weft_handle *handle)
{
	handle->atomic.writemsg = MSG_PATH_FOR(handle, atomic_writemsg);
	handle->atomic.readwritemsg = MSG_PATH_FOR(handle, atomic_readwritemsg);
	handle->atomic.compwritemsg = MSG_PATH_FOR(handle, atomic_compwritemsg);
	if (handle->tx_flags & FI_FENCE)
		return;
	handle->atomic.inject = WEFT_FAST_PATH_FOR(handle, atomic_inject);
	if (handle->tx_flags & ~WEFT_SIMPLE_FLAGS)
		return;
	handle->atomic.write = WEFT_FAST_PATH_FOR(handle, atomic_write);
	handle->atomic.readwrite =
		TWO_PATHS_FOR(handle, atomic_readwrite,
			      weft_handle_plain(handle, 0) && handle->ep->domain->device_atomics);
	handle->atomic.compwrite = WEFT_FAST_PATH_FOR(handle, atomic_compwrite);
}

#endif
