/* Checks that RDMA devices exist and that this user may open them. */
#include "checks.h"
#include "report.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool check_file(const char *name, const char *module)
{
	char path[IBV_SYSFS_PATH_MAX];

	snprintf(path, sizeof(path), "/dev/infiniband/%s", name);
	if (!access(path, R_OK | W_OK)) {
		report(STATUS_OK, "permissions", "%s can be read and written", path);
		return true;
	}
	if (errno == ENOENT) {
		report(STATUS_PROBLEM, "permissions", "%s does not exist", path);
		report_cure("run 'modprobe %s' as root; give a container /dev/infiniband", module);
	} else {
		report(STATUS_PROBLEM, "permissions", "user %u cannot open %s: %s", getuid(), path,
		       strerror(errno));
		report_cure("run 'chmod 666 %s' as root; the udev rules of the rdma-core package "
			    "do so at each boot",
			    path);
	}
	return false;
}

/* libibverbs leaves out a device whose file or driver is missing, so ask the kernel too. */
static void explain_empty_list(void)
{
	glob_t found;
	bool files = true;

	if (!glob("/sys/class/infiniband_verbs/uverbs*", 0, NULL, &found)) {
		for (size_t i = 0; i < found.gl_pathc; i++)
			files &= check_file(basename(found.gl_pathv[i]), "ib_uverbs");
		if (files) {
			report(STATUS_PROBLEM, "device",
			       "the kernel has an RDMA device, "
			       "but libibverbs has no driver for it");
			report_cure("install the ibverbs-providers package, or the card maker's");
		}
	} else if (!glob("/sys/class/infiniband/*", 0, NULL, &found)) {
		report(STATUS_PROBLEM, "device", "%s is not offered to programs",
		       basename(found.gl_pathv[0]));
		report_cure("run 'modprobe ib_uverbs' as root");
	} else {
		report(STATUS_PROBLEM, "device", "this host has no RDMA device");
		report_cure(
			"load the card's kernel driver. With no card, add Soft-RoCE as root "
			"('rdma link add rxe0 type rxe netdev INTERFACE'), or start programs "
			"with weft-run, which boots a guest that has it. A job on this host alone "
			"needs no device: use 'weft-run --local'");
	}
	globfree(&found);
}

static bool check_ports(struct ibv_context *context, const char *name)
{
	struct ibv_device_attr attr;
	bool usable = false;
	int ret = ibv_query_device(context, &attr);

	if (ret) {
		report(STATUS_PROBLEM, "device", "%s does not answer: %s", name, strerror(ret));
		report_cure("look for the driver's complaint in dmesg");
		return false;
	}
	report(STATUS_OK, "device", "%s: %d port%s, %s shared receive queues, %s atomics", name,
	       attr.phys_port_cnt, attr.phys_port_cnt == 1 ? "" : "s", attr.max_srq ? "has" : "no",
	       attr.atomic_cap != IBV_ATOMIC_NONE ? "has" : "no");
	for (unsigned int port = 1; port <= attr.phys_port_cnt; port++)
		usable |= check_port(context, port);
	return usable;
}

static bool check_device(struct ibv_device *device)
{
	const char *name = ibv_get_device_name(device);
	struct ibv_context *context;
	bool usable;

	if (device->transport_type != IBV_TRANSPORT_IB &&
	    device->transport_type != IBV_TRANSPORT_IWARP) {
		report(STATUS_PROBLEM, "device", "%s is neither InfiniBand, RoCE nor iWARP", name);
		report_cure("use another provider for it");
		return false;
	}
	if (!check_file(device->dev_name, "ib_uverbs"))
		return false;
	context = ibv_open_device(device);
	if (!context) {
		report(STATUS_PROBLEM, "device", "%s does not open: %s", name, strerror(errno));
		report_cure(
			"look for the driver's complaint in dmesg; allow a container the device");
		return false;
	}
	usable = check_ports(context, name);
	ibv_close_device(context);
	return usable;
}

bool check_devices(void)
{
	int count = 0;
	struct ibv_device **devices = ibv_get_device_list(&count);
	size_t mark = report_mark();
	bool usable = false;

	if (!count)
		explain_empty_list();
	else if (check_file("rdma_cm", "rdma_ucm"))
		for (int i = 0; i < count; i++)
			usable |= check_device(devices[i]);
	if (usable)
		report_soften(mark);
	if (devices)
		ibv_free_device_list(devices);
	return usable;
}
