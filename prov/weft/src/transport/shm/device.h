/* What stands for a device in the domain that has none. It hands out keys, but pins nothing. */
#ifndef WEFT_TRANSPORT_SHM_DEVICE_H
#define WEFT_TRANSPORT_SHM_DEVICE_H

#include "transport/transport.h"

int weft_shm_list_ports(struct weft_port **ports);
int weft_shm_device_open(struct weft_device **device, const struct weft_port *port,
			 void (*notify)(void *arg, int err, int event), void *arg);
void weft_shm_device_close(struct weft_device *device);
int weft_shm_atomic(struct weft_device *device, const struct weft_request *request, uint64_t *old);

#endif
