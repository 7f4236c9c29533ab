/* Checks one port's state, its IP addresses and its GIDs. */
#include "checks.h"
#include "report.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct port {
	struct ibv_context *device;
	unsigned int number;
	struct ibv_port_attr attr;
	char name[PORT_NAME_SIZE];
};

static bool is_iwarp(const struct port *port)
{
	return port->device->device->transport_type == IBV_TRANSPORT_IWARP;
}

static bool is_ethernet(const struct port *port)
{
	return port->attr.link_layer == IBV_LINK_LAYER_ETHERNET;
}

static const char *kind_of(const struct port *port)
{
	if (is_iwarp(port))
		return "iWARP";
	return is_ethernet(port) ? "RoCE" : "InfiniBand";
}

static bool check_state(const struct port *port)
{
	if (port->attr.state == IBV_PORT_ACTIVE) {
		report(STATUS_OK, "port", "%s is active: %s, MTU %d", port->name, kind_of(port),
		       128 << port->attr.active_mtu);
		return true;
	}
	if (port->attr.state != IBV_PORT_DOWN && !is_ethernet(port)) {
		report(STATUS_PROBLEM, "port", "%s has a link but is not active (%s)", port->name,
		       ibv_port_state_str(port->attr.state));
		report_cure("start a subnet manager (opensm) on one host or switch of the fabric");
	} else {
		report(STATUS_PROBLEM, "port", "%s is down", port->name);
		report_cure("check the cable and the switch; 'rdma link' names an Ethernet port's "
			    "interface, and 'ip link set INTERFACE up' raises it");
	}
	return false;
}

/* Only rdma_cm knows which port an address belongs to, on every kind of device. */
static bool owns_address(const struct port *port, struct sockaddr *address)
{
	struct rdma_cm_id *id;
	bool owns;

	if (rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP))
		return false;
	owns = !rdma_bind_addr(id, address) && id->verbs && id->port_num == port->number &&
	       !strcmp(id->verbs->device->name, port->device->device->name);
	rdma_destroy_id(id);
	return owns;
}

static bool is_routable(const struct ifaddrs *entry)
{
	const struct sockaddr_in6 *ip6 = (const struct sockaddr_in6 *)entry->ifa_addr;

	if (!entry->ifa_addr || (entry->ifa_flags & IFF_LOOPBACK))
		return false;
	return entry->ifa_addr->sa_family == AF_INET ||
	       (entry->ifa_addr->sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&ip6->sin6_addr));
}

static bool check_addresses(const struct port *port)
{
	struct ifaddrs *list = NULL;
	char text[NI_MAXHOST];
	bool found = false;

	if (getifaddrs(&list))
		list = NULL;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		if (!is_routable(entry) || !owns_address(port, entry->ifa_addr) ||
		    getnameinfo(entry->ifa_addr, sizeof(struct sockaddr_in6), text, sizeof(text),
				NULL, 0, NI_NUMERICHOST))
			continue;
		report(STATUS_OK, "address", "%s has %s on %s", port->name, text, entry->ifa_name);
		note_address(port->name, entry);
		found = true;
	}
	freeifaddrs(list);
	if (!found) {
		report(STATUS_PROBLEM, "address", "%s has no IP address, link-local ones aside",
		       port->name);
		report_cure("%s: 'ip addr add ADDRESS/PREFIX dev INTERFACE'",
			    is_ethernet(port) ?
				    "give the interface that 'rdma link' names an address" :
				    "run 'modprobe ib_ipoib' and address its interface");
	}
	return found;
}

static bool read_gid(const struct port *port, long index, struct ibv_gid_entry *entry)
{
	return index >= 0 && index < port->attr.gid_tbl_len &&
	       !ibv_query_gid_ex(port->device, port->number, index, entry, 0);
}

static int find_routable_gid(const struct port *port, struct ibv_gid_entry *entry)
{
	for (int index = 0; index < port->attr.gid_tbl_len; index++) {
		if (!read_gid(port, index, entry))
			continue;
		if (!is_ethernet(port) ||
		    (entry->gid_type == IBV_GID_TYPE_ROCE_V2 &&
		     !IN6_IS_ADDR_LINKLOCAL((struct in6_addr *)entry->gid.raw)))
			return index;
	}
	return -1;
}

/* A setting that is no number at all is the provider's to complain about. */
static bool check_chosen_gid(const struct port *port)
{
	const char *setting = getenv("FI_WEFT_GID_INDEX");
	struct ibv_gid_entry entry;
	char *end = NULL;
	long index = setting ? strtol(setting, &end, 10) : -1;

	if (index < 0 || end == setting || read_gid(port, index, &entry))
		return true;
	report(STATUS_PROBLEM, "gid", "FI_WEFT_GID_INDEX is %ld, but %s has no such GID", index,
	       port->name);
	report_cure("unset FI_WEFT_GID_INDEX, or take an index from 'ibv_devinfo -v'");
	return false;
}

static bool check_gids(const struct port *port)
{
	char text[INET6_ADDRSTRLEN];
	struct ibv_gid_entry entry;
	int index = find_routable_gid(port, &entry);

	if (index < 0) {
		report(STATUS_WARNING, "gid", "%s has no routable RoCE v2 GID", port->name);
		report_cure(
			"the kernel makes one for each IP address of the port's interface; with "
			"RoCE v1 alone, keep all hosts on one Ethernet segment");
	} else {
		report(STATUS_OK, "gid", "%s has GID %s at index %d", port->name,
		       inet_ntop(AF_INET6, entry.gid.raw, text, sizeof(text)), index);
	}
	return check_chosen_gid(port);
}

bool check_port(struct ibv_context *device, unsigned int number)
{
	struct port port = { .device = device, .number = number };
	int ret = ibv_query_port(device, number, &port.attr);
	bool addressed;

	snprintf(port.name, sizeof(port.name), "%s port %u", device->device->name, number);
	if (ret) {
		report(STATUS_PROBLEM, "port", "%s does not answer: %s", port.name, strerror(ret));
		report_cure("look for the driver's complaint in dmesg");
		return false;
	}
	if (!check_state(&port))
		return false;
	addressed = check_addresses(&port);
	/* iWARP finds its peers by their IP addresses alone. */
	return (is_iwarp(&port) || check_gids(&port)) && addressed;
}
