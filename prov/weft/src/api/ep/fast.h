/*
 * What the fast paths of all endpoint types share. A fast path tries its endpoint's lock and checks
 * that it applies. If not, it quits the lock and ends by calling the general path.
 */
#ifndef WEFT_API_EP_FAST_H
#define WEFT_API_EP_FAST_H

#include "api/completion/report.h"
#include "api/ep/calls.h"
#include "api/ep/submit.h"

#define WEFT_INJECTED (FI_INJECT | WEFT_OWED)
#define WEFT_UNWRAP(...) __VA_ARGS__

/*
 * Heads the body of a fast path, which is compiled once for each kind of lock and may use the
 * constant `biased`. The biased one then calls nothing before the device, so it need not save its
 * arguments. `names` lists the parameters' names in brackets.
 */
#define WEFT_FAST_PATH(way, names, ...) \
	WEFT_INLINE ssize_t way(bool biased, __VA_ARGS__); \
	WEFT_NOINLINE static ssize_t way##_biased(__VA_ARGS__) \
	{ \
		return way(true, WEFT_UNWRAP names); \
	} \
	WEFT_NOINLINE static ssize_t way##_locked(__VA_ARGS__) \
	{ \
		return way(false, WEFT_UNWRAP names); \
	} \
	WEFT_INLINE ssize_t way(bool biased, __VA_ARGS__)

/* The variant to put in this handle's tables. */
#define WEFT_FAST_PATH_FOR(handle, way) ((handle)->ep->lock->biased ? way##_biased : way##_locked)

/*
 * Follows a fast path that takes a `msg`, and makes a copy of it for endpoints with FI_HMEM. That
 * passes a call to `general` unless it `is_hosts`. The two then share most of their checks, which
 * the guards of api/ep/guards.c would repeat.
 */
#define WEFT_GUARDED_PATH(way, general, is_hosts, names, ...) \
	WEFT_FAST_PATH(way##_guarded, names, __VA_ARGS__) \
	{ \
		return likely(is_hosts) ? way(biased, WEFT_UNWRAP names) : (general)names; \
	}

#define WEFT_GUARDED_PATH_FOR(handle, way, guarded) \
	((guarded) ? WEFT_FAST_PATH_FOR(handle, way##_guarded) : WEFT_FAST_PATH_FOR(handle, way))

/* Whether a list is one buffer of host memory; and likewise that of any kind of `msg`. */
WEFT_INLINE bool weft_fast_is_hosts(void *const *desc, size_t count)
{
	return count == 1 && (!desc || !weft_desc_is_gpu(*desc));
}

#define WEFT_MSG_IS_HOSTS(msg) ((msg) && weft_fast_is_hosts((msg)->desc, (msg)->iov_count))

/* Whether this is one buffer of 1 to `most` bytes. */
WEFT_INLINE bool weft_fast_is_one(const struct iovec *iov, size_t count, size_t most)
{
	return likely(count == 1 && iov && iov->iov_base && iov->iov_len - 1 < most);
}

/* The flags with which a transfer needs nothing but the device. */
#define WEFT_SIMPLE_FLAGS (FI_COMPLETION | FI_MORE | FI_INJECT | WEFT_LEVEL_FLAGS)

/* Whether this is one such buffer and one place at the peer, with only those flags. */
WEFT_INLINE bool weft_fast_is_simple_rma(const struct fi_msg_rma *msg, uint64_t flags, size_t most)
{
	return likely(msg && !(flags & ~WEFT_SIMPLE_FLAGS) &&
		      weft_fast_is_one(msg->msg_iov, msg->iov_count, most) &&
		      msg->rma_iov_count == 1 && msg->rma_iov &&
		      msg->rma_iov->len == msg->msg_iov->iov_len);
}

/* Turns a call's flags, with its kind, into those of its request. */
WEFT_INLINE uint64_t weft_fast_flags(const struct weft_ep *ep, uint64_t flags)
{
	return weft_report_silence(ep, weft_submit_completion(ep, flags));
}

/* Whether these arguments ask for what the device's fetch-and-add does. */
WEFT_INLINE bool weft_fast_is_fetch_add(const void *buf, size_t count, uint64_t remote,
					enum fi_datatype datatype, enum fi_op op)
{
	return likely(op == FI_SUM && count == 1 &&
		      (datatype == FI_INT64 || datatype == FI_UINT64) && buf &&
		      !(remote % sizeof(uint64_t)));
}

#endif
