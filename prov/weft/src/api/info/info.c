/* fi_getinfo: picks the ports that suit the addresses asked for, and lists their offers. */
#include "api/info/info.h"
#include "api/domain/mr.h"
#include "api/info/adapter.h"
#include "api/info/hints.h"
#include "api/info/nearest.h"
#include "api/info/siblings.h"
#include "base/compat.h"
#include "base/log.h"
#include "base/settings.h"
#include "transport/further.h"
#include <rdma/fi_ext_weft.h>
#include <stdlib.h>
#include <string.h>

/* The addresses that a caller asked for. One with no family may still hold a port number. */
struct path {
	union weft_addr source, dest;
	bool has_dest;
	bool wildcard; /* was asked for as the source */
	int family; /* that the address format allows, or AF_UNSPEC for both */
	union weft_addr routed; /* the source that the kernel would reach `dest` from */
};

struct query {
	const struct weft_port *ports;
	size_t port_count;
	uint32_t version;
	const struct fi_info *hints;
	const struct weft_domain *domain; /* that the hints name, to hear only of it; or NULL */
	unsigned flavors; /* a bit for each that may be listed */
	bool layered;
	struct fi_info *first, **end;
};

static bool means_here(const union weft_addr *addr)
{
	return weft_addr_is_any(addr) || weft_addr_is_loopback(addr);
}

static bool family_allows(int family, const struct weft_port *port)
{
	return family == AF_UNSPEC || family == port->addr.any.sa_family;
}

/* Takes the addresses and their format from an info or from hints. */
static int path_init(struct path *path, const struct fi_info *info)
{
	memset(path, 0, sizeof(*path));
	if (info->addr_format == FI_SOCKADDR_IN) {
		path->family = AF_INET;
	} else if (info->addr_format == FI_SOCKADDR_IN6) {
		path->family = AF_INET6;
	} else if (info->addr_format != FI_FORMAT_UNSPEC && info->addr_format != FI_SOCKADDR &&
		   info->addr_format != WEFT_SOCKADDR_IP) {
		weft_info("addr_format is %u; weft has only IPv4 and IPv6 socket addresses",
			  info->addr_format);
		return -FI_ENODATA;
	}
	path->has_dest = info->dest_addr != NULL;
	if ((info->src_addr && weft_addr_set(&path->source, info->src_addr, info->src_addrlen)) ||
	    (info->dest_addr && weft_addr_set(&path->dest, info->dest_addr, info->dest_addrlen))) {
		weft_info("src_addr or dest_addr is not a whole IPv4 or IPv6 socket address");
		return -FI_ENODATA;
	}
	path->wildcard = info->src_addr && weft_addr_is_any(&path->source);
	return 0;
}

static void path_route(struct path *path)
{
	memset(&path->routed, 0, sizeof(path->routed));
	if (!means_here(&path->dest) && means_here(&path->source))
		weft_port_route(&path->dest, &path->routed);
}

/*
 * Whether the path can start at this port. Failing any better, a `loose` look takes "this machine"
 * in the other family, and a port on the destination's subnet that the kernel wouldn't choose.
 */
static bool path_suits(const struct path *path, const struct weft_port *port, bool loose)
{
	bool source_given = !means_here(&path->source);

	if (!family_allows(path->family, port))
		return false;
	if (source_given ? !weft_addr_same_host(&path->source, &port->addr) :
			   !loose && !family_allows(path->source.any.sa_family, port))
		return false;
	if (means_here(&path->dest))
		return loose || family_allows(path->dest.any.sa_family, port);
	if (source_given)
		return family_allows(path->dest.any.sa_family, port);
	return loose ? weft_addr_shares(&path->dest, &port->addr, port->prefix_len) :
		       weft_addr_same_host(&path->routed, &port->addr);
}

/* rdma_cm can't use loopback addresses, so `here` stands for this machine. */
static int give_address(void **to, size_t *len, const union weft_addr *asked,
			const union weft_addr *here)
{
	union weft_addr addr = means_here(asked) ? *here : *asked;

	weft_addr_set_port(&addr, weft_addr_port(asked));
	*len = weft_addr_len(&addr);
	*to = malloc(*len);
	return *to ? weft_addr_get(&addr, *to, len) : -FI_ENOMEM;
}

/* Only a passive endpoint can serve several ports, and a layer accepts on one domain only. */
static union weft_addr source_host(const struct query *query, const struct path *path,
				   const struct weft_attrs *attrs)
{
	union weft_addr host = attrs->port->addr;

	if (path->wildcard && !path->has_dest && !query->layered && attrs->ep.type == FI_EP_MSG) {
		memset(&host, 0, sizeof(host));
		host.any.sa_family = attrs->port->addr.any.sa_family;
	}
	return host;
}

static int list_attrs(struct query *query, const struct path *path, const struct weft_attrs *attrs)
{
	const struct weft_port *port = attrs->port;
	union weft_addr host = source_host(query, path, attrs);
	struct weft_reason reason;
	struct fi_info *info;
	int err = weft_hints_answer(query->hints, query->version, attrs, &info, &reason);

	if (err == -FI_ENODATA) {
		weft_info("no %s endpoint on %s (%s): %s", attrs->name, port->device, port->fabric,
			  reason.text);
		return 0;
	}
	if (err)
		return err;
	if (query->domain && !weft_domain_keeps_order(query->domain, info)) {
		weft_info("no %s endpoint: domain_attr->domain was opened with no atomic order",
			  attrs->name);
		fi_freeinfo(info);
		return 0;
	}
	*query->end = info;
	query->end = &info->next;
	info->addr_format = port->addr.any.sa_family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
	info->nic = weft_adapter_describe(port);
	if (!info->nic)
		return -FI_ENOMEM;
	err = give_address(&info->src_addr, &info->src_addrlen, &path->source, &host);
	if (err || !path->has_dest)
		return err;
	if (means_here(&path->dest))
		host = weft_siblings_resolve(&port->addr, weft_addr_port(&path->dest));
	return give_address(&info->dest_addr, &info->dest_addrlen, &path->dest, &host);
}

static int list_port(struct query *query, const struct path *path, const struct weft_port *port)
{
	int err = 0;

	if (query->domain && strcmp(query->domain->port.device, port->device) != 0)
		return 0;
	for (enum weft_flavor flavor = WEFT_RDM; !err && flavor <= WEFT_DGRAM; flavor++) {
		struct weft_attrs attrs;

		if (query->flavors & 1U << flavor) {
			weft_attrs_make(&attrs, weft_flavor_on(flavor, port), port);
			err = list_attrs(query, path, &attrs);
		}
	}
	return err;
}

static int list_path(struct query *query, struct path *path)
{
	bool suited = false;

	path_route(path);
	for (int loose = 0; loose <= 1 && !query->first; loose++) {
		for (size_t i = 0; i < query->port_count; i++) {
			const struct weft_port *port = &query->ports[i];
			int err;

			if (!path_suits(path, port, loose) ||
			    (loose && path_suits(path, port, false)))
				continue;
			suited = true;
			err = list_port(query, path, port);
			if (err)
				return err;
		}
	}
	if (!suited)
		weft_info("no active RDMA port suits addr_format, source %s and destination %s",
			  weft_addr_str(&path->source), weft_addr_str(&path->dest));
	return 0;
}

static bool names_a_place(const struct fi_info *hints)
{
	return hints &&
	       ((hints->domain_attr && (hints->domain_attr->name || hints->domain_attr->domain)) ||
		(hints->fabric_attr && hints->fabric_attr->name));
}

/* A name may have addresses of both families, and only one of them on an RDMA port. */
static int list_named(struct query *query, struct path *path, const char *node, const char *service,
		      uint64_t flags)
{
	union weft_addr *addr = flags & FI_SOURCE ? &path->source : &path->dest;
	bool numeric = flags & FI_NUMERICHOST;
	int err = weft_addr_resolve(addr, node, service, path->family, numeric);

	if (err) {
		weft_info("cannot resolve node \"%s\" and service \"%s\"", node ? node : "",
			  service ? service : "");
		return err;
	}
	path->has_dest |= addr == &path->dest;
	if (flags & FI_SOURCE)
		path->wildcard = node ? weft_addr_is_any(addr) : !names_a_place(query->hints);
	if (!node)
		addr->any.sa_family = AF_UNSPEC;
	err = list_path(query, path);
	if (!err && !query->first && !path->family && addr->any.sa_family == AF_INET &&
	    !means_here(addr) && !weft_addr_resolve(addr, node, service, AF_INET6, numeric))
		err = list_path(query, path);
	return err;
}

static bool layer_wanted(const char *layer)
{
	const char *named = getenv("FI_PROVIDER");

	return weft_settings.layering || (named && named[0] != '^' && strcasestr(named, layer));
}

/* libfabric lists layers before what they run on, so MPI would choose them without a word. */
static unsigned flavors_for(uint64_t flags)
{
	if (!(flags & WEFT_LAYER_QUERY))
		return ~0U;
	return (layer_wanted("ofi_rxm") ? 1U << WEFT_MSG_PLAIN : 0) |
	       (layer_wanted("ofi_rxd") ? 1U << WEFT_DGRAM : 0);
}

static const struct weft_domain *named_domain(const struct fi_info *hints)
{
	struct fid_domain *fid = hints && hints->domain_attr ? hints->domain_attr->domain : NULL;

	return fid && fid->mr == &weft_mr_ops ? weft_container(fid, struct weft_domain, fid) : NULL;
}

static const char *named_device(const struct fi_info *hints)
{
	if (named_domain(hints))
		return named_domain(hints)->port.device;
	return hints && hints->domain_attr ? hints->domain_attr->name : NULL;
}

/* A node or a service takes the place of one of the hints' addresses, whatever that holds. */
static struct fi_info heeded_addresses(const struct fi_info *hints, bool named, uint64_t flags)
{
	struct fi_info heeded = hints ? *hints : (struct fi_info){ 0 };

	if (named)
		*(flags & FI_SOURCE ? &heeded.src_addr : &heeded.dest_addr) = NULL;
	return heeded;
}

int weft_info_list(const struct weft_port *ports, size_t count, uint32_t version, const char *node,
		   const char *service, uint64_t flags, const struct fi_info *hints,
		   struct fi_info **info)
{
	struct query query = { .ports = ports,
			       .port_count = count,
			       .version = version,
			       .hints = hints,
			       .domain = named_domain(hints),
			       .flavors = flavors_for(flags),
			       .layered = flags & WEFT_LAYER_QUERY,
			       .end = &query.first };
	struct fi_info addresses = heeded_addresses(hints, node || service, flags);
	struct path path;
	int err = path_init(&path, &addresses);

	if (!err)
		err = node || service ? list_named(&query, &path, node, service, flags) :
					list_path(&query, &path);
	if (err) {
		fi_freeinfo(query.first);
		return err;
	}
	*info = query.first;
	return query.first ? 0 : -FI_ENODATA;
}

/* Whoever gives an address or a service may be counting on a peer to find the same port. */
static bool leaves_port_open(const char *node, const char *service, const struct fi_info *hints)
{
	return !node && !service && !named_device(hints) &&
	       !(hints && (hints->src_addr || hints->dest_addr));
}

int weft_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		 const struct fi_info *hints, struct fi_info **info)
{
	struct weft_port *ports;
	int count, err;

	if (!flavors_for(flags)) {
		weft_info("declining to run under a layer; name it in FI_PROVIDER, or set "
			  "FI_WEFT_LAYERING=yes");
		return -FI_ENODATA;
	}
	count = weft_port_list(&ports, named_device(hints));
	if (count <= 0)
		return count ? count : -FI_ENODATA;
	weft_nearest_arrange(ports, (size_t)count, leaves_port_open(node, service, hints));
	err = weft_info_list(ports, (size_t)count, version, node, service, flags, hints, info);
	free(ports);
	return err;
}

enum weft_flavor weft_info_flavor(const struct fi_info *info)
{
	if (info->ep_attr->type == FI_EP_MSG && info->ep_attr->protocol == FI_PROTO_IWARP)
		return WEFT_MSG_EMULATED;
	if (info->ep_attr->type == FI_EP_MSG)
		return info->ep_attr->protocol == FI_PROTO_WEFT ? WEFT_MSG_FRAMED : WEFT_MSG_PLAIN;
	return info->ep_attr->type == FI_EP_DGRAM ? WEFT_DGRAM : WEFT_RDM;
}

static bool info_whole(const struct fi_info *info)
{
	if (info && info->tx_attr && info->rx_attr && info->ep_attr && info->domain_attr)
		return true;
	weft_warn("the fi_info is missing or incomplete; pass one that fi_getinfo returned");
	return false;
}

int weft_info_check(const struct fi_info *info, const struct weft_port *port)
{
	struct weft_reason reason;
	struct weft_attrs attrs;

	if (!info_whole(info))
		return -FI_EINVAL;
	weft_attrs_make(&attrs, weft_info_flavor(info), port);
	/* The alias plug-in lists our RDM under this protocol. */
	if (attrs.ep.type == FI_EP_RDM && info->ep_attr->protocol == FI_PROTO_RXM)
		attrs.ep.protocol = FI_PROTO_RXM;
	if (weft_hints_within(info, &attrs, &reason))
		return 0;
	weft_warn("a %s endpoint on %s can't meet this fi_info: %s", attrs.name, port->device,
		  reason.text);
	return -FI_EINVAL;
}

static const struct weft_port *find_port(const struct weft_port *ports, size_t count,
					 const struct path *path, const struct fi_info *info)
{
	const char *device = info->domain_attr->name;
	/* The wildcard doesn't say which of a device's ports is meant, but the subnet does. */
	const char *fabric = path->wildcard && info->fabric_attr ? info->fabric_attr->name : NULL;

	for (int loose = 0; loose <= 1; loose++)
		for (size_t i = 0; i < count; i++)
			if ((!device || !strcmp(device, ports[i].device)) &&
			    (loose || !fabric || !strcmp(fabric, ports[i].fabric)) &&
			    path_suits(path, &ports[i], loose))
				return &ports[i];
	return NULL;
}

int weft_info_ports(const struct fi_info *info, struct weft_port *port, size_t most)
{
	size_t further = 0;
	const struct weft_port *found;
	struct weft_port *ports;
	struct path path;
	const char *device;
	int count;

	if (!info_whole(info) || path_init(&path, info))
		return -FI_EINVAL;
	device = info->domain_attr->name;
	count = weft_port_list(&ports, device);
	if (count < 0)
		return count;
	path_route(&path);
	found = find_port(ports, (size_t)count, &path, info);
	if (found)
		*port = *found;
	else
		weft_warn("%s has no active port for source %s and destination %s",
			  device ? device : "this machine", weft_addr_str(&path.source),
			  weft_addr_str(&path.dest));
	if (found && most > 1 && info->ep_attr->type == FI_EP_RDM)
		further = weft_further_choose(ports, (size_t)count, found, port + 1, most - 1);
	free(ports);
	return found ? 1 + (int)further : -FI_ENODEV;
}

int weft_info_port(const struct fi_info *info, struct weft_port *port)
{
	int count = weft_info_ports(info, port, 1);

	return count < 0 ? count : 0;
}

/* The code points that RFC 4594 gives to the nearest of its service classes. */
static int dscp_of_label(uint32_t label)
{
	switch (label) {
	case FI_TC_BEST_EFFORT:
		return 0;
	case FI_TC_LOW_LATENCY:
		return 18; /* AF21 */
	case FI_TC_DEDICATED_ACCESS:
		return 46; /* EF */
	case FI_TC_BULK_DATA:
		return 10; /* AF11 */
	case FI_TC_SCAVENGER:
		return 8; /* CS1 */
	case FI_TC_NETWORK_CTRL:
		return 48; /* CS6 */
	default:
		return -1;
	}
}

int weft_info_dscp(uint32_t tclass)
{
	return tclass & FI_TC_DSCP ? fi_tc_dscp_get(tclass) & 0x3f : dscp_of_label(tclass);
}

int weft_info_tclass(const struct fi_info *info)
{
	uint32_t tclass = info->tx_attr->tclass ? info->tx_attr->tclass : info->domain_attr->tclass;
	int dscp = weft_info_dscp(tclass);

	if (weft_settings.tclass >= 0)
		return (int)weft_settings.tclass;
	return dscp < 0 ? -1 : dscp << 2;
}
