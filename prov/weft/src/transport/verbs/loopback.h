/* Queue pairs connected to themselves, through which a device acts on its own host's memory. */
#ifndef WEFT_TRANSPORT_VERBS_LOOPBACK_H
#define WEFT_TRANSPORT_VERBS_LOOPBACK_H

#include "transport/verbs/nic.h"

/* Takes a new RC pair to ready-to-send, with these of IBV_ACCESS_REMOTE_*. */
int weft_loopback_connect(struct ibv_qp *qp, const struct weft_port *port, unsigned access);

/* Waits, within bounds, for the next completion, and returns its error. */
int weft_loopback_await(struct ibv_cq *cq);

/* For struct weft_transport; and for closing the device. */
int weft_loopback_atomic(struct weft_device *device, const struct weft_request *request,
			 uint64_t *old);
void weft_loopback_close(struct weft_nic *nic);

#endif
