/*
 * The pinned memory of queue pairs that carry packets: a shared receive queue of buffers for those
 * that arrive, and staging for what leaves.
 */
#ifndef WEFT_TRANSPORT_VERBS_PACKETS_H
#define WEFT_TRANSPORT_VERBS_PACKETS_H

#include "transport/verbs/recvq.h"
#include "transport/verbs/staging.h"

struct weft_packets {
	struct weft_recvq recvq;
	size_t refill_batch;
	struct weft_staging staging;
	weft_deliver *deliver;
	struct weft_rail_counts *counts;
	struct weft_region buffers;
};

/*
 * Both with no lock held. Set `deliver` and `counts` first. It takes fewer buffers if
 * it can't pin so many. Close its queue pairs before it; closing a zeroed one is harmless.
 */
int weft_packets_open(struct weft_packets *packets, struct weft_engine *engine, size_t buffers);
void weft_packets_close(struct weft_packets *packets);

#endif
