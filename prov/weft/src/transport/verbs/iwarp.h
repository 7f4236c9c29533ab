/*
 * The send side of an iWARP queue pair. There a send or a write completes once it has left, perhaps
 * before an earlier read, and nothing times out. So only reads end slots: every post ends in one,
 * of the peer's beacon if need be, which its device answers after it has placed all that came
 * before. A pair that hears nothing for too long fails. Under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_IWARP_H
#define WEFT_TRANSPORT_VERBS_IWARP_H

#include "base/stopwatch.h"
#include "loop/loop.h"
#include "wire/handshake.h"
#include <infiniband/verbs.h>

struct weft_cm;
struct weft_dial;
struct weft_qp;

/* The most bytes between two answers, so that a long transfer is not taken for silence. */
enum { WEFT_IWARP_PIECE = 1 << 20 };

struct weft_iwarp {
	struct weft_beacon beacon; /* the peer's */
	int64_t fence_mark; /* the channel's `fence_at` when a fenced request began to wait, or 0 */
	struct weft_work watch; /* at each tick, while requests are in flight */
	struct weft_stopwatch silence;
	uint64_t heard; /* requests and receives that had ended, at the last tick */
	bool said_farewell; /* see weft_qp_unacked */
	struct weft_dial *dial; /* while its request to connect has no outcome */
	struct weft_cm *accepted; /* while that waits for the requester's READY */
};

/* How many entries its device's queues need for each slot. */
enum { WEFT_IWARP_REQUESTS_PER_SLOT = 2 };

void weft_iwarp_init(struct weft_qp *qp);

/*
 * In place of ibv_post_send, for requests that have their slots. It returns an error only if it
 * sets *bad, or for EACCES. Otherwise a refusal fails the pair.
 */
int weft_iwarp_post(struct weft_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad);

/* Whether a request with FI_FENCE must still wait. If not, post it, without the device's fence. */
bool weft_iwarp_must_wait(struct weft_qp *qp);

/* For any failed completion. Those come in no order, so no slot ends until the pair has stopped. */
void weft_iwarp_fail(struct weft_qp *qp, const struct ibv_wc *wc);

#endif
