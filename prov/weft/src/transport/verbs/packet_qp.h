/* Opens queue pairs that carry packets. Under the lock. */
#ifndef WEFT_TRANSPORT_VERBS_PACKET_QP_H
#define WEFT_TRANSPORT_VERBS_PACKET_QP_H

#include "transport/verbs/qp.h"

/* As weft_qp_open, for a pair that receives into these buffers and sends through their staging. */
int weft_qp_open_framed(struct weft_qp *qp, struct weft_packets *packets,
			const struct weft_channel_attr *attr);

/*
 * The same for one of a started engine's many. It takes the engine's buffers, or gets a few of its
 * own on a device with no SRQ. On a card it is smaller, and only the first few have the full depth.
 */
int weft_qp_open_peer(struct weft_qp *qp, struct weft_engine *engine,
		      const struct weft_channel_attr *attr);

/* What such a pair pins once the deep ones are taken, with its share of the CQs. */
size_t weft_qp_peer_footprint(const struct weft_nic *nic);

#endif
