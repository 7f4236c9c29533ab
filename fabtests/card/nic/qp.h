/* Queue pairs and shared receive queues, and whose turn it is. */
#ifndef CARD_QP_H
#define CARD_QP_H

#include <rdma/ib_user_verbs.h>

#include "base/timer.h"
#include "nic/cq.h"

enum { QUEUE_ENTRIES_MAX = 1 << 15, RECEIVE_ENTRY_MAX = 512, PSN_MASK = 0xffffff };

struct receive_queue {
	uint64_t address;
	uint32_t size, entry_size;
	uint16_t posted, taken; /* counts; the first as last read from the doorbell record */
};

struct srq {
	struct object object;
	struct object *pd;
	struct receive_queue queue;
	uint16_t next; /* its entries form a list */
	uint32_t limit;
};

/* Positions count blocks of 64 bytes. */
struct send_queue {
	uint64_t address;
	uint32_t size;
	uint16_t posted, started, reported; /* reported: up to the last completion entry */
	uint64_t moved; /* of the next request's data */
	bool needs_fence; /* the last request changed a window */
	unsigned int timeouts, rnr_naks; /* that the next request has met */
	STAILQ_HEAD(, request) unacknowledged;
	unsigned int late_reads; /* among those */
	struct timer acknowledgement;
};

struct qp {
	struct object object;
	struct object *pd;
	struct cq *send_cq, *receive_cq;
	struct srq *srq;
	struct send_queue sq;
	struct receive_queue rq;
	struct receive *filling; /* taken for a message that has not all arrived */
	enum ibv_qp_type type;
	enum ibv_qp_state state;
	struct ib_uverbs_modify_qp attributes; /* as last set; the sequence numbers advance */
	struct port *peer_port;
	uint32_t user_index, ece;
	bool signals_all, scatters_receives, scatters_responses;
	bool has_received, has_left_srq;
	struct doorbell *doorbell;
	LIST_ENTRY(qp) doorbell_link;
	TAILQ_ENTRY(qp) turn_link;
	bool wants_turn;
	struct timer pause;
};

/* Takes up what the doorbell record says was posted. Returns false if the process is gone. */
bool qp_read_posted(struct qp *qp);

/* Gives it a turn, unless it has paused. */
void qp_wake(struct qp *qp);
void qp_pause(struct qp *qp, int64_t delay);

/* Its queues are flushed in its next turn. */
void qp_fail(struct qp *qp);

/* Forgets all its work. */
void qp_reset(struct qp *qp);

/* Fills in what every completion of this queue pair has, and adds it. */
void qp_complete(struct qp *qp, struct completion *completion, unsigned int opcode, uint16_t index,
		 bool solicited);

/* Gives a turn to each that wants one. Returns whether any did. */
bool qps_take_turns(void);

#endif
