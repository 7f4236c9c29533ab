/* Shows a process its own host's interfaces. All hosts' addresses are really on the loopback. */
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/address.h"
#include "base/client.h"
#include "preload/next.h"

struct interface {
	struct ifaddrs entry;
	union address address, netmask;
	char name[IFNAMSIZ];
};

static void describe(struct interface *interface, union address address, size_t prefix_bytes,
		     unsigned int flags)
{
	union address *netmask = &interface->netmask;

	interface->address = address;
	netmask->any.sa_family = address.any.sa_family;
	if (address.any.sa_family == AF_INET)
		memset(&netmask->in.sin_addr, 0xff, prefix_bytes);
	else
		memset(&netmask->in6.sin6_addr, 0xff, prefix_bytes);
	interface->entry = (struct ifaddrs){ .ifa_next = &interface[1].entry,
					     .ifa_name = interface->name,
					     .ifa_flags = IFF_UP | IFF_RUNNING | flags,
					     .ifa_addr = &interface->address.any,
					     .ifa_netmask = &netmask->any };
}

/* The list is one block, as freeifaddrs expects. */
static int list_interfaces(struct ifaddrs **list)
{
	union address loopback = { .in = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } } };
	unsigned int ports = client_host_ports();
	struct interface *last = calloc(1 + 2 * ports, sizeof(*last));

	if (!last)
		return -1;
	*list = &last->entry;
	describe(last, loopback, 1, IFF_LOOPBACK);
	strcpy(last->name, "lo");
	for (unsigned int i = 0; i < 2 * ports; i++) {
		unsigned int port = i < ports ? i : i - ports,
			     lid = lid_of(client_host(), ports, port);

		if (i < ports)
			describe(++last, address_of_lid(AF_INET, lid), 3, 0);
		else
			describe(++last, address_of_lid(AF_INET6, lid), 8, 0);
		snprintf(last->name, sizeof(last->name), "ib%u", port);
	}
	last->entry.ifa_next = NULL;
	return 0;
}
REPLACE(getifaddrs, list_interfaces);

/* Picks the source address as this host's routes would. A socket that is bound stays as it is. */
static int connect_from_host(int fd, const struct sockaddr *to, socklen_t length)
{
	unsigned int ports = client_host_ports(), first = lid_of(client_host(), ports, 0), lid;
	union address address = { 0 };

	if (to && length <= sizeof(address))
		memcpy(&address, to, length);
	lid = address_lid(&address);
	if (lid) {
		address = address_of_lid(address.any.sa_family, lid - first < ports ? lid : first);
		(void)bind(fd, &address.any, length);
	}
	return NEXT(connect)(fd, to, length);
}
REPLACE(connect, connect_from_host);
