/*
 * Soft-RoCE never completes a shared buffer that a queue pair was filling when it failed. From the
 * outside, such a buffer looks just like one that a healthy pair is filling with a long message:
 * later ones have overtaken it. So it is given up only once every pair is known not to hold it.
 */
#ifndef WEFT_TRANSPORT_VERBS_SWALLOWED_H
#define WEFT_TRANSPORT_VERBS_SWALLOWED_H

#include "transport/verbs/qp.h"

/* A connected pair on this shared queue has been destroyed. Under the lock. */
void weft_swallowed_suspect(struct weft_recvq *queue);

#endif
