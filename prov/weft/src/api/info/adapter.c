/*
 * Makes, copies and prints a struct fid_nic. libfabric's layers make their own copies, which keep
 * our functions. So ours are laid out as theirs are, with each part and string allocated apart.
 */
#include "api/info/adapter.h"
#include "api/domain/unsupported.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STRINGS = 8 };

static void list_strings(struct fi_device_attr *device, struct fi_link_attr *link,
			 char **strings[STRINGS])
{
	char **all[STRINGS] = { &device->name,	    &device->device_id, &device->device_version,
				&device->vendor_id, &device->driver,	&device->firmware,
				&link->address,	    &link->network_type };

	memcpy(strings, all, sizeof(all));
}

static struct fid_nic *nic_of(const struct fid *fid)
{
	return weft_container(fid, struct fid_nic, fid);
}

static void free_parts(struct fid_nic *nic)
{
	free(nic->device_attr);
	free(nic->bus_attr);
	free(nic->link_attr);
	free(nic);
}

static int adapter_close(struct fid *fid)
{
	struct fid_nic *nic = nic_of(fid);
	char **strings[STRINGS];

	list_strings(nic->device_attr, nic->link_attr, strings);
	for (size_t i = 0; i < STRINGS; i++)
		free(*strings[i]);
	free_parts(nic);
	return 0;
}

static void *copy_of(const void *from, size_t size)
{
	void *copy = malloc(size);

	return copy ? memcpy(copy, from, size) : NULL;
}

static struct fid_nic *duplicate(const struct fid_nic *from)
{
	struct fid_nic *nic = copy_of(from, sizeof(*from));
	char **strings[STRINGS];
	bool whole = true;

	if (!nic)
		return NULL;
	nic->device_attr = copy_of(from->device_attr, sizeof(*from->device_attr));
	nic->bus_attr = copy_of(from->bus_attr, sizeof(*from->bus_attr));
	nic->link_attr = copy_of(from->link_attr, sizeof(*from->link_attr));
	if (!nic->device_attr || !nic->bus_attr || !nic->link_attr) {
		free_parts(nic);
		return NULL;
	}
	list_strings(nic->device_attr, nic->link_attr, strings);
	for (size_t i = 0; i < STRINGS; i++) {
		if (*strings[i]) {
			*strings[i] = strdup(*strings[i]);
			whole = whole && *strings[i];
		}
	}
	if (whole)
		return nic;
	adapter_close(&nic->fid);
	return NULL;
}

static int adapter_control(struct fid *fid, int command, void *arg)
{
	struct fid_nic **copy = arg;

	if (command != FI_DUP)
		return -FI_ENOSYS;
	*copy = duplicate(nic_of(fid));
	return *copy ? 0 : -FI_ENOMEM;
}

/* Appends, as fi_tostr expects. */
static int adapter_tostr(const struct fid *fid, char *buf, size_t len)
{
	const struct fid_nic *nic = nic_of(fid);
	const struct fi_device_attr *device = nic->device_attr;
	const struct fi_pci_attr *pci = &nic->bus_attr->attr.pci;
	const struct fi_link_attr *link = nic->link_attr;
	size_t used = strnlen(buf, len);
	char bus[32] = "unknown";

	if (nic->bus_attr->bus_type == FI_BUS_PCI)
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
		 device->name, device->vendor_id, device->device_id, device->firmware, bus,
		 link->network_type, link->address, link->mtu, link->speed);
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
	struct weft_port own = *port; /* a fid_nic's strings are not const */
	struct fi_device_attr device = { .name = own.device,
					 .device_id = own.hardware.part,
					 .device_version = own.hardware.revision,
					 .vendor_id = own.hardware.vendor,
					 .driver = port->limits.direct_queues ? mlx5dv : NULL,
					 .firmware = own.hardware.firmware };
	struct fi_bus_attr bus = { .bus_type = port->hardware.on_pci ? FI_BUS_PCI : FI_BUS_UNKNOWN,
				   .attr.pci = port->hardware.pci };
	struct fi_link_attr link = { .address = own.gid,
				     .mtu = port->mtu,
				     .speed = port->speed,
				     .state = FI_LINK_UP,
				     .network_type = port->ethernet ? ethernet : infiniband };

	return duplicate(&(struct fid_nic){ .fid = { FI_CLASS_NIC, NULL, &adapter_ops },
					    .device_attr = &device,
					    .bus_attr = &bus,
					    .link_attr = &link });
}
