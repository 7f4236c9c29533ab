/*
 * On iWARP the connecting end must send first. So it sends a READY packet as soon as it is
 * connected, and the accepting end is CONNECTED only once that has come. A pair gets its receives
 * here, since a request that fails would flush them. A pair that carries no packets does without:
 * its accepting end only answers reads. Under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_CM_READY_H
#define WEFT_TRANSPORT_VERBS_CM_READY_H

#include "transport/verbs/cm/cm.h"

/* For the connecting end, at ESTABLISHED. */
int weft_ready_send(struct weft_cm *cm);

/* For the accepting end, before rdma_accept. */
int weft_ready_await(struct weft_cm *cm);

/* Takes the first packet of a pair whose `iwarp.accepted` is set. */
void weft_ready_take(struct weft_qp *qp, const struct weft_arrival *arrival);

#endif
