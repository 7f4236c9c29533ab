/* A queue pair's life: made, brought up, failed, drained and destroyed. All under the lock. */
#ifndef WEFT_TRANSPORT_VERBS_QP_H
#define WEFT_TRANSPORT_VERBS_QP_H

#include "transport/verbs/recvq.h"
#include "transport/verbs/sendq.h"

struct weft_qp {
	struct weft_sendq sendq; /* sendq.qp is NULL once stopped */
	struct weft_hash_node node;
	struct weft_recvq *recvq;
	struct weft_hwcq *hwcq;
	size_t reserved;
	int error; /* why it failed, or 0 */
	bool datagram;
	int64_t probed_at;
	bool lingering; /* weft_qp_unacked has posted its keepalive */
	bool sound; /* it has failed, but not on the device, which can finish what it has */
	bool live; /* it has been able to receive */
	atomic_bool emptied; /* the device has said that it takes no more from the shared queue */
	struct weft_list sharing; /* among the pairs of a shared receive queue */
	bool suspect; /* of holding an overtaken buffer; transport/verbs/swallowed.c's, like the next */
	uint32_t psn;
	struct weft_work on_failure;
	struct weft_list windows, spare_windows;
	size_t spare_count;
	int64_t windows_end; /* sendq.posted after the latest bind or revoke */
};

struct weft_qp_attr {
	bool datagram;
	uint8_t port;
	uint16_t pkey_index; /* for datagrams; a connection's comes from rdma_cm */
	size_t depth; /* of the send queue; at most max_send_wr - 1 */
	size_t max_sge, max_inline;
	struct weft_recvq *recvq;
	void *owner; /* of the send slots */
	weft_reap *reap; /* likewise; may be NULL */
	void (*failed)(struct weft_work *on_failure); /* deferred, once; it should stop the pair */
};

/* An RC pair can take receives on return. A UD pair is ready for all, with rdma_cm's Q_Key. */
int weft_qp_open(struct weft_qp *qp, struct weft_engine *engine, const struct weft_qp_attr *attr);

/* Refuses further sends and defers `failed`. Only the first reason is kept. */
void weft_qp_fail(struct weft_qp *qp, int err);

/* The same, over a request that the device refused: those that it took get time to complete. */
void weft_qp_give_up(struct weft_qp *qp, int err);

/*
 * Destroys the device's queue pair. By its return every send, and every receive of an unshared
 * queue, has ended. It drains the engine, so not from a slot's `done`. May be repeated.
 */
void weft_qp_stop(struct weft_qp *qp);

/*
 * For weft_engine_linger: what a close would cut short. It posts a keepalive to find out, which also
 * gives the device time to acknowledge what it has received.
 */
enum weft_unacked weft_qp_unacked(struct weft_qp *qp);

/* Call at each tick: now and then posts a keepalive, which fails if the peer is gone or cut off. */
void weft_qp_probe(struct weft_qp *qp);

/* Stops it and frees the rest. Harmless on a zeroed one. */
void weft_qp_close(struct weft_qp *qp);

/* For transport/verbs/cm/cm.c: takes an RC pair to ready-to-send. */
int weft_qp_connect(struct weft_qp *qp, struct rdma_cm_id *id, uint8_t reads_in, uint8_t reads_out);

static inline struct weft_qp *weft_qp_of(struct weft_sendq *sendq)
{
	return weft_container(sendq, struct weft_qp, sendq);
}

WEFT_INLINE struct weft_qp *weft_qp_find(const struct weft_engine *engine, uint32_t number)
{
	struct weft_hash_node *node = weft_hash_find(&engine->qps, number);

	return node ? weft_container(node, struct weft_qp, node) : NULL;
}

#endif
