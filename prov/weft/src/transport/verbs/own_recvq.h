/*
 * Packet buffers on a device with no usable SRQ: each queue pair has a few of its own, and the
 * pairs of an engine share staging. Under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_OWN_RECVQ_H
#define WEFT_TRANSPORT_VERBS_OWN_RECVQ_H

#include "transport/verbs/recvq.h"
#include "transport/verbs/staging.h"

enum { WEFT_OWN_BUFFERS = 8, WEFT_OWN_BUFFER_SIZE = 8 << 10 };

/* An engine's part. */
struct weft_own_recvqs {
	struct weft_staging staging;
	uint64_t refills; /* the rail's count, at the last tick */
	struct weft_work tick;
	struct weft_work standby; /* parked while packets are coming */
};

/* A pair's part. */
struct weft_own_recvq {
	struct weft_recvq recvq;
	struct weft_region buffers;
	struct weft_channel *channel;
	struct weft_work repost;
};

/*
 * With no lock held: readies an engine for such pairs, and may be repeated. Closing a zeroed one is
 * harmless.
 */
int weft_own_recvqs_start(struct weft_engine *engine, weft_deliver *deliver);
void weft_own_recvqs_close(struct weft_own_recvqs *all);

/* Pins the buffers, and logs nothing. Close it after its pair is destroyed; NULL is harmless. */
int weft_own_recvq_open(struct weft_own_recvq **own, struct weft_engine *engine);
void weft_own_recvq_close(struct weft_own_recvq *own);

/* Posts every buffer, once the pair has been opened on `recvq`. */
int weft_own_recvq_fill(struct weft_own_recvq *own, struct weft_channel *channel);

#endif
