/* Remembers each device's limits, and what and where it is. */
#include "transport/verbs/caps_cache.h"
#include "base/fork.h"
#include "base/log.h"
#include "transport/verbs/caps.h"
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct known {
	struct known *next;
	struct weft_port port; /* the one that was tried */
};

static pthread_mutex_t known_lock = PTHREAD_MUTEX_INITIALIZER;
static struct known *known_devices;

/* In sysfs, a device links to its bus address, as in ../../../0000:3b:00.1. */
static bool find_on_pci(const struct ibv_device *device, struct fi_pci_attr *pci)
{
	static const char after[] = { ':', ':', '.', '\0' };
	char path[sizeof(device->ibdev_path) + sizeof("/device")], target[PATH_MAX] = "", *at;
	unsigned long parts[sizeof(after)];

	snprintf(path, sizeof(path), "%s/device", device->ibdev_path);
	at = readlink(path, target, sizeof(target) - 1) > 0 ? strrchr(target, '/') : NULL;
	if (!at)
		return false;
	for (size_t i = 0; i < sizeof(after); i++) {
		parts[i] = strtoul(at + 1, &at, 16);
		if (*at != after[i] || parts[i] > UINT16_MAX)
			return false;
	}
	*pci = (struct fi_pci_attr){ parts[0], parts[1], parts[2], parts[3] };
	return true;
}

static void identify(struct weft_hardware *hardware, const struct ibv_device *device,
		     const struct ibv_device_attr *attr)
{
	snprintf(hardware->vendor, sizeof(hardware->vendor), "0x%04x", attr->vendor_id);
	snprintf(hardware->part, sizeof(hardware->part), "0x%04x", attr->vendor_part_id);
	snprintf(hardware->revision, sizeof(hardware->revision), "%u", attr->hw_ver);
	snprintf(hardware->firmware, sizeof(hardware->firmware), "%.63s", attr->fw_ver);
	hardware->on_pci = find_on_pci(device, &hardware->pci);
}

static int learn(struct weft_port *port, struct ibv_device *device)
{
	struct ibv_device_attr attr;
	struct known *known;
	int err = weft_caps_find(port, device, &attr);

	if (err)
		return err;
	known = malloc(sizeof(*known));
	if (!known)
		return -FI_ENOMEM;
	identify(&port->hardware, device, &attr);
	known->port = *port;
	known->next = known_devices;
	known_devices = known;
	return 0;
}

static void lock_known(void)
{
	pthread_mutex_lock(&known_lock);
}

static void unlock_known(void)
{
	pthread_mutex_unlock(&known_lock);
}

WEFT_AT_FORK(WEFT_FORK_PROBE, lock_known, unlock_known, unlock_known)

int weft_caps_describe(struct weft_port *port, struct ibv_device *device)
{
	const struct known *known;
	int err = 0;

	lock_known();
	for (known = known_devices; known && strcmp(known->port.device, port->device) != 0;)
		known = known->next;
	if (known) {
		port->limits = known->port.limits;
		port->hardware = known->port.hardware;
	} else {
		err = learn(port, device);
	}
	unlock_known();
	if (err)
		weft_warn("cannot use %s: a trial queue pair failed: %s%s", port->device,
			  fi_strerror(-err),
			  err == -FI_ENOMEM || err == -FI_EACCES || err == -EPERM ?
				  "; check the locked-memory limit (ulimit -l)" :
				  "");
	return err;
}
