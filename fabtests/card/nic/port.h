/* The fabric: one InfiniBand subnet. Each port is a device of its own, as on a ConnectX-6. */
#ifndef CARD_PORT_H
#define CARD_PORT_H

#include <infiniband/verbs.h>

#include "base/address.h"
#include "base/util.h"

enum { PORT_MTU = 4096, MESSAGE_MAX = 1 << 30, READS_MAX = 16, DEFAULT_PKEY = 0xffff };

struct port {
	unsigned int lid, host, index; /* it is mlx5_INDEX on its host */
	bool down;
	union ibv_gid gid; /* its second half is the device's GUID */
};

void ports_create(void);

/* These return NULL if there is no such port. */
struct port *port_of_lid(unsigned int lid);
struct port *port_of_host(unsigned int host, unsigned int index);

/* Whether a packet gets through. A port reaches itself without its link. */
bool port_reaches(const struct port *from, const struct port *to);

#endif
