/*
 * What all connections of an endpoint, or of a shared receive context, have in common: an engine,
 * one SRQ of packet buffers, the matchers and the pools. Inside the gate unless it says otherwise.
 */
#ifndef WEFT_PROTO_INBOX_H
#define WEFT_PROTO_INBOX_H

#include "base/heap.h"
#include "base/multimap.h"
#include "base/pool.h"
#include "core/report.h"
#include "proto/match.h"
#include "proto/staging.h"
#include "wire/packet.h"

struct weft_inbox {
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
	size_t kept_messages, kept_bytes; /* unexpected */
	size_t peak_messages, peak_bytes;
	uint64_t refills, low_water;
	struct weft_heap messages; /* unexpected */
};

/*
 * Both outside any gate. It takes fewer buffers if it can't pin so many. An inbox for just one
 * connection may use the engine of a CQ; with NULL it opens its own.
 */
int weft_inbox_open(struct weft_inbox **inbox, struct weft_domain *domain, size_t buffers,
		    struct weft_cq *cq);
void weft_inbox_close(struct weft_inbox *inbox);

void weft_inbox_refill(struct weft_inbox *inbox);
void weft_inbox_count(const struct weft_inbox *inbox, struct fi_weft_stats *stats);

/* Posts the buffers that have been recycled, once there are enough to be worth a post. */
WEFT_INLINE void weft_inbox_top_up(struct weft_inbox *inbox)
{
	if (unlikely(inbox->recvq.chained >= inbox->refill_batch))
		weft_inbox_refill(inbox);
}

#endif
