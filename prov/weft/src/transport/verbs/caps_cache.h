/* The devices that this process has met, so that each is probed once. For ports.c. */
#ifndef WEFT_TRANSPORT_VERBS_CAPS_CACHE_H
#define WEFT_TRANSPORT_VERBS_CAPS_CACHE_H

#include "transport/port.h"
#include <infiniband/verbs.h>

/* Fills in the port's limits and hardware, or logs why not. A failure is not remembered. */
int weft_caps_describe(struct weft_port *port, struct ibv_device *device);

#endif
