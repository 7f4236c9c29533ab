/* What iWARP needs of the host's own TCP, whose addresses and ports it shares. */
#ifndef WEFT_TRANSPORT_VERBS_CM_TCP_H
#define WEFT_TRANSPORT_VERBS_CM_TCP_H

#include "transport/verbs/cm/cm.h"

/* Whether a TCP socket has this address and port, which rdma_cm doesn't know when it picks one. */
bool weft_tcp_has(const union weft_addr *name);

/* As weft_cm_knock, for a closed `knock`. iWARP has no datagrams to knock with. Under the lock. */
void weft_tcp_knock(struct weft_cm *knock, struct weft_cm_channel *channel,
		    const union weft_addr *source, const union weft_addr *peer,
		    weft_cm_handler *handler);

/* At each tick: hands over the answers to those knocks. */
void weft_tcp_on_tick(struct weft_cm_channel *channel);

#endif
