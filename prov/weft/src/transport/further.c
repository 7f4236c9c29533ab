/* Chooses the ports that serve beside a domain's own. */
#include "transport/further.h"
#include "transport/place.h"
#include <string.h>

/* A port is listed once for each of its addresses. */
static bool is_among(const struct weft_port *port, const struct weft_port *ports, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (port->number == ports[i].number && !strcmp(port->device, ports[i].device))
			return true;
	return false;
}

/* A message is cut into equal parts, so a slower port would hold it up. */
static bool matches(const struct weft_port *port, const struct weft_port *first)
{
	return port->transport == first->transport &&
	       port->addr.any.sa_family == first->addr.any.sa_family &&
	       port->ethernet == first->ethernet && port->limits.iwarp == first->limits.iwarp &&
	       port->speed >= first->speed && weft_ports_equally_near(port, first);
}

size_t weft_further_choose(const struct weft_port *ports, size_t count,
			   const struct weft_port *first, struct weft_port *chosen, size_t most)
{
	size_t found = 0;

	for (int any_subnet = 0; any_subnet <= 1; any_subnet++) {
		for (size_t step = 1; step < count && found < most; step++) {
			const struct weft_port *port =
				&ports[((size_t)(first - ports) + step) % count];

			if ((any_subnet ||
			     weft_addr_shares(&port->addr, &first->addr, first->prefix_len)) &&
			    !is_among(port, first, 1) && !is_among(port, chosen, found) &&
			    matches(port, first))
				chosen[found++] = *port;
		}
	}
	return found;
}
