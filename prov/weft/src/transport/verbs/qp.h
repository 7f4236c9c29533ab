/* A queue pair, which is a channel: made, brought up, stopped and closed. All under the lock. */
#ifndef WEFT_TRANSPORT_VERBS_QP_H
#define WEFT_TRANSPORT_VERBS_QP_H

#include "transport/verbs/engine.h"
#include "transport/verbs/iwarp.h"

enum weft_qp_stage {
	WEFT_QP_RUNNING,
	WEFT_QP_FINISHING, /* the requests that the device took get time to complete */
	WEFT_QP_FLUSHING, /* it is in the error state, and gives back what it has */
};

/* On a direct engine: the entries that are in the ring, and wait for their doorbell. */
struct weft_mlx5_chain {
	struct weft_mlx5_control *last;
	unsigned count;
	bool awaited; /* somebody waits for a request that no signal covers yet */
};

struct weft_qp;

/* See weft_sendq_post_staged. */
typedef int weft_post(struct weft_qp *qp, struct ibv_send_wr *wr, struct weft_stage *stage,
		      weft_done *done, void *context, uint64_t flags);

struct weft_qp {
	struct weft_channel channel;
	struct ibv_qp *qp; /* NULL once stopped */
	uintptr_t after_atomic; /* 1 if the next send or write must be fenced, else 0 */
	struct weft_mlx5_sq sq; /* on a direct engine, like the next */
	struct weft_mlx5_chain ring_chain;
	weft_post *post;
	struct ibv_send_wr wr; /* prebuilt for weft_sendq_ring, with one SGE */
	struct ibv_sge sge;
	struct weft_chain *chain; /* the engine's */
	struct weft_work post_chain; /* the loop's `chain` while that holds our requests */
	struct weft_staging *staging; /* if it carries packets */
	struct weft_packets *packets; /* if those arrive in shared buffers */
	size_t staged; /* slots that hold a stage */
	bool keepalive_out;
	bool is_iwarp;
	bool may_stall; /* a send may wait without end for the application at the other end */
	int64_t chains_end; /* `posted` after the latest chain */
	uint64_t posts_saved, longest_chain;

	struct weft_engine *engine;
	struct weft_hash_node node;
	struct weft_recvq *recvq;
	struct weft_own_recvq *own_recvq; /* if its packets arrive in buffers of its own */
	struct weft_hwcq *hwcq;
	size_t reserved, pinned;
	bool datagram;
	bool deep; /* it counts among the engine's `deep_pairs` */

	uint32_t first_psn; /* that it expected, once connected */
	atomic_bool contacted; /* the device has said that a first packet has come */
	bool enhanced; /* it has taken its peer's ECE options */

	bool lingering; /* weft_qp_unacked has posted its keepalive */
	enum weft_qp_stage stage;
	int64_t stage_start;
	bool marked; /* while flushing: a last request will show when all have ended */
	atomic_bool emptied; /* the device has said that it takes no more from the shared queue */
	atomic_bool leaving; /* it is being stopped, so that is no news */
	struct weft_list broken_link; /* under the device's event_lock */

	struct weft_list sharing; /* among the pairs of a shared receive queue */
	bool suspect; /* of holding an overtaken buffer; swallowed.c's, like the next */
	uint32_t psn;
	struct weft_list windows;
	int64_t windows_end; /* `posted` after the latest bind or revoke */
	struct weft_iwarp iwarp;
};

struct weft_qp_attr {
	struct weft_channel_attr channel;
	bool datagram;
	bool in_place; /* a message must be in its buffer by the time that it is acknowledged */
	size_t depth; /* of the send queue; at most max_send_wr - 1 */
	size_t max_sge, max_inline;
	struct weft_recvq *recvq;
};

/* An RC pair can take receives on return. A UD pair is ready for all, with rdma_cm's Q_Key. */
int weft_qp_open(struct weft_qp *qp, struct weft_engine *engine, const struct weft_qp_attr *attr);

/*
 * For packet_qp.c: the same, with no log line for -FI_ENOMEM; and that line. A slim pair's requests
 * are as long as BlueFlame takes whole.
 */
int weft_qp_open_quietly(struct weft_qp *qp, struct weft_engine *engine,
			 const struct weft_qp_attr *attr, bool slim);
void weft_qp_explain_shortage(struct weft_nic *nic, size_t depth);

/* For cm.c: takes an RC pair to ready-to-send. */
int weft_qp_connect(struct weft_qp *qp, struct rdma_cm_id *id, uint8_t reads_in, uint8_t reads_out);

/* For stop.c: logs a failure. */
int weft_qp_modify(struct weft_qp *qp, struct ibv_qp_attr *attr, int mask);

/*
 * These two are for struct weft_transport. Stopping destroys the device's queue pair, and also ends
 * every receive of an unshared queue. It drains the engine, so not from a `done`.
 */
bool weft_qp_stop(struct weft_channel *channel);
enum weft_unacked weft_qp_unacked(struct weft_channel *channel);

/* At the engine's alarm: fails the pairs that the device has put in the error state. */
void weft_qp_fail_broken(struct weft_engine *engine);

/* With no lock held: drives progress until it has stopped. Harmless on a zeroed one. */
void weft_qp_await_stop(struct weft_qp *qp);

/* Frees the rest of one that has stopped or was never live. Harmless on a zeroed one. */
void weft_qp_close(struct weft_qp *qp);

static inline struct weft_qp *weft_qp_of(const struct weft_channel *channel)
{
	return weft_container(channel, struct weft_qp, channel);
}

WEFT_INLINE struct weft_qp *weft_qp_find(const struct weft_engine *engine, uint32_t number)
{
	struct weft_hash_node *node = weft_hash_find(&engine->qps, number);

	return node ? weft_container(node, struct weft_qp, node) : NULL;
}

#endif
