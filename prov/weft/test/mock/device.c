/* The nodes' ports and devices, and the memory that their keys name. */
#include "../ports.h"
#include "base/settings.h"
#include "parts.h"

enum { HOSTS_APART = 16 };

static struct weft_port port_of(int node, int rail)
{
	const struct weft_channel_caps *caps = &mock.traits[MOCK_DEVICE].caps;
	char device[32], host[32];
	struct weft_port port;

	snprintf(device, sizeof(device), rail ? MOCK_DOMAIN ".%d" : MOCK_DOMAIN, node, rail);
	snprintf(host, sizeof(host), "192.0.2.%d", 1 + mock.hosts[node] + HOSTS_APART * rail);
	port = made_up_port(device, host);
	port.transport = &mock_transports[MOCK_DEVICE];
	port.number = (uint8_t)(1 + node);
	port.limits.queue_pairs = port.limits.datagrams = false;
	port.limits.atomics = caps->atomics;
	port.limits.windows = caps->windows;
	return port;
}

int mock_list_ports(struct weft_port **ports)
{
	bool one_node = weft_settings.rails > 1;
	int count = one_node ? 1 + (int)mock.further_ports[mock.viewer] : MOCK_NODES;

	*ports = calloc((size_t)count, sizeof(**ports));
	mock_require(*ports, "out of memory");
	for (int i = 0; i < count; i++)
		(*ports)[i] = one_node ? port_of(mock.viewer, i) : port_of(i, 0);
	return count;
}

void mock_grant_add(struct mock_grant *grant)
{
	grant->key = mock_network.next_key++;
	weft_list_append(&mock_network.grants, &grant->link);
}

struct mock_grant *mock_grant_find(uint64_t key)
{
	weft_list_each (&mock_network.grants, struct mock_grant, link, grant)
		if (grant->key == key)
			return grant;
	return NULL;
}

static bool any_buffer(bool (*suits)(const struct weft_sge *sge, const struct weft_sge *wanted),
		       struct weft_sge wanted)
{
	weft_list_each (&mock_network.channels, struct mock_channel, link, channel)
		weft_list_each (&channel->requests, struct mock_request, link, request)
			for (size_t i = 0; i < request->access.count; i++)
				if (suits(&request->sges[i], &wanted))
					return true;
	return false;
}

static bool same_region(const struct weft_sge *sge, const struct weft_sge *wanted)
{
	return sge->region == wanted->region;
}

static bool same_bytes(const struct weft_sge *sge, const struct weft_sge *wanted)
{
	return mock_overlap((uintptr_t)sge->addr, sge->len, (uintptr_t)wanted->addr, wanted->len);
}

void mock_require_unused(const void *buf, size_t len)
{
	mock_require(!any_buffer(same_bytes, (struct weft_sge){ (void *)buf, len, NULL }),
		     "a buffer was handed back while a request in flight uses it");
	weft_list_each (&mock_network.grants, struct mock_grant, link, grant)
		mock_require(!mock_overlap(grant->start, grant->len, (uintptr_t)buf, len),
			     "a buffer was handed back while it is %s",
			     grant->channel ? "lent" : "pinned");
}

static int pin(struct weft_pd *pd, struct weft_region *region)
{
	struct mock_grant *grant;

	if (!mock.opening && mock_chance(mock.odds.no_pin))
		return -FI_ENOMEM;
	grant = mock_alloc(sizeof(*grant));
	*grant = (struct mock_grant){ .device = weft_container(pd, struct weft_device, pd),
				      .start = region->start,
				      .len = region->len,
				      .access = region->access,
				      .active = true };
	mock_grant_add(grant);
	region->handle = grant;
	region->lkey = region->rkey = grant->key;
	region->bindable =
		mock.traits[MOCK_DEVICE].caps.windows && !mock_chance(mock.odds.no_window);
	atomic_fetch_add(&pd->pinned, region->len);
	return 0;
}

static int unpin(struct weft_pd *pd, struct weft_region *region)
{
	struct mock_grant *grant = region->handle;

	mock_require(!any_buffer(same_region, (struct weft_sge){ .region = region }),
		     "a region was closed while a request in flight uses it");
	weft_list_each (&mock_network.grants, struct mock_grant, link, window)
		mock_require(window->region != grant, "a region was closed under a window");
	weft_list_unlink(&grant->link);
	mock_free(grant);
	atomic_fetch_sub(&pd->pinned, region->len);
	return 0;
}

int mock_open_device(struct weft_device **opened, const struct weft_port *port,
		     void (*notify)(void *arg, int err, int event), void *arg)
{
	struct mock_device *own = mock_alloc(sizeof(*own));
	struct weft_device *device = &own->device;

	own->node = port->number - 1;
	own->further = strchr(port->device, '.');
	device->transport = port->transport;
	device->port = *port;
	device->notify = notify;
	device->notify_arg = arg;
	weft_pd_init(&device->pd, device->port.device);
	device->pd.pin = pin;
	device->pd.unpin = unpin;
	*opened = device;
	return 0;
}

void mock_close_device(struct weft_device *device)
{
	mock_require(!device->pd.pinned, "a device was closed with memory pinned");
	weft_pd_destroy(&device->pd);
	mock_free(weft_container(device, struct mock_device, device));
}

int mock_local_atomic(struct weft_device *device, const struct weft_request *request, uint64_t *old)
{
	uint64_t *target = (uint64_t *)(uintptr_t)request->remote;

	*old = *target;
	if (request->opcode == WEFT_FETCH_ADD)
		*target += request->operand;
	else if (request->opcode == WEFT_COMPARE_SWAP && *old == request->compare)
		*target = request->operand;
	return 0;
}
