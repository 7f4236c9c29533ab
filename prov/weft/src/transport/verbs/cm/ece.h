/*
 * Enhanced connection establishment: two cards agree on options of their vendor's, such as
 * selective repeat. It is left out, silently, unless both cards, both kernels and both programs
 * take part.
 */
#ifndef WEFT_TRANSPORT_VERBS_CM_ECE_H
#define WEFT_TRANSPORT_VERBS_CM_ECE_H

#include <rdma/rdma_cma.h>
#include <stdbool.h>

/* Puts the pair's options in the request, or once it is ready to receive, in the answer. */
void weft_ece_offer(struct rdma_cm_id *id, struct ibv_qp *qp);

/* Gives the peer's options to the pair's next change of state. Returns whether there are any. */
bool weft_ece_take(struct rdma_cm_id *id, struct ibv_qp *qp);

#endif
