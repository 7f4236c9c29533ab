/* Finds out what a device can do, by asking and then by trying. For nic/known.c. */
#ifndef WEFT_NIC_PROBE_H
#define WEFT_NIC_PROBE_H

#include "nic/port.h"
#include <infiniband/verbs.h>

/* Fills in the port's limits, and puts what the device reports of itself in *attr. */
int weft_probe(struct weft_port *port, struct ibv_device *device, struct ibv_device_attr *attr);

#endif
