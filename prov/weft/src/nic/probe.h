/* Finds out what a device can do, by asking and then by trying. For nic/port.c. */
#ifndef WEFT_NIC_PROBE_H
#define WEFT_NIC_PROBE_H

#include "nic/port.h"
#include <infiniband/verbs.h>

/* Fills in its limits and hardware. Only the first call for a device that succeeds does any work.
 */
int weft_probe(struct weft_port *port, struct ibv_device *device);

#endif
