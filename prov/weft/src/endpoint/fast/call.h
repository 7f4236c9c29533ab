/* What the calls of endpoint/fast/calls.h share: finding the connection, and passing a call on. */
#ifndef WEFT_ENDPOINT_FAST_CALL_H
#define WEFT_ENDPOINT_FAST_CALL_H

#include "api/ep/fast.h"
#include "proto/transmit.h"

/*
 * Like WEFT_FAST_PATH, for a body that is compiled twice more, and may use the constant `brief`.
 * The brief copy calls nothing to fill its request, and so saves no registers. It passes on the
 * calls for which `is_brief` is false to NAME_any, which takes any length and any default flags.
 */
#define TWO_PATHS(name, is_brief, names, ...) \
	WEFT_INLINE ssize_t name##_body(bool biased, bool brief, __VA_ARGS__); \
	WEFT_FAST_PATH(name##_any, names, __VA_ARGS__) \
	{ \
		return name##_body(biased, false, WEFT_UNWRAP names); \
	} \
	WEFT_FAST_PATH(name, names, __VA_ARGS__) \
	{ \
		if (!(is_brief)) \
			return (biased ? name##_any_biased : name##_any_locked)names; \
		return name##_body(biased, true, WEFT_UNWRAP names); \
	} \
	WEFT_INLINE ssize_t name##_body(bool biased, bool brief, __VA_ARGS__)

/*
 * The one to put in a handle's tables, given whether its defaults are what the brief one
 * assumes.
 */
#define TWO_PATHS_FOR(handle, name, plain) \
	((plain) ? WEFT_FAST_PATH_FOR(handle, name) : WEFT_FAST_PATH_FOR(handle, name##_any))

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

WEFT_INLINE struct weft_ep *ep_of(struct fid_ep *fid)
{
	return weft_handle_of(fid)->ep;
}

/* For the calls that take a `msg`. Only the first tables that a call meets need to guard it. */
#define MSG_PATH_FOR(handle, name) \
	WEFT_GUARDED_PATH_FOR(handle, name, \
			      (handle)->ep->domain->hmem && \
				      (handle)->ep->domain->device->transport->path == \
					      WEFT_TX_PATH)

WEFT_INLINE unsigned way_of(bool brief)
{
	return brief ? 0 : WEFT_TX_LONG;
}

/* The flags of a call that takes none. These two tell the compiler which bits are never set. */
WEFT_INLINE uint64_t default_flags(struct fid_ep *fid, uint64_t kind)
{
	uint64_t flags = weft_fast_flags(ep_of(fid), kind | weft_handle_of(fid)->tx_flags);

	return kind | (flags & (FI_COMPLETION | FI_INJECT | FI_DELIVERY_COMPLETE | WEFT_SILENT));
}

WEFT_INLINE uint64_t inject_flags(struct fid_ep *fid, uint64_t kind)
{
	if (!(kind & ep_of(fid)->counted))
		return kind | WEFT_INJECTED | WEFT_SILENT;
	/* Only a send can end before it has taken effect. */
	return kind | WEFT_INJECTED |
	       (kind & FI_SEND ? weft_handle_of(fid)->tx_flags & FI_DELIVERY_COMPLETE : 0);
}

/* Describes a call that has flags. */
WEFT_INLINE void take_msg(struct call *call, fi_addr_t addr, void *context, uint64_t flags,
			  unsigned way)
{
	call->addr = addr;
	call->transmit.context = context;
	call->transmit.flags = weft_fast_flags(ep_of(call->fid), flags);
	call->transmit.way = way;
}

WEFT_INLINE void take_buffer(struct call *call, const struct iovec *iov, void **desc)
{
	call->transmit.buf = iov->iov_base;
	call->transmit.len = iov->iov_len;
	call->transmit.desc = desc ? *desc : NULL;
}

/* Tries the lock, and finds the connection. Either `decline` or `finish` must follow. */
WEFT_INLINE bool reach(struct call *call)
{
	struct weft_ep *ep = ep_of(call->fid);

	if (unlikely(!weft_lock_try(ep->lock, call->biased)))
		return false;
	call->conn = weft_framed_conn(weft_framed_of(ep), call->addr);
	if (unlikely(!call->conn))
		return false;
	call->transmit.channel = call->conn->channel;
	return true;
}

WEFT_INLINE bool decline(struct call *call)
{
	const enum weft_path path = WEFT_TX_PATH;

	call->local = path != WEFT_PATH_LOCAL && call->conn &&
		      call->conn->shortcuts[WEFT_PATH_LOCAL].any.send;
	weft_lock_quit(ep_of(call->fid)->lock, call->biased);
	return false;
}

WEFT_INLINE ssize_t finish(const struct call *call, int err)
{
	weft_lock_quit(call->transmit.channel->loop->lock, call->biased);
	return err;
}

#endif
