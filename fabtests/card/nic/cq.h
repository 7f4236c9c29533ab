/* Completion queues. */
#ifndef CARD_CQ_H
#define CARD_CQ_H

#include <infiniband/mlx5dv.h>

#include "nic/object.h"

enum { CQ_ENTRIES_MAX = 1 << 22 };

struct cq {
	struct object object;
	LIST_ENTRY(cq) link; /* among those of its context that have a channel */
	uint64_t address;
	uint32_t size, entry_size;
	uint32_t produced, solicited; /* how many entries there have been; up to the last such */
	bool may_overrun, overrun;
	struct file *channel; /* or NULL */
	unsigned int notifications;
	enum { DISARMED, ARMED_SOLICITED, ARMED } arming;
};

/* An entry of 128 bytes. One of 64 is its second half. */
struct completion {
	uint8_t before[64];
	union {
		struct mlx5_cqe64 entry;
		struct mlx5_err_cqe error;
	};
};

/* Call these when the queue is pinned, and before its end. cq_stop returns the events read. */
void cq_start(struct cq *cq, struct file *channel);
unsigned int cq_stop(struct cq *cq);

/* Where `length` bytes of data fit in the entry, which is marked so; or NULL. */
void *cq_scatter(const struct cq *cq, struct completion *completion, uint64_t length);

void cq_add(struct cq *cq, struct completion *completion, unsigned int opcode, bool solicited);

/* Returns 0 or an errno. */
int cq_resize(struct cq *cq, uint64_t address, uint32_t size);

/* Its context's doorbell for arming has rung. */
void cq_check_arming(struct cq *cq);

#endif
