/*
 * What the short ways of all endpoint types share. A short way tries its endpoint's gate and checks
 * that it applies. If not, it quits the gate and ends by calling the general way.
 */
#ifndef WEFT_CORE_QUICK_H
#define WEFT_CORE_QUICK_H

#include "core/calls.h"

#define WEFT_INJECTED (FI_INJECT | WEFT_OWED)
#define WEFT_UNWRAP(...) __VA_ARGS__

/*
 * Heads the body of a short way, which is compiled once for each kind of gate and may use the
 * constant `biased`. The biased one then calls nothing before the device, so it need not save its
 * arguments. `names` lists the parameters' names in brackets.
 */
#define WEFT_SHORT_WAY(way, names, ...) \
	WEFT_INLINE ssize_t way(bool biased, __VA_ARGS__); \
	static ssize_t way##_biased(__VA_ARGS__) \
	{ \
		return way(true, WEFT_UNWRAP names); \
	} \
	static ssize_t way##_locked(__VA_ARGS__) \
	{ \
		return way(false, WEFT_UNWRAP names); \
	} \
	WEFT_INLINE ssize_t way(bool biased, __VA_ARGS__)

/* The variant to put in this handle's tables. */
#define WEFT_SHORT_WAY_FOR(handle, way) ((handle)->ep->gate->biased ? way##_biased : way##_locked)

/* Whether these arguments ask for what the device's fetch-and-add does. */
WEFT_INLINE bool weft_quick_is_fetch_add(const void *buf, size_t count, uint64_t remote,
					 enum fi_datatype datatype, enum fi_op op)
{
	return likely(op == FI_SUM && count == 1 &&
		      (datatype == FI_INT64 || datatype == FI_UINT64) && buf &&
		      !(remote % sizeof(uint64_t)));
}

WEFT_INLINE void weft_quick_aim_fetch_add(struct weft_sendq *sendq, const void *operand,
					  uint64_t remote, uint64_t key)
{
	sendq->wr.wr.atomic.remote_addr = remote;
	sendq->wr.wr.atomic.rkey = (uint32_t)key;
	memcpy(&sendq->wr.wr.atomic.compare_add, operand, sizeof(uint64_t));
}

/* Ends a short way whose request the device refused. */
WEFT_COLD ssize_t weft_quick_fail(bool biased, struct weft_ep *ep, int err);

/* Ends a short way whose request is ready: posts it, counts it, and quits the gate. */
WEFT_INLINE ssize_t weft_quick_finish(bool biased, struct weft_ep *ep, struct weft_sendq *sendq,
				      struct fi_weft_traffic *traffic)
{
	int err = weft_sendq_ring(sendq);

	if (unlikely(err))
		return weft_quick_fail(biased, ep, err);
	weft_traffic_add(traffic, sendq->sge.length);
	weft_gate_quit(ep->gate, biased);
	return 0;
}

#endif
