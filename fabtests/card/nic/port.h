/* The fabric: one InfiniBand subnet. Each port is a device of its own, as on a ConnectX-6. */
#ifndef CARD_PORT_H
#define CARD_PORT_H

#include <infiniband/verbs.h>

#include "base/address.h"
#include "base/util.h"

enum { PORT_MTU = 4096, MESSAGE_MAX = 1 << 30, READS_MAX = 16, DEFAULT_PKEY = 0xffff };
enum { PORT_GIDS = 2, SERVICE_LEVELS = 16 };

struct port {
	unsigned int lid, host, index; /* it is mlx5_INDEX on its host */
	bool down;
	uint8_t service_level; /* that a path to it must have */
	union ibv_gid gids[PORT_GIDS]; /* the first ends with the device's GUID */
};

void ports_create(void);

/* These return NULL if there is no such port. */
struct port *port_of_lid(unsigned int lid);
struct port *port_of_host(unsigned int host, unsigned int index);

/* Where a packet goes. Without a LID the GID is enough, so that programs for RoCE run too. */
struct port *port_of_route(unsigned int lid, const uint8_t gid[sizeof(union ibv_gid)]);

/* The ECE options that its card has. Neighbours have some in common, and some not. */
uint32_t port_ece(const struct port *port);

/* Whether a packet gets through. A port reaches itself without its link. */
bool port_reaches(const struct port *from, const struct port *to);

#endif
