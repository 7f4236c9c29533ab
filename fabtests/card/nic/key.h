/* Memory keys: regions, and windows onto them. */
#ifndef CARD_KEY_H
#define CARD_KEY_H

#include <infiniband/mlx5dv.h>

#include "nic/buffer.h"
#include "nic/object.h"

struct qp;

struct key {
	struct object object;
	struct object *pd;
	uint8_t tag; /* the key's low byte */
	bool valid;
	unsigned int access;
	uint64_t start, length; /* as requests name them */
	uint64_t address; /* in the process, or for a window in its region */
	enum ibv_mw_type window_type; /* 0 for a region */
	uint32_t region_key, qp_number; /* what a window is bound to */
};

/* What follows the control segment of a request that binds or invalidates a window. */
struct umr {
	struct mlx5_wqe_umr_ctrl_seg control;
	uint8_t context[sizeof(struct mlx5_wqe_mkey_context_seg)];
	struct mlx5_wqe_umr_klm_seg region;
};

struct key *key_create(struct object *pd, struct process *process);

static inline uint32_t key_value(const struct key *key)
{
	return key->object.number << 8 | key->tag;
}

/*
 * These add the segment's range to the buffer, if its key allows the access. In a data segment, a
 * length of 0 means 2 GiB.
 */
bool key_reach_remote(const struct qp *qp, const struct mlx5_wqe_raddr_seg *segment,
		      uint64_t length, unsigned int access, struct buffer *buffer);
bool key_reach_local(const struct object *pd, const struct mlx5_wqe_data_seg *segment,
		     unsigned int access, struct buffer *buffer);

/* These return whether it was allowed. */
bool key_change_window(const struct qp *qp, uint32_t value, const struct umr *umr);
bool key_invalidate_window(const struct qp *qp, uint32_t value);

#endif
