/* The transport between the processes of one host. docs/architecture.md describes it. */
#ifndef WEFT_TRANSPORT_SHM_SHM_H
#define WEFT_TRANSPORT_SHM_SHM_H

#include "transport/transport.h"

extern const struct weft_transport weft_shm;

#endif
