/* A context's user access region: the pages of doorbell registers that libmlx5 maps. */
#ifndef CARD_DOORBELL_H
#define CARD_DOORBELL_H

#include "nic/qp.h"

enum {
	REGISTER_SIZE = 512, /* two halves, which are written in turn */
	STATIC_REGISTERS = 16,
	DYNAMIC_REGISTERS = 1024, /* for thread domains */
};

struct uar *uar_create(struct context *context);
void uar_destroy(struct uar *uar);

/* Answers a call to map one page. */
int uar_map(struct uar *uar, struct call *call);

void uar_add_cq(struct uar *uar, struct cq *cq);

/* Gives the queue pair a register as the kernel would, and returns libmlx5's index for it. */
uint32_t uar_add_qp(struct uar *uar, struct qp *qp);

/* Gives it one that libmlx5 chose. Returns false if there is no such register. */
bool uar_add_qp_dynamic(struct uar *uar, struct qp *qp, uint32_t index);

void uar_remove_qp(struct qp *qp);

/* Whether any doorbell could ring; and taking up those that have, which returns if any had. */
bool doorbells_exist(void);
bool doorbells_poll(void);

/* Looks now for the rings that others may have overwritten. */
void doorbells_sweep(void);

#endif
