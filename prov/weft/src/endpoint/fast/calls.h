/*
 * The calls of an endpoint that speaks weft's packets, for one buffer that needs one post. A file
 * includes this once, after a transport's inline.h, and so gets them for that transport's channels.
 * Each takes the lock and runs its body from proto/transmit.h, or else passes the call on.
 */
#ifndef WEFT_ENDPOINT_FAST_CALLS_H
#define WEFT_ENDPOINT_FAST_CALLS_H

#include "api/ep/fast.h"
#include "endpoint/fast/fast.h"
#include "proto/framed.h"
#include "proto/transmit.h"

#define SENT FI_COMPLETION
#define INJECTED (WEFT_INJECTED | WEFT_SILENT)
#define SEND_FLAGS \
	(FI_COMPLETION | FI_MORE | FI_INJECT | FI_REMOTE_CQ_DATA | FI_INJECT_COMPLETE | \
	 FI_TRANSMIT_COMPLETE)

/*
 * Like WEFT_FAST_PATH, for a send of `len` bytes. Those over WEFT_TX_SHORT are compiled apart, so
 * that the short ones need not save registers for a long copy.
 */
#define SEND_PATH(way, names, ...) \
	WEFT_INLINE ssize_t way##_body(bool biased, __VA_ARGS__); \
	WEFT_FAST_PATH(way##_long, names, __VA_ARGS__) \
	{ \
		return way##_body(biased, WEFT_UNWRAP names); \
	} \
	WEFT_FAST_PATH(way, names, __VA_ARGS__) \
	{ \
		if (len > WEFT_TX_SHORT) \
			return (biased ? way##_long_biased : way##_long_locked)names; \
		return way##_body(biased, WEFT_UNWRAP names); \
	} \
	WEFT_INLINE ssize_t way##_body(bool biased, __VA_ARGS__)

/* One call. All of it lives in registers, or is constant. */
struct call {
	bool biased;
	struct fid_ep *fid;
	fi_addr_t addr;
	struct weft_transmit transmit;
	struct weft_conn *conn;
	bool local; /* it was declined because the peer is reached through shared memory */
};

/* The table that serves a call which has been declined. */
#define NEXT(call, table) \
	((call).local ? &weft_handle_of((call).fid)->local.table : &weft_calls_##table)

WEFT_INLINE struct weft_ep *ep_of(const struct call *call)
{
	return weft_handle_of(call->fid)->ep;
}

/* Tries the lock, and finds the connection. Either `decline` or `finish` must follow. */
WEFT_INLINE bool reach(struct call *call)
{
	if (unlikely(!weft_lock_try(ep_of(call)->lock, call->biased)))
		return false;
	call->conn = weft_framed_conn(weft_framed_of(ep_of(call)), call->addr);
	return likely(call->conn);
}

WEFT_INLINE bool decline(struct call *call)
{
	call->local = WEFT_TX_PATH != WEFT_PATH_LOCAL && call->conn &&
		      call->conn->shortcuts[WEFT_PATH_LOCAL].any.send;
	weft_lock_quit(ep_of(call)->lock, call->biased);
	return false;
}

WEFT_INLINE ssize_t finish(const struct call *call, int err)
{
	weft_lock_quit(call->conn->ep->lock, call->biased);
	return err;
}

WEFT_INLINE bool begin_send(struct call *call, struct weft_tx *tx)
{
	const struct weft_transmit *send = &call->transmit;

	return likely(reach(call) && (likely(send->buf) || !send->len) &&
		      weft_may_send(call->conn, send, tx)) ||
	       decline(call);
}

WEFT_INLINE ssize_t finish_send(const struct call *call, struct weft_tx *tx)
{
	return finish(call, weft_send_now(call->conn, &call->transmit, tx));
}

/* A send that takes no flags argument. */
WEFT_INLINE struct call plain_send(bool biased, struct fid_ep *fid, const void *buf, size_t len,
				   fi_addr_t addr, uint64_t tag, uint64_t data, void *context,
				   uint64_t flags)
{
	return (struct call){ biased, fid, addr,
			      .transmit = { .buf = buf,
					    .len = len,
					    .tag = tag,
					    .data = data,
					    .context = context,
					    .flags = flags | FI_SEND,
					    .injects = flags & FI_INJECT } };
}

SEND_PATH(msg_send, (fid, buf, len, desc, addr, context), struct fid_ep *fid, const void *buf,
	  size_t len, void *desc, fi_addr_t addr, void *context)
{
	struct call call = plain_send(biased, fid, buf, len, addr, 0, 0, context, FI_MSG | SENT);
	struct weft_tx tx;

	if (!begin_send(&call, &tx))
		return NEXT(call, msg)->send(fid, buf, len, desc, addr, context);
	return finish_send(&call, &tx);
}

SEND_PATH(msg_inject, (fid, buf, len, addr), struct fid_ep *fid, const void *buf, size_t len,
	  fi_addr_t addr)
{
	struct call call = plain_send(biased, fid, buf, len, addr, 0, 0, NULL, FI_MSG | INJECTED);
	struct weft_tx tx;

	if (!begin_send(&call, &tx))
		return NEXT(call, msg)->inject(fid, buf, len, addr);
	return finish_send(&call, &tx);
}

SEND_PATH(tagged_send, (fid, buf, len, desc, addr, tag, context), struct fid_ep *fid,
	  const void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t tag, void *context)
{
	struct call call =
		plain_send(biased, fid, buf, len, addr, tag, 0, context, FI_TAGGED | SENT);
	struct weft_tx tx;

	if (!begin_send(&call, &tx))
		return NEXT(call, tagged)->send(fid, buf, len, desc, addr, tag, context);
	return finish_send(&call, &tx);
}

SEND_PATH(tagged_senddata, (fid, buf, len, desc, data, addr, tag, context), struct fid_ep *fid,
	  const void *buf, size_t len, void *desc, uint64_t data, fi_addr_t addr, uint64_t tag,
	  void *context)
{
	struct call call = plain_send(biased, fid, buf, len, addr, tag, data, context,
				      FI_TAGGED | FI_REMOTE_CQ_DATA | SENT);
	struct weft_tx tx;

	if (!begin_send(&call, &tx))
		return NEXT(call, tagged)->senddata(fid, buf, len, desc, data, addr, tag, context);
	return finish_send(&call, &tx);
}

SEND_PATH(tagged_inject, (fid, buf, len, addr, tag), struct fid_ep *fid, const void *buf,
	  size_t len, fi_addr_t addr, uint64_t tag)
{
	struct call call =
		plain_send(biased, fid, buf, len, addr, tag, 0, NULL, FI_TAGGED | INJECTED);
	struct weft_tx tx;

	if (!begin_send(&call, &tx))
		return NEXT(call, tagged)->inject(fid, buf, len, addr, tag);
	return finish_send(&call, &tx);
}

SEND_PATH(tagged_injectdata, (fid, buf, len, data, addr, tag), struct fid_ep *fid, const void *buf,
	  size_t len, uint64_t data, fi_addr_t addr, uint64_t tag)
{
	struct call call = plain_send(biased, fid, buf, len, addr, tag, data, NULL,
				      FI_TAGGED | FI_REMOTE_CQ_DATA | INJECTED);
	struct weft_tx tx;

	if (!begin_send(&call, &tx))
		return NEXT(call, tagged)->injectdata(fid, buf, len, data, addr, tag);
	return finish_send(&call, &tx);
}

/* Describes a call that has flags and one buffer, which is held to the inject size. */
WEFT_INLINE void take_msg(struct call *call, const struct iovec *iov, fi_addr_t addr, void *context,
			  uint64_t flags)
{
	call->addr = addr;
	call->transmit.buf = iov->iov_base;
	call->transmit.len = iov->iov_len;
	call->transmit.context = context;
	call->transmit.flags = weft_fast_flags(ep_of(call), flags);
	call->transmit.injects = call->transmit.chains = true;
}

WEFT_FAST_PATH(msg_sendmsg, (fid, msg, flags), struct fid_ep *fid, const struct fi_msg *msg,
	       uint64_t flags)
{
	struct call call = { .biased = biased, .fid = fid };
	struct weft_tx tx;

	if (likely(msg && !(flags & ~SEND_FLAGS) && msg->iov_count == 1 && msg->msg_iov)) {
		take_msg(&call, msg->msg_iov, msg->addr, msg->context,
			 (flags & SEND_FLAGS) | FI_MSG | FI_SEND);
		call.transmit.data = msg->data;
		if (begin_send(&call, &tx))
			return finish_send(&call, &tx);
	}
	return NEXT(call, msg)->sendmsg(fid, msg, flags);
}

WEFT_FAST_PATH(tagged_sendmsg, (fid, msg, flags), struct fid_ep *fid,
	       const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct call call = { .biased = biased, .fid = fid };
	struct weft_tx tx;

	if (likely(msg && !(flags & ~SEND_FLAGS) && msg->iov_count == 1 && msg->msg_iov)) {
		take_msg(&call, msg->msg_iov, msg->addr, msg->context,
			 (flags & SEND_FLAGS) | FI_TAGGED | FI_SEND);
		call.transmit.tag = msg->tag;
		call.transmit.data = msg->data;
		if (begin_send(&call, &tx))
			return finish_send(&call, &tx);
	}
	return NEXT(call, tagged)->sendmsg(fid, msg, flags);
}

WEFT_INLINE bool begin_write(struct call *call, uint64_t remote, uint64_t key)
{
	struct weft_transmit *write = &call->transmit;

	write->remote = remote;
	write->key = key;
	return likely(reach(call) && write->buf && write->len &&
		      weft_may_write(call->conn, write)) ||
	       decline(call);
}

WEFT_INLINE ssize_t finish_write(const struct call *call)
{
	return finish(call, weft_write_now(call->conn, &call->transmit));
}

WEFT_FAST_PATH(rma_write, (fid, buf, len, desc, addr, remote, key, context), struct fid_ep *fid,
	       const void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t remote,
	       uint64_t key, void *context)
{
	struct call call = { biased, fid, addr,
			     .transmit = { .buf = buf,
					   .len = len,
					   .context = context,
					   .flags = FI_RMA | FI_WRITE | SENT } };

	if (!begin_write(&call, remote, key))
		return NEXT(call, rma)->write(fid, buf, len, desc, addr, remote, key, context);
	return finish_write(&call);
}

WEFT_FAST_PATH(rma_inject, (fid, buf, len, addr, remote, key), struct fid_ep *fid, const void *buf,
	       size_t len, fi_addr_t addr, uint64_t remote, uint64_t key)
{
	struct call call = { biased, fid, addr,
			     .transmit = { .buf = buf, .len = len, .injects = true } };

	if (!begin_write(&call, remote, key))
		return NEXT(call, rma)->inject(fid, buf, len, addr, remote, key);
	call.transmit.flags = FI_RMA | weft_report_silence(call.conn->ep, FI_WRITE | WEFT_INJECTED);
	return finish_write(&call);
}

WEFT_FAST_PATH(rma_writemsg, (fid, msg, flags), struct fid_ep *fid, const struct fi_msg_rma *msg,
	       uint64_t flags)
{
	struct call call = { .biased = biased, .fid = fid };

	if (weft_fast_is_simple_rma(msg, flags, SIZE_MAX)) {
		take_msg(&call, msg->msg_iov, msg->addr, msg->context, flags | FI_RMA | FI_WRITE);
		if (begin_write(&call, msg->rma_iov->addr, msg->rma_iov->key))
			return finish_write(&call);
	}
	return NEXT(call, rma)->writemsg(fid, msg, flags);
}

WEFT_FAST_PATH(atomic_readwrite,
	       (fid, buf, count, desc, result, result_desc, addr, remote, key, datatype, op,
		context),
	       struct fid_ep *fid, const void *buf, size_t count, void *desc, void *result,
	       void *result_desc, fi_addr_t addr, uint64_t remote, uint64_t key,
	       enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct call call = { biased, fid, addr,
			     .transmit = { .buf = buf,
					   .remote = remote,
					   .key = key,
					   .result = result,
					   .context = context,
					   .flags = FI_ATOMIC | FI_READ | SENT } };

	if (weft_fast_is_fetch_add(buf, count, remote, datatype, op) && likely(result) &&
	    (likely(reach(&call) && weft_may_add(call.conn, &call.transmit)) || decline(&call)))
		return finish(&call, weft_add_now(call.conn, &call.transmit));
	return NEXT(call, atomic)
		->readwrite(fid, buf, count, desc, result, result_desc, addr, remote, key, datatype,
			    op, context);
}

/* Puts these calls in a handle's tables, as far as its flags allow. */
static void tune(struct weft_handle *handle)
{
	const uint64_t answered = FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

	handle->msg.sendmsg = WEFT_FAST_PATH_FOR(handle, msg_sendmsg);
	handle->tagged.sendmsg = WEFT_FAST_PATH_FOR(handle, tagged_sendmsg);
	handle->rma.writemsg = WEFT_FAST_PATH_FOR(handle, rma_writemsg);
	if (handle->tx_flags & FI_FENCE)
		return;
	handle->rma.inject = WEFT_FAST_PATH_FOR(handle, rma_inject);
	if (!(handle->ep->counted & FI_SEND)) {
		handle->msg.inject = WEFT_FAST_PATH_FOR(handle, msg_inject);
		handle->tagged.inject = WEFT_FAST_PATH_FOR(handle, tagged_inject);
		handle->tagged.injectdata = WEFT_FAST_PATH_FOR(handle, tagged_injectdata);
	}
	if (weft_handle_plain(handle, FI_INJECT)) {
		handle->rma.write = WEFT_FAST_PATH_FOR(handle, rma_write);
		handle->atomic.readwrite = WEFT_FAST_PATH_FOR(handle, atomic_readwrite);
	}
	if (weft_handle_plain(handle, answered | FI_INJECT)) {
		handle->msg.send = WEFT_FAST_PATH_FOR(handle, msg_send);
		handle->tagged.send = WEFT_FAST_PATH_FOR(handle, tagged_send);
		handle->tagged.senddata = WEFT_FAST_PATH_FOR(handle, tagged_senddata);
	}
}

#endif
