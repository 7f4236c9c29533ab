/*
 * Establishes an accepted connection on which data has come, though the requester's last message is
 * lost or late. Few devices raise IBV_EVENT_COMM_EST for a pair that is ready to send, so the
 * service thread also looks whether the pair has received anything. Under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_CM_EARLY_H
#define WEFT_TRANSPORT_VERBS_CM_EARLY_H

#include "transport/verbs/cm/cm.h"

struct weft_engine;

/* For cm.c, after an accept. The watch ends with the identifier's next event, or its close. */
void weft_early_watch(struct weft_cm *cm);

/* At the engine's alarm. */
void weft_early_attend(struct weft_engine *engine);

#endif
