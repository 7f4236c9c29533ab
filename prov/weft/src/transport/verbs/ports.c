/* Asks rdma_cm which port stands behind each of the machine's addresses. Only limits are cached. */
#include "transport/verbs/ports.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/spelling.h"
#include "transport/verbs/caps_cache.h"
#include "transport/verbs/status.h"
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Logs why an address is left out, and gives -FI_ENODATA. */
#define leave_out(port, format, ...) \
	({ \
		weft_info("leaving out %s on %s: " format, weft_addr_str(&(port)->addr), \
			  (port)->iface, ##__VA_ARGS__); \
		-FI_ENODATA; \
	})

enum { GIDS_FIRST = 64, GIDS_MOST = 1 << 16 };

static bool allowed(const char *setting, const char *name)
{
	return !setting || weft_spelling_lists(setting, name);
}

static void name_subnet(struct weft_port *port, const struct sockaddr *netmask)
{
	union weft_addr mask = port->addr;
	uint8_t subnet[sizeof(struct in6_addr)];
	char text[INET6_ADDRSTRLEN] = "";
	const uint8_t *host, *bits;
	size_t len;

	weft_addr_set(&mask, netmask, SIZE_MAX);
	bits = weft_addr_host(&mask, &len);
	host = weft_addr_host(&port->addr, &len);
	for (size_t i = 0; i < len; i++) {
		uint8_t byte = netmask ? bits[i] : UINT8_MAX;

		subnet[i] = host[i] & byte;
		port->prefix_len += __builtin_popcount(byte);
	}
	inet_ntop(port->addr.any.sa_family, subnet, text, sizeof(text));
	snprintf(port->fabric, sizeof(port->fabric), "%s/%u", text, port->prefix_len);
}

/* Returns how many GIDs the device has on all its ports, or an error. The caller frees *gids. */
static ssize_t read_gids(struct ibv_context *context, struct ibv_gid_entry **gids)
{
	ssize_t count = -EINVAL;

	*gids = NULL;
	for (size_t room = GIDS_FIRST; count == -EINVAL && room <= GIDS_MOST; room *= 4) {
		free(*gids);
		*gids = malloc(room * sizeof(**gids));
		count = *gids ? ibv_query_gid_table(context, *gids, room, 0) : -FI_ENOMEM;
	}
	return count;
}

/* On RoCE an address has a GID of each version, and only version 2 can be routed. */
static int choose_gid(struct weft_port *port, const struct rdma_cm_id *id)
{
	const union ibv_gid *own = &id->route.addr.addr.ibaddr.sgid;
	struct ibv_gid_entry *gids;
	ssize_t count = read_gids(id->verbs, &gids);
	bool routable = false;

	port->gid_index = -1;
	for (ssize_t i = 0; i < count && !routable; i++) {
		if (gids[i].port_num != port->number ||
		    memcmp(&gids[i].gid, own, sizeof(*own)) != 0 ||
		    (weft_settings.gid_index >= 0 && gids[i].gid_index != weft_settings.gid_index))
			continue;
		port->gid_index = (int)gids[i].gid_index;
		routable = gids[i].gid_type != IBV_GID_TYPE_ROCE_V1;
	}
	free(gids);
	if (count < 0)
		return count == -FI_ENOMEM ? -FI_ENOMEM :
					     leave_out(port, "cannot read the GIDs of %s: %s",
						       port->device, fi_strerror((int)-count));
	if (port->gid_index < 0)
		return leave_out(port, "%s has no GID for it%s", port->device,
				 weft_settings.gid_index < 0 ? "" : " at FI_WEFT_GID_INDEX");
	return 0;
}

/* The top bit of a key in the port's table says whether its membership is full. */
static uint16_t find_partition(const struct rdma_cm_id *id)
{
	__be16 pkey = id->route.addr.addr.ibaddr.pkey, full = htons(0x8000);
	int index = ibv_get_pkey_index(id->verbs, id->port_num, pkey | full);

	if (index < 0)
		index = ibv_get_pkey_index(id->verbs, id->port_num, pkey & ~full);
	return index < 0 ? 0 : (uint16_t)index;
}

/* The width and the speed of a lane are each a single bit, whose place picks from a table. */
static uint64_t speed_of(const struct ibv_port_attr *attr)
{
	static const uint64_t lanes[] = { 0, 1, 4, 8, 12, 2, 0, 0, 0 };
	static const uint64_t megabits[] = { 0,	    2500,  5000,  10000, 10000,
					     14000, 25000, 50000, 100000 };

	return lanes[__builtin_ffs(attr->active_width)] *
	       megabits[__builtin_ffs(attr->active_speed)] * 1000000;
}

static int describe_bound(struct weft_port *port, const struct rdma_cm_id *id)
{
	bool iwarp = id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
	struct ibv_port_attr attr;
	int err;

	snprintf(port->device, sizeof(port->device), "%s", ibv_get_device_name(id->verbs->device));
	port->number = id->port_num;
	if (!allowed(weft_settings.device, port->device))
		return leave_out(port, "%s is not in FI_WEFT_DEVICE=%s", port->device,
				 weft_settings.device);
	if (!iwarp && id->verbs->device->transport_type != IBV_TRANSPORT_IB)
		return leave_out(port, "%s is neither InfiniBand, RoCE nor iWARP", port->device);
	err = weft_status_call(ibv_query_port(id->verbs, port->number, &attr));
	if (err)
		return leave_out(port, "cannot query %s: %s", port->device, fi_strerror(-err));
	if (attr.state != IBV_PORT_ACTIVE)
		return leave_out(port, "port %u of %s is down", port->number, port->device);
	port->mtu = (size_t)128 << attr.active_mtu;
	port->speed = speed_of(&attr);
	port->ethernet = iwarp || attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	inet_ntop(AF_INET6, &id->route.addr.addr.ibaddr.sgid, port->gid, sizeof(port->gid));
	if (!port->ethernet)
		port->pkey_index = find_partition(id);
	/* iWARP finds its peers by their IP addresses alone. */
	err = iwarp ? 0 : choose_gid(port, id);
	return err ? err : weft_caps_describe(port, id->verbs->device);
}

static int describe(struct weft_port *port, const struct ifaddrs *entry,
		    struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;
	int err;

	memset(port, 0, sizeof(*port));
	if (weft_addr_set(&port->addr, entry->ifa_addr, SIZE_MAX) ||
	    weft_addr_is_loopback(&port->addr))
		return -FI_ENODATA;
	snprintf(port->iface, sizeof(port->iface), "%s", entry->ifa_name);
	if (!allowed(weft_settings.iface, port->iface))
		return leave_out(port, "not in FI_WEFT_IFACE=%s", weft_settings.iface);
	if (!(entry->ifa_flags & IFF_UP))
		return leave_out(port, "the interface is down");
	/* Its scope is an interface number, which means nothing to a peer. */
	if (port->addr.any.sa_family == AF_INET6 && port->addr.in6.sin6_scope_id)
		return leave_out(port, "it is link-local");
	name_subnet(port, entry->ifa_netmask);
	if (rdma_create_id(channel, &id, NULL, RDMA_PS_TCP))
		return weft_errno();
	if (rdma_bind_addr(id, &port->addr.any))
		err = errno == ENOMEM ? -FI_ENOMEM :
					leave_out(port, "no RDMA device has it (%s)",
						  fi_strerror(-weft_errno()));
	else
		err = id->verbs ? describe_bound(port, id) :
				  leave_out(port, "no RDMA device has it");
	rdma_destroy_id(id);
	return err;
}

static void explain_device(struct ibv_device *device, enum fi_log_level level)
{
	const char *name = ibv_get_device_name(device);
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr device_attr;
	struct ibv_port_attr attr;

	if (!context) {
		weft_log(level, "cannot open %s: %s; check the permissions in /dev/infiniband",
			 name, fi_strerror(-weft_errno()));
		return;
	}
	if (device->transport_type != IBV_TRANSPORT_IB &&
	    device->transport_type != IBV_TRANSPORT_IWARP)
		weft_log(level, "%s is neither InfiniBand, RoCE nor iWARP", name);
	else if (!ibv_query_device(context, &device_attr))
		for (unsigned number = 1; number <= device_attr.phys_port_cnt; number++)
			if (!ibv_query_port(context, number, &attr) &&
			    attr.state != IBV_PORT_ACTIVE)
				weft_log(level, "port %u of %s is down (%s); check its link",
					 number, name, ibv_port_state_str(attr.state));
	ibv_close_device(context);
}

/* Names the devices and ports that can't be used: those may have no address to be found by. */
static void explain(size_t usable)
{
	enum fi_log_level level = usable ? FI_LOG_INFO : FI_LOG_WARN;
	struct ibv_device **devices;
	size_t chosen = 0;

	if (!fi_log_enabled(&weft_provider, level, FI_LOG_CORE))
		return;
	devices = ibv_get_device_list(NULL);
	for (size_t i = 0; devices && devices[i]; i++) {
		if (allowed(weft_settings.device, ibv_get_device_name(devices[i]))) {
			explain_device(devices[i], level);
			chosen++;
		}
	}
	if (!devices || !devices[0])
		weft_log(level,
			 "this machine has no RDMA device; load its driver, or see weft-run(1)");
	else if (!chosen)
		weft_log(level, "there is no device FI_WEFT_DEVICE=%s; this machine has %s%s",
			 weft_settings.device, ibv_get_device_name(devices[0]),
			 devices[1] ? " and others" : "");
	else if (!usable)
		weft_log(level,
			 "no active RDMA port has an IP address%s%s%s; FI_LOG_LEVEL=info says more",
			 weft_settings.iface ? " on FI_WEFT_IFACE=" : "",
			 weft_settings.iface ? weft_settings.iface : "",
			 weft_settings.gid_index < 0 ? "" : " at FI_WEFT_GID_INDEX");
	if (devices)
		ibv_free_device_list(devices);
}

/* Returns how many ports there are. A failure counts only if it leaves none. */
static int describe_all(struct weft_port **ports, const struct ifaddrs *entries,
			struct rdma_event_channel *channel)
{
	static const int families[] = { AF_INET, AF_INET6 };
	int count = 0, failure = 0;
	size_t room = 1;

	for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
		room++;
	*ports = malloc(room * sizeof(**ports));
	if (!*ports)
		return -FI_ENOMEM;
	for (size_t i = 0; i < weft_count(families); i++) {
		for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
			int err;

			if (!entry->ifa_addr || entry->ifa_addr->sa_family != families[i])
				continue;
			err = describe(&(*ports)[count], entry, channel);
			if (!err)
				count++;
			else if (err != -FI_ENODATA)
				failure = err;
		}
	}
	if (count)
		return count;
	free(*ports);
	*ports = NULL;
	return failure;
}

int weft_verbs_list_ports(struct weft_port **ports)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct ifaddrs *entries;
	int count;

	*ports = NULL;
	if (!channel) {
		count = weft_errno();
		weft_warn("cannot open /dev/infiniband/rdma_cm: %s; is rdma_ucm loaded?",
			  fi_strerror(-count));
		explain(0);
		return count == -FI_ENOMEM || count == -FI_EMFILE ? count : 0;
	}
	if (getifaddrs(&entries)) {
		count = weft_errno();
	} else {
		count = describe_all(ports, entries, channel);
		freeifaddrs(entries);
	}
	rdma_destroy_event_channel(channel);
	if (count >= 0)
		explain((size_t)count);
	return count;
}
