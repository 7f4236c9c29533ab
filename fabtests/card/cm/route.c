/* Each host's port numbers, and the way from an address to a port of the fabric. */
#include "cm/route.h"

#include "base/report.h"

enum { EPHEMERAL_FIRST = 32768, EPHEMERAL_COUNT = 28232, BACKLOG_MAX = 1024 };
enum { EXACTLY = 2, PACKET_LIFE = 18 };

static LIST_HEAD(, id) holders[UINT16_MAX + 1];

static bool overlap(const struct id *a, const struct id *b)
{
	if (a->channel->host != b->channel->host || a->space != b->space)
		return false;
	if (a->only_its_family && b->only_its_family &&
	    a->source.any.sa_family != b->source.any.sa_family)
		return false;
	return address_is_any(&a->source) || address_is_any(&b->source) ||
	       address_same_host(&a->source, &b->source);
}

static bool is_taken(const struct id *id, uint16_t number, bool may_share)
{
	const struct id *other;

	LIST_FOREACH (other, &holders[number], port_link)
		if (other != id && overlap(id, other) && !(may_share && other->reuses_address))
			return true;
	return false;
}

static int take_number(struct id *id)
{
	uint16_t number = ntohs(id->source.in.sin_port);
	unsigned int first = random();

	if (number && is_taken(id, number, id->reuses_address))
		return EADDRINUSE;
	for (unsigned int i = 0; !number; i++) {
		if (i == EPHEMERAL_COUNT)
			return EADDRNOTAVAIL;
		number = EPHEMERAL_FIRST + (first + i) % EPHEMERAL_COUNT;
		if (is_taken(id, number, false))
			number = 0;
	}
	id->source.in.sin_port = htons(number);
	id->holds_port = true;
	LIST_INSERT_HEAD(&holders[number], id, port_link);
	return 0;
}

int route_bind(struct id *id, const union address *address)
{
	struct port *port = port_of_lid(address_lid(address));
	int err;

	if (address->any.sa_family != AF_INET && address->any.sa_family != AF_INET6)
		return EAFNOSUPPORT;
	if (id->state != ID_IDLE)
		return EINVAL;
	if (!address_is_any(address) && !address_is_loopback(address) &&
	    (!port || port->host != id->channel->host))
		return EADDRNOTAVAIL;
	id->source = *address;
	id->only_its_family |= address->any.sa_family == AF_INET;
	err = take_number(id);
	if (err)
		return err;
	id->port = port;
	id->state = ID_BOUND;
	return 0;
}

void route_unbind(struct id *id)
{
	if (id->holds_port)
		LIST_REMOVE(id, port_link);
}

int route_listen(struct id *id, unsigned int backlog)
{
	int err = id->state == ID_IDLE ?
			  route_bind(id, &(union address){ .any.sa_family = AF_INET }) :
			  0;

	if (err)
		return err;
	if (id->state != ID_BOUND && id->state != ID_LISTENING)
		return EINVAL;
	if (is_taken(id, ntohs(id->source.in.sin_port), false))
		return EADDRINUSE;
	id->reuses_address = false;
	id->backlog = backlog && backlog < BACKLOG_MAX ? backlog : BACKLOG_MAX;
	id->state = ID_LISTENING;
	return 0;
}

static bool hears(const struct id *id, const union address *address)
{
	if (!address_is_any(&id->source))
		return address_same_host(&id->source, address);
	return !id->only_its_family || id->source.any.sa_family == address->any.sa_family;
}

struct id *route_find_listener(const struct port *port, uint16_t space,
			       const union address *address)
{
	struct id *id;

	LIST_FOREACH (id, &holders[ntohs(address->in.sin_port)], port_link)
		if (id->state == ID_LISTENING && id->channel->host == port->host &&
		    id->space == space && hears(id, address))
			break;
	return id;
}

static void on_address_timeout(struct timer *timer)
{
	struct id *id = CONTAINER(timer, struct id, timer);

	id->state = ID_BOUND;
	id_raise(id, EVENT_ADDR_ERROR, -ETIMEDOUT);
}

static void choose_source(struct id *id, bool loopback)
{
	const struct port *peer = id->peer_port;
	in_port_t number = id->source.in.sin_port;

	if (!id->port)
		id->port = port_of_host(id->channel->host,
					peer && peer->host == id->channel->host ? peer->index : 0);
	if (!address_is_any(&id->source))
		return;
	id->source = loopback ? id->destination :
				address_of_lid(id->source.any.sa_family, id->port->lid);
	id->source.in.sin_port = number;
}

int route_resolve_address(struct id *id, const union address *source,
			  const union address *destination, unsigned int timeout_ms)
{
	union address any = { .in6 = { .sin6_family = destination->any.sa_family } };
	bool loopback = address_is_loopback(destination) || address_is_any(destination);
	int err = id->state == ID_IDLE ? route_bind(id, source->any.sa_family ? source : &any) : 0;

	if (err)
		return err;
	if (id->state != ID_BOUND || id->source.any.sa_family != destination->any.sa_family)
		return EINVAL;
	id->destination = *destination;
	if (!loopback && !address_lid(destination)) {
		id_raise(id, EVENT_ADDR_ERROR, -ENETUNREACH);
		return 0;
	}
	id->peer_port = port_of_lid(address_lid(destination));
	choose_source(id, loopback);
	if (loopback)
		id->peer_port = id->port;
	if (port_reaches(id->port, id->peer_port)) {
		id->state = ID_ADDRESS_RESOLVED;
		id_raise(id, EVENT_ADDR_RESOLVED, 0);
	} else {
		id->state = ID_RESOLVING;
		timer_start(&id->timer, timeout_ms * MILLISECOND, on_address_timeout);
	}
	return 0;
}

static void on_path_timeout(struct timer *timer)
{
	struct id *id = CONTAINER(timer, struct id, timer);

	id->state = ID_ADDRESS_RESOLVED;
	id_raise(id, EVENT_ROUTE_ERROR, -ETIMEDOUT);
}

int route_resolve_path(struct id *id, unsigned int timeout_ms)
{
	if (id->state != ID_ADDRESS_RESOLVED)
		return EINVAL;
	counts.path_queries++;
	if (port_reaches(id->port, id->peer_port))
		return route_set_path(id, id->peer_port->lid, id->peer_port->service_level);
	id->state = ID_RESOLVING;
	timer_start(&id->timer, timeout_ms * MILLISECOND, on_path_timeout);
	return 0;
}

int route_set_path(struct id *id, unsigned int destination_lid, unsigned int service_level)
{
	if (id->state != ID_ADDRESS_RESOLVED || !port_of_lid(destination_lid))
		return EINVAL;
	id->peer_port = port_of_lid(destination_lid);
	id->service_level = service_level;
	id->has_path = true;
	id->state = ID_ROUTE_RESOLVED;
	id_raise(id, EVENT_ROUTE_RESOLVED, 0);
	return 0;
}

void route_describe(const struct id *id, struct rdma_ucm_query_route_resp *route)
{
	struct ib_user_path_rec *path = &route->ib_route[0];

	route->src_addr = id->source.in6;
	route->dst_addr = id->destination.in6;
	route->ibdev_index = UINT32_MAX;
	if (!id->port)
		return;
	route->node_guid = id->port->gids[0].global.interface_id;
	route->port_num = 1;
	route->num_paths = id->has_path;
	*path = (struct ib_user_path_rec){ .slid = htobe16(id->port->lid),
					   .reversible = 1,
					   .pkey = htobe16(DEFAULT_PKEY),
					   .traffic_class = id->tos,
					   .numb_path = 1,
					   .sl = id->service_level,
					   .mtu = IBV_MTU_4096,
					   .mtu_selector = EXACTLY,
					   .rate = IBV_RATE_200_GBPS,
					   .rate_selector = EXACTLY,
					   .packet_life_time = PACKET_LIFE,
					   .packet_life_time_selector = EXACTLY };
	memcpy(path->sgid, &id->port->gids[0], sizeof(path->sgid));
	if (!id->peer_port)
		return;
	memcpy(path->dgid, &id->peer_port->gids[0], sizeof(path->dgid));
	path->dlid = htobe16(id->peer_port->lid);
}
