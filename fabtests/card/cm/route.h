/* Addresses and paths. Calls return 0 or an errno. */
#ifndef CARD_ROUTE_H
#define CARD_ROUTE_H

#include "cm/id.h"

int route_bind(struct id *id, const union address *address);
void route_unbind(struct id *id);
int route_listen(struct id *id, unsigned int backlog);

/* Who listens for requests that come to this port, or NULL. */
struct id *route_find_listener(const struct port *port, uint16_t space,
			       const union address *address);

int route_resolve_address(struct id *id, const union address *source,
			  const union address *destination, unsigned int timeout_ms);

/* Asks the subnet administrator. */
int route_resolve_path(struct id *id, unsigned int timeout_ms);

/* Takes a path that the process already has. */
int route_set_path(struct id *id, unsigned int destination_lid, unsigned int service_level);

void route_describe(const struct id *id, struct rdma_ucm_query_route_resp *route);

#endif
