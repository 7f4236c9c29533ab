/* Finds out what a device can do, by asking and then by trying. For caps_cache.c. */
#ifndef WEFT_TRANSPORT_VERBS_CAPS_H
#define WEFT_TRANSPORT_VERBS_CAPS_H

#include "transport/port.h"
#include <infiniband/verbs.h>

/* Fills in the port's limits, and puts what the device reports of itself in *attr. */
int weft_caps_find(struct weft_port *port, struct ibv_device *device, struct ibv_device_attr *attr);

#endif
