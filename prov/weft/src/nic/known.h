/* The devices that this process has met, so that each is probed once. For nic/port.c. */
#ifndef WEFT_NIC_KNOWN_H
#define WEFT_NIC_KNOWN_H

#include "nic/port.h"
#include <infiniband/verbs.h>

/* Fills in the port's limits and hardware, or logs why not. A failure is not remembered. */
int weft_known_describe(struct weft_port *port, struct ibv_device *device);

#endif
