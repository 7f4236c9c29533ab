/* Takes entries from a queue pair's receive queue, its own or a shared one. */
#ifndef CARD_RECEIVE_H
#define CARD_RECEIVE_H

#include "nic/request.h"

struct receive {
	uint16_t index;
	unsigned int count;
	const struct mlx5_wqe_data_seg *segments;
	struct completion completion;
	_Alignas(struct mlx5_wqe_data_seg) uint8_t bytes[RECEIVE_ENTRY_MAX];
};

/* Returns DONE, NOT_READY if none is posted, or NO_ANSWER if the process is gone. */
int receive_take(struct qp *qp, struct receive *receive);

/* Finds room for so many bytes. Returns DONE, or the syndrome for the receiver. */
int receive_find_room(struct qp *qp, struct receive *receive, uint64_t length, struct buffer *room);

void receive_complete(struct qp *qp, struct receive *receive, const struct request *request,
		      uint64_t length);
void receive_fail(struct qp *qp, struct receive *receive, int syndrome);

/* Fails all that are posted to its own queue. */
void receive_flush(struct qp *qp);

#endif
