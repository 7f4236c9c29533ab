/* The shm domain's ports, its keys, and its atomics. */
#include "transport/shm/device.h"
#include "mem/maps.h"
#include "transport/shm/window.h"
#include <stdio.h>
#include <stdlib.h>

enum { MANY = 1 << 20 };

int weft_shm_list_ports(struct weft_port **ports)
{
	static const struct {
		const char *host, *fabric;
		uint8_t prefix_len;
	} loopbacks[] = { { "127.0.0.1", "127.0.0.0/8", 8 }, { "::1", "::1/128", 128 } };
	int count = 0;

	*ports = calloc(weft_count(loopbacks), sizeof(**ports));
	if (!*ports)
		return -FI_ENOMEM;
	for (size_t i = 0; i < weft_count(loopbacks); i++) {
		struct weft_port *port = &(*ports)[count];

		*port = (struct weft_port){
			.device = "shm",
			.iface = "lo",
			.prefix_len = loopbacks[i].prefix_len,
			.number = 1,
			.mtu = WEFT_RING_PIECE,
			.limits = { .max_qp = MANY,
				    .max_cq = MANY,
				    .max_mr = WEFT_SHM_WINDOW_BIT - 1,
				    .max_cqe = MANY,
				    .max_send_wr = WEFT_RING_REQUESTS,
				    .max_recv_wr = MANY,
				    .max_srq_wr = MANY,
				    .max_sge = WEFT_SEND_SGES,
				    .max_sge_rd = WEFT_SEND_SGES,
				    .max_message = WEFT_WINDOW_MAX,
				    .atomics = true,
				    .windows = true },
		};
		snprintf(port->fabric, sizeof(port->fabric), "%s", loopbacks[i].fabric);
		count += !weft_addr_resolve(&port->addr, loopbacks[i].host, NULL, AF_UNSPEC, true);
	}
	return count;
}

/* We will copy to and from it for peers, and must not fault. Without /proc we take it on trust. */
static bool is_mapped(const struct weft_region *region)
{
	bool writes = region->access & (FI_RECV | FI_READ | FI_REMOTE_WRITE);
	uintptr_t at = region->start, end = at + region->len;
	struct weft_mapping mapping;
	struct weft_maps maps;

	if (end < at)
		return false;
	if (!weft_maps_open(&maps))
		return true;
	while (at < end && weft_maps_next(&maps, at, &mapping) && mapping.span.start <= at &&
	       !mapping.reserved && (mapping.writable || !writes))
		at = mapping.span.end;
	weft_maps_close(&maps);
	return at >= end;
}

static int pin(struct weft_pd *pd, struct weft_region *region)
{
	static atomic_uint last_key;
	uint32_t key;

	if (!is_mapped(region))
		return -EFAULT;
	weft_pd_lock(pd);
	do
		key = (atomic_fetch_add(&last_key, 1) + 1) & ~WEFT_SHM_WINDOW_BIT;
	while (!key || weft_pd_find(pd, key));
	weft_pd_unlock(pd);
	region->lkey = region->rkey = key;
	region->bindable = true;
	return 0;
}

static int unpin(struct weft_pd *pd, struct weft_region *region)
{
	return 0;
}

int weft_shm_device_open(struct weft_device **opened, const struct weft_port *port,
			 void (*notify)(void *arg, int err, int event), void *arg)
{
	struct weft_device *device = malloc(sizeof(*device));

	if (!device)
		return -FI_ENOMEM;
	*device = (struct weft_device){ .transport = port->transport,
					.pd = { .pin = pin, .unpin = unpin },
					.port = *port };
	weft_pd_init(&device->pd, device->port.device);
	*opened = device;
	return 0;
}

void weft_shm_device_close(struct weft_device *device)
{
	weft_pd_destroy(&device->pd);
	free(device);
}

int weft_shm_atomic(struct weft_device *device, const struct weft_request *request, uint64_t *old)
{
	_Atomic uint64_t *integer = (_Atomic uint64_t *)(uintptr_t)request->remote;

	if (request->opcode == WEFT_COMPARE_SWAP) {
		*old = request->compare;
		atomic_compare_exchange_strong(integer, old, request->operand);
	} else if (request->opcode == WEFT_FETCH_ADD) {
		*old = atomic_fetch_add(integer, request->operand);
	} else {
		*old = atomic_load(integer);
	}
	return 0;
}
