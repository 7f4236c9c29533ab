/* The transport over RDMA devices, through libibverbs and librdmacm. */
#ifndef WEFT_TRANSPORT_VERBS_VERBS_H
#define WEFT_TRANSPORT_VERBS_VERBS_H

#include "transport/transport.h"

extern const struct weft_transport weft_verbs;

#endif
