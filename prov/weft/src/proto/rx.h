/*
 * What all connections of an endpoint, or of a shared receive context, have in common: a loop,
 * its rails, the matchers and the pools. Under the lock unless it says otherwise.
 */
#ifndef WEFT_PROTO_RX_H
#define WEFT_PROTO_RX_H

#include "api/completion/report.h"
#include "base/heap.h"
#include "base/multimap.h"
#include "base/pool.h"
#include "proto/match.h"
#include "wire/packet.h"

struct weft_rx {
	struct weft_match match[WEFT_SPACES];
	unsigned av_generation; /* as of which the origins' addresses hold */
	struct weft_loop *loop;
	struct weft_rail *local; /* for shared memory, beside a device's rail; may be NULL */
	struct weft_pool receives, ops, copies;
	struct weft_domain *domain;
	struct weft_list members; /* endpoints */
	struct weft_multimap origins; /* by weft_av_key */
	struct weft_multimap claimed; /* messages, by the context that claimed them */
	struct weft_multimap tracked; /* receives by context, while `tracking`: see cancel.c */
	size_t tracking; /* for how many more posts */
	struct weft_list throttled; /* connections whose credits are held back */
	struct weft_multimap backlogged; /* transmits that wait their turn, by context */
	struct weft_hash offers; /* ours, by number */
	uint32_t next_offer;
	struct weft_list gpu_pieces; /* that are spare: see proto/gpu/access.c */
	size_t gpu_piece_count;
	size_t copy_size; /* the longest buffer that is copied, where there are no windows */
	bool copy_size_known;
	size_t unexpected_messages, unexpected_bytes;
	size_t peak_messages, peak_bytes;
	const struct weft_rail_counts *counts;
	struct weft_heap messages; /* unexpected */
	size_t further_count;
	struct weft_further_rail further[WEFT_FURTHER_MAX];
};

/*
 * These three run with no lock held. The first gives it a loop of its own, whose rails are started:
 * the domain's, with that many buffers, and if `shm` one for shared memory. It also gets the
 * domain's further rails.
 */
int weft_rx_open(struct weft_rx **rx, struct weft_domain *domain, size_t buffers, bool shm);

/* For a connection that brings its own buffers, whose use is in `counts`. */
int weft_rx_open_on(struct weft_rx **rx, struct weft_domain *domain, struct weft_loop *loop,
		    const struct weft_rail_counts *counts);
void weft_rx_close(struct weft_rx *rx);

void weft_rx_count(const struct weft_rx *rx, struct fi_weft_stats *stats);

#endif
