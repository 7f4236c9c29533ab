/* The shim's picture of the provider's queues. All of it is guarded by shim_lock(). */
#ifndef WEFT_SHIM_QUEUES_H
#define WEFT_SHIM_QUEUES_H

#include "internal.h"

/*
 * Sends go to the device with a wr_id of the shim's: this mark, and the request's number on its
 * queue pair. That tells them from receives even when the completion has failed.
 */
#define SHIM_SEND_MARK (0xa5c3ULL << 48)
#define SHIM_TAIL_MARK (1ULL << 47) /* the extra request that writes a last byte first */
#define SHIM_NUMBER_MASK (SHIM_TAIL_MARK - 1)

struct shim_send {
	uint64_t wr_id;
	void *atomic_result;
};

struct shim_cq {
	struct shim_cq *next;
	struct ibv_cq *cq;
	size_t owed; /* completions that it would get if every queue pair failed now, SRQs aside */
	struct ibv_wc *backlog; /* taken from the device at a pair's destruction, or held */
	size_t backlog_count;
	struct ibv_wc echo; /* to be given again, if its status is not 0 */
};

struct shim_qp {
	struct shim_qp *next;
	struct ibv_qp *qp;
	struct ibv_context *context;
	uint32_t number;
	struct shim_cq *send_cq, *recv_cq;
	struct ibv_qp_cap cap;
	bool shared_receives, dying;
	bool may_send; /* it has asked to connect, or has received */
	size_t receives;
	uint64_t posted, retired;
	enum ibv_wc_status tail_status; /* of a failed extra request, owed to the write itself */
	size_t ring_size;
	struct shim_send ring[];
};

struct shim_cq *shim_cq_find(const struct ibv_cq *cq);
struct shim_qp *shim_qp_find(const struct ibv_context *context, uint32_t number);

/* Takes the lock itself. A number is enough, since no harm comes of marking another device's. */
void shim_qp_dialled(uint32_t number);

void shim_iwarp_check_send(const struct shim_qp *qp, const struct ibv_send_wr *wr);

/* Move what the device's queue holds to the backlog, dropping the entries of `erased`, if set. */
void shim_cq_drain(struct shim_cq *cq, const struct shim_qp *erased);

int shim_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int shim_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int shim_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int shim_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);

#endif
