/* A context's user access region: the pages of doorbell registers that libmlx5 maps. */
#ifndef CARD_DOORBELL_H
#define CARD_DOORBELL_H

#include "nic/qp.h"

enum {
	REGISTER_SIZE = 512, /* two halves, which are written in turn */
	REGISTERS_PER_PAGE = 2,
	STATIC_REGISTERS = 16,
	DYNAMIC_REGISTERS = 256, /* for thread domains */
};

/* Returns a new verbs file. The card keeps nothing of it until it is opened as a region. */
int uar_create_file(const struct port *port);

/* Closes fd. Returns NULL if that is no verbs file. */
struct uar *uar_open(int fd);
void uar_close(struct uar *uar);
struct card_label *uar_label(struct uar *uar);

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
