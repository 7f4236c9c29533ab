/* A work request, as read from a send queue. */
#ifndef CARD_REQUEST_H
#define CARD_REQUEST_H

#include "nic/key.h"
#include "nic/qp.h"

enum { SEGMENT_SIZE = 16, REQUEST_SIZE_MAX = 1024, FENCE_MASK = 0xe0 };

/* What comes of a request is DONE, one of mlx5's error syndromes, or a reason to try again. */
enum { DONE = 0, NO_ANSWER = 0x100, NOT_READY, UNFINISHED };

/* A longer message is moved over several turns, so things can happen in the middle of it. */
enum { PIECE_SIZE = 1 << 20 };

struct request {
	STAILQ_ENTRY(request) link;
	uint16_t index, blocks;
	uint8_t opcode;
	size_t size, data_offset; /* in the entry */
	uint64_t moved; /* so far */
	bool late; /* a read whose data is yet to be fetched */
	struct buffer local;
	struct completion completion;
	union {
		uint8_t bytes[REQUEST_SIZE_MAX];
		struct {
			struct mlx5_wqe_ctrl_seg control;
			union {
				struct mlx5_wqe_av address; /* of a datagram */
				struct umr umr;
				struct {
					struct mlx5_wqe_raddr_seg remote;
					struct mlx5_wqe_atomic_seg atomic;
				};
			};
		};
	};
};

/* Reads the next request and checks its form. Returns NO_ANSWER if the process is gone. */
int request_fetch(struct qp *qp, struct request *request);

/* Checks its keys, and fills in `local`. */
int request_find_data(const struct qp *qp, struct request *request);

void request_trace(const struct qp *qp, const struct request *request, int outcome);

static inline bool request_is_atomic(const struct request *request)
{
	return request->opcode == MLX5_OPCODE_ATOMIC_CS || request->opcode == MLX5_OPCODE_ATOMIC_FA;
}

/* Whether data comes back. */
static inline bool request_has_response(const struct request *request)
{
	return request->opcode == MLX5_OPCODE_RDMA_READ || request_is_atomic(request);
}

static inline bool request_is_signalled(const struct request *request)
{
	return request->control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE;
}

#endif
