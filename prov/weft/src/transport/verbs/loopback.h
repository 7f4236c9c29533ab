/* Queue pairs connected to themselves, through which a device acts on its own host's memory. */
#ifndef WEFT_TRANSPORT_VERBS_LOOPBACK_H
#define WEFT_TRANSPORT_VERBS_LOOPBACK_H

#include "transport/verbs/nic.h"

/* What a pair is to be connected to, within this host. */
struct weft_far_end {
	uint32_t qp_number;
	uint16_t lid;
	union ibv_gid gid;
	enum ibv_mtu mtu;
	uint8_t reads_in, reads_out;
};

/* Describes a pair as the far end of another, with one read each way. */
int weft_loopback_locate(struct ibv_qp *qp, const struct weft_port *port, struct weft_far_end *end);

/* As the next, towards any such end. */
int weft_loopback_aim(struct ibv_qp *qp, const struct weft_port *port,
		      const struct weft_far_end *end, unsigned access);

/* Takes a new RC pair to ready-to-send, with these of IBV_ACCESS_REMOTE_*. */
int weft_loopback_connect(struct ibv_qp *qp, const struct weft_port *port, unsigned access);

/* Waits, within bounds, for the next completion, and returns its error. */
int weft_loopback_await(struct ibv_cq *cq);

/* For struct weft_transport; and for closing the device. */
int weft_loopback_atomic(struct weft_device *device, const struct weft_request *request,
			 uint64_t *old);
void weft_loopback_close(struct weft_nic *nic);

#endif
