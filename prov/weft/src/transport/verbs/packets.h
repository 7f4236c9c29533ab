/*
 * The pinned memory of queue pairs that carry packets: a shared receive queue of buffers for those
 * that arrive, and staging for what leaves.
 */
#ifndef WEFT_TRANSPORT_VERBS_PACKETS_H
#define WEFT_TRANSPORT_VERBS_PACKETS_H

#include "transport/verbs/recvq.h"
#include "transport/verbs/staging.h"

/*
 * On a direct engine: the pairs that packets last came from, by the low byte of their numbers. It
 * makes a run of packets from many peers nearly as cheap as one from a single peer.
 */
struct weft_recent_pairs {
	__be32 pairs[UINT8_MAX + 1]; /* as completion entries give them; 0 for none */
	struct weft_channel *channels[UINT8_MAX + 1];
};

struct weft_packets {
	struct weft_recvq recvq;
	size_t refill_batch;
	struct weft_staging staging;
	weft_deliver *deliver;
	struct weft_rail_counts *counts;
	struct weft_region buffers;
	struct weft_work sweep; /* of the staging, at each tick */
	struct weft_recent_pairs recent;
};

/*
 * Both with no lock held. Set `deliver` and `counts` first. It takes fewer buffers if
 * it can't pin so many. Close its queue pairs before it; closing a zeroed one is harmless.
 */
int weft_packets_open(struct weft_packets *packets, struct weft_engine *engine, size_t buffers);
void weft_packets_close(struct weft_packets *packets);

/* Call when the pair of that number has been destroyed, and its last completion taken. */
static inline void weft_packets_forget(struct weft_packets *packets, uint32_t number)
{
	packets->recent.pairs[(uint8_t)number] = 0;
}

#endif
