/* The table of ports. */
#include "nic/port.h"

#include "base/settings.h"

#define LINK_LOCAL_PREFIX 0xfe80000000000000
#define GUID_BASE 0x0200000000000000 /* locally administered */

static struct port ports[LID_MAX + 1];

void ports_create(void)
{
	for (unsigned int i = 0; i < settings.hosts * settings.host_ports; i++) {
		unsigned int host = i / settings.host_ports, index = i % settings.host_ports;
		unsigned int lid = lid_of(host, settings.host_ports, index);

		ports[lid] = (struct port){ .lid = lid, .host = host, .index = index };
		for (uint64_t gid = 0; gid < PORT_GIDS; gid++)
			ports[lid].gids[gid] = (union ibv_gid){
				.global = { htobe64(LINK_LOCAL_PREFIX),
					    htobe64(GUID_BASE + (gid << 16) + lid) }
			};
	}
}

struct port *port_of_lid(unsigned int lid)
{
	return lid <= LID_MAX && ports[lid].lid ? &ports[lid] : NULL;
}

struct port *port_of_host(unsigned int host, unsigned int index)
{
	if (host >= settings.hosts || index >= settings.host_ports)
		return NULL;
	return &ports[lid_of(host, settings.host_ports, index)];
}

struct port *port_of_route(unsigned int lid, const uint8_t gid[sizeof(union ibv_gid)])
{
	struct port *port = port_of_lid(lid ?: gid[sizeof(union ibv_gid) - 1]);

	if (lid || !port)
		return port;
	for (unsigned int i = 0; i < PORT_GIDS; i++)
		if (!memcmp(&port->gids[i], gid, sizeof(port->gids[i])))
			return port;
	return NULL;
}

uint32_t port_ece(const struct port *port)
{
	return port->host < settings.ece_hosts ? 3U << port->host % 2 : 0;
}

bool port_reaches(const struct port *from, const struct port *to)
{
	return to && (from == to || (!from->down && !to->down));
}
