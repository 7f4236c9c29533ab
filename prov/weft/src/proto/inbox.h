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

/* Who sent a message. It lives as long as its connection or any of its waiting messages. */
struct weft_origin {
	fi_addr_t addr; /* FI_ADDR_NOTAVAIL while the name is in no address vector */
	struct weft_ep *ep; /* that it was sent to */
	struct weft_conn *conn; /* NULL once that has ended */
	size_t messages;
	union weft_addr name;
	struct weft_list link;
};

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
	struct weft_list origins;
	struct weft_list claimed; /* messages */
	struct weft_list throttled; /* connections whose credits are held back */
	struct weft_multimap backlogged; /* transmits that wait their turn, by context */
	struct weft_hash offers; /* ours, by number */
	uint32_t next_offer;
	size_t kept_messages, kept_bytes; /* unexpected */
	size_t peak_messages, peak_bytes;
	uint64_t refills, low_water;
	struct weft_heap messages; /* unexpected */
};

/* Both outside any gate. It takes fewer buffers if it can't pin so many. */
int weft_inbox_open(struct weft_inbox **inbox, struct weft_domain *domain, size_t buffers);
void weft_inbox_close(struct weft_inbox *inbox);

struct weft_origin *weft_origin_open(struct weft_inbox *inbox, struct weft_ep *ep,
				     struct weft_conn *conn, const union weft_addr *name);

/* Frees it, if it has neither a connection nor messages. */
void weft_origin_tidy(struct weft_origin *origin);

void weft_inbox_resolve(struct weft_inbox *inbox);
void weft_inbox_refill(struct weft_inbox *inbox);
void weft_inbox_count(const struct weft_inbox *inbox, struct fi_weft_stats *stats);

/* Posts the buffers that have been recycled, once there are enough to be worth a post. */
WEFT_INLINE void weft_inbox_top_up(struct weft_inbox *inbox)
{
	if (unlikely(inbox->recvq.chained >= inbox->refill_batch))
		weft_inbox_refill(inbox);
}

/* Call before reading an origin's address. */
WEFT_INLINE void weft_inbox_refresh(struct weft_inbox *inbox)
{
	if (unlikely(inbox->av_generation !=
		     atomic_load_explicit(&weft_av_generation, memory_order_relaxed)))
		weft_inbox_resolve(inbox);
}

#endif
