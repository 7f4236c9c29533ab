/*
 * What all connections of an endpoint, or of a shared receive context, have in common: an engine,
 * one SRQ of packet buffers, the matchers and the pools. Under the lock unless it says otherwise.
 */
#ifndef WEFT_PROTO_RX_H
#define WEFT_PROTO_RX_H

#include "base/heap.h"
#include "base/multimap.h"
#include "base/pool.h"
#include "api/completion/report.h"
#include "proto/match.h"
#include "transport/verbs/staging.h"
#include "wire/packet.h"

struct weft_rx {
	struct weft_match match[WEFT_SPACES];
	struct weft_recvq recvq;
	size_t refill_batch;
	unsigned av_generation; /* as of which the origins' addresses hold */
	struct weft_engine *engine;
	struct weft_pool receives, ops, copies;
	struct weft_staging staging;
	struct weft_domain *domain;
	struct weft_region buffers;
	size_t buffer_size;
	struct weft_list members; /* endpoints */
	struct weft_multimap origins; /* by weft_av_key */
	struct weft_multimap claimed; /* messages, by the context that claimed them */
	struct weft_multimap
		tracked; /* posted receives by context, while `tracking`: see cancel.c */
	size_t tracking; /* for how many more posts */
	struct weft_list throttled; /* connections whose credits are held back */
	struct weft_multimap backlogged; /* transmits that wait their turn, by context */
	struct weft_hash offers; /* ours, by number */
	uint32_t next_offer;
	size_t unexpected_messages, unexpected_bytes; /* unexpected */
	size_t peak_messages, peak_bytes;
	uint64_t refills, low_water;
	struct weft_heap messages; /* unexpected */
};

/*
 * Both with no lock held. It takes fewer buffers if it can't pin so many. An rx context for just one
 * connection may use the engine of a CQ; with NULL it opens its own.
 */
int weft_rx_open(struct weft_rx **rx, struct weft_domain *domain, size_t buffers,
		    struct weft_cq *cq);
void weft_rx_close(struct weft_rx *rx);

void weft_rx_refill(struct weft_rx *rx);
void weft_rx_count(const struct weft_rx *rx, struct fi_weft_stats *stats);

/* Posts the buffers that have been recycled, once there are enough to be worth a post. */
WEFT_INLINE void weft_rx_top_up(struct weft_rx *rx)
{
	if (unlikely(rx->recvq.chained >= rx->refill_batch))
		weft_rx_refill(rx);
}

#endif
