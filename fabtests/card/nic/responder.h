/* The answering half of a reliable connection. Results are outcomes for the requester. */
#ifndef CARD_RESPONDER_H
#define CARD_RESPONDER_H

#include "nic/request.h"

/* The queue pair that would answer this one, or NULL. */
struct qp *responder_of(const struct qp *requester);

/* A late read is accepted here, and its data is fetched by responder_finish_read. */
int responder_serve(struct qp *requester, struct request *request);
int responder_finish_read(struct qp *requester, struct request *request);

#endif
