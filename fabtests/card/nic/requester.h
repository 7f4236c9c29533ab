/* The sending half of a queue pair. */
#ifndef CARD_REQUESTER_H
#define CARD_REQUESTER_H

#include "nic/qp.h"

/* Executes or flushes some requests. Returns whether it wants another turn. */
bool requester_run(struct qp *qp);

void requester_reset(struct qp *qp);

#endif
