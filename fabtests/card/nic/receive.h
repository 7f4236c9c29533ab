/* Takes entries from a queue pair's receive queue, its own or a shared one. */
#ifndef CARD_RECEIVE_H
#define CARD_RECEIVE_H

#include "nic/request.h"

struct receive {
	uint16_t index;
	unsigned int first, end; /* its data segments */
	struct completion completion;
	union {
		struct mlx5_wqe_srq_next_seg link; /* in a shared queue */
		struct mlx5_wqe_data_seg segments[RECEIVE_ENTRY_MAX / SEGMENT_SIZE];
	};
};

/*
 * Makes the next receive qp->filling, unless there is one. It stays so until it completes or fails.
 * Returns DONE, NOT_READY if none is posted, or NO_ANSWER if the process is gone.
 */
int receive_take(struct qp *qp);

/* Finds room for so many bytes. Returns DONE, or the syndrome for the receiver. */
int receive_find_room(struct qp *qp, uint64_t length, struct buffer *room);

void receive_complete(struct qp *qp, const struct request *request, uint64_t length);
void receive_fail(struct qp *qp, int syndrome);

/* Fails the one that is filling, and all that are posted to its own queue. */
void receive_flush(struct qp *qp);

#endif
