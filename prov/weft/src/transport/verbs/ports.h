/* Finds the machine's usable RDMA ports, their addresses and their devices' limits. */
#ifndef WEFT_TRANSPORT_VERBS_PORTS_H
#define WEFT_TRANSPORT_VERBS_PORTS_H

#include "transport/port.h"

/* For struct weft_transport. */
int weft_verbs_list_ports(struct weft_port **ports);

#endif
