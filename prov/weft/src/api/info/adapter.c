/* Makes, copies and prints a struct fid_nic, which is one allocation with all that it points to. */
#include "api/info/adapter.h"
#include "api/domain/unsupported.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct adapter {
	struct fid_nic fid;
	struct fi_device_attr device;
	struct fi_bus_attr bus;
	struct fi_link_attr link;
	struct weft_port port;
};

static int adapter_close(struct fid *fid)
{
	free(weft_container(fid, struct adapter, fid.fid));
	return 0;
}

static int adapter_control(struct fid *fid, int command, void *arg)
{
	struct fid_nic **copy = arg;

	if (command != FI_DUP)
		return -FI_ENOSYS;
	*copy = weft_adapter_describe(&weft_container(fid, struct adapter, fid.fid)->port);
	return *copy ? 0 : -FI_ENOMEM;
}

/* Appends, as fi_tostr expects. */
static int adapter_tostr(const struct fid *fid, char *buf, size_t len)
{
	const struct adapter *adapter = weft_container(fid, struct adapter, fid.fid);
	const struct weft_hardware *hardware = &adapter->port.hardware;
	const struct fi_pci_attr *pci = &hardware->pci;
	size_t used = strnlen(buf, len);
	char bus[32] = "unknown";

	if (hardware->on_pci)
		snprintf(bus, sizeof(bus), "PCI %04x:%02x:%02x.%x", pci->domain_id, pci->bus_id,
			 pci->device_id, pci->function_id);
	snprintf(buf + used, len - used,
		 "    nic:\n"
		 "        name: %s\n"
		 "        vendor_id: %s\n"
		 "        device_id: %s\n"
		 "        firmware: %s\n"
		 "        bus: %s\n"
		 "        network_type: %s\n"
		 "        address: %s\n"
		 "        mtu: %zu\n"
		 "        speed: %zu\n",
		 adapter->device.name, hardware->vendor, hardware->part, hardware->firmware, bus,
		 adapter->link.network_type, adapter->link.address, adapter->link.mtu,
		 adapter->link.speed);
	return 0;
}

static struct fi_ops adapter_ops = {
	.size = sizeof(struct fi_ops),
	.close = adapter_close,
	.bind = weft_no_bind,
	.control = adapter_control,
	.ops_open = weft_no_ops_open,
	.tostr = adapter_tostr,
	.ops_set = weft_no_ops_set,
};

struct fid_nic *weft_adapter_describe(const struct weft_port *port)
{
	static char ethernet[] = "Ethernet", infiniband[] = "InfiniBand", mlx5dv[] = "mlx5dv";
	struct adapter *adapter = malloc(sizeof(*adapter));
	struct weft_hardware *hardware;

	if (!adapter)
		return NULL;
	hardware = &adapter->port.hardware;
	*adapter = (struct adapter){
		.fid = { .fid = { FI_CLASS_NIC, NULL, &adapter_ops },
			 .device_attr = &adapter->device,
			 .bus_attr = &adapter->bus,
			 .link_attr = &adapter->link },
		.device = { .name = adapter->port.device,
			    .device_id = hardware->part,
			    .device_version = hardware->revision,
			    .vendor_id = hardware->vendor,
			    .driver = port->limits.direct_queues ? mlx5dv : NULL,
			    .firmware = hardware->firmware },
		.bus = { .bus_type = port->hardware.on_pci ? FI_BUS_PCI : FI_BUS_UNKNOWN,
			 .attr.pci = port->hardware.pci },
		.link = { .address = adapter->port.gid,
			  .mtu = port->mtu,
			  .speed = port->speed,
			  .state = FI_LINK_UP,
			  .network_type = port->ethernet ? ethernet : infiniband },
		.port = *port,
	};
	return &adapter->fid;
}
