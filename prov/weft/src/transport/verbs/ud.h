/* What only unreliable-datagram queue pairs have: paths, origins and replies. Under the lock. */
#ifndef WEFT_TRANSPORT_VERBS_UD_H
#define WEFT_TRANSPORT_VERBS_UD_H

#include "transport/verbs/qp.h"

enum { WEFT_GRH_BYTES = 40 }; /* what the device puts before each datagram that it receives */

/* Where to send. */
struct weft_ud_path {
	struct ibv_ah *ah;
	uint32_t qp_number, qkey;
	struct weft_list link;
	int64_t last_use; /* once retired: how many requests the send queue had taken */
};

/* Where a datagram came from, as far as the device tells. Compares and hashes as bytes. */
struct weft_ud_origin {
	uint32_t qp_number;
	uint8_t host[16]; /* an IP address, or on InfiniBand a LID */
};

/* `answer` is from the WEFT_CM_CONNECTED event of a datagram identifier. */
int weft_ud_path_open(struct weft_ud_path **path, struct weft_nic *nic,
		      const struct rdma_ud_param *answer);

/* The device may still need a path for sends already posted, so it waits on `retired` for those. */
void weft_ud_path_retire(struct weft_ud_path *path, struct weft_list *retired,
			 const struct weft_qp *qp);

/* Frees the retired paths that are no longer needed. */
void weft_ud_path_sweep(struct weft_list *retired, const struct weft_qp *qp);

/* The port's LID, which is 0 on Ethernet. */
int weft_ud_lid(struct weft_nic *nic, uint8_t port, uint16_t *lid);

/* Answers a WEFT_CM_REQUEST with this queue pair's number. */
int weft_ud_reply(struct weft_cm *request, const struct weft_qp *qp, const void *data, size_t len);

/* What a sender's datagrams will show. `lid` is 0 on Ethernet. */
void weft_ud_origin_of_sender(struct weft_ud_origin *origin, const union weft_addr *addr,
			      uint16_t lid, uint32_t qp_number);

/* What a datagram does show, to a receiver with this address family and LID. */
void weft_ud_origin_of_datagram(struct weft_ud_origin *origin, const struct ibv_wc *wc,
				const uint8_t grh[WEFT_GRH_BYTES], int family, uint16_t own_lid);

WEFT_INLINE void weft_ud_path_apply(const struct weft_ud_path *path, struct ibv_send_wr *wr)
{
	wr->wr.ud.ah = path->ah;
	wr->wr.ud.remote_qpn = path->qp_number;
	wr->wr.ud.remote_qkey = path->qkey;
}

#endif
