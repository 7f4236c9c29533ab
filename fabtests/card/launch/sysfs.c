/*
 * Covers /sys/class with a folder in memory. It has the real classes, less those of networks, and a
 * tree for each modelled host. The first host's devices are also where programs expect them.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "launch/launch.h"
#include "nic/port.h"

#define CLASSES "/sys/class"
#define HOST_TREE CLASSES "/card_model/%u"
#define CONNECTX_6_ALIAS "pci:v000015B3d0000101Bsv000015B3sd00000007bc02sc07i00"

/* Returns the text in a buffer that the call after the next reuses. */
__attribute__((format(printf, 1, 2))) static const char *format(const char *pattern, ...)
{
	static char buffers[2][PATH_MAX];
	static unsigned int turn;
	char *text = buffers[turn++ % 2];
	va_list rest;

	va_start(rest, pattern);
	vsnprintf(text, PATH_MAX, pattern, rest);
	va_end(rest);
	return text;
}

static void make_parents(char *path)
{
	for (char *slash = path + strlen(CLASSES); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (mkdir(path, 0755) && errno != EEXIST)
			err(STATUS_BROKEN, "cannot make %s", path);
		*slash = '/';
	}
}

static void put(const char *folder, const char *name, const char *text)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	make_parents(path);
	file = fopen(path, "we");
	if (!file || fprintf(file, "%s\n", text) < 0 || fclose(file))
		err(STATUS_BROKEN, "cannot write %s", path);
}

static void add_device(const char *classes, const struct port *port)
{
	char device[128], verbs[128], guid[20];
	const uint8_t *bytes = port->gid.raw + 8;

	snprintf(device, sizeof(device), "%s/infiniband/mlx5_%u", classes, port->index);
	snprintf(verbs, sizeof(verbs), "%s/infiniband_verbs/uverbs%u", classes, port->index);
	snprintf(guid, sizeof(guid), "%02x%02x:%02x%02x:%02x%02x:%02x%02x", bytes[0], bytes[1],
		 bytes[2], bytes[3], bytes[4], bytes[5], bytes[6], bytes[7]);
	put(device, "node_type", "1: CA");
	put(device, "node_guid", guid);
	put(device, "board_id", "model");
	put(device, "device/modalias", CONNECTX_6_ALIAS);
	put(device, "device/vendor", "0x15b3");
	put(device, "device/device", "0x101b");
	put(device, "ports/1/gids/0", format("fe80:0000:0000:0000:%s", guid));
	put(device, "ports/1/pkeys/0", format("%#x", DEFAULT_PKEY));
	put(verbs, "ibdev", format("mlx5_%u", port->index));
	put(verbs, "abi_version", "1");
	put(verbs, "dev", "0:0");
	put(verbs, "device/modalias", CONNECTX_6_ALIAS);
}

static void add_host(const char *classes, unsigned int host)
{
	put(classes, "infiniband_verbs/abi_version", "6");
	put(classes, "misc/rdma_cm/abi_version", "4");
	for (unsigned int index = 0; index < settings.host_ports; index++)
		add_device(classes, port_of_host(host, index));
}

static bool is_replaced(const char *class)
{
	return class[0] == '.' || !strcmp(class, "net") || !strcmp(class, "misc") ||
	       !strcmp(class, "card_model") || !strncmp(class, "infiniband", strlen("infiniband"));
}

static void cover_classes(void)
{
	DIR *real = opendir(CLASSES);
	struct dirent *class;

	if (!real || mount("card", CLASSES, "tmpfs", 0, "mode=755"))
		err(STATUS_BROKEN, "cannot cover " CLASSES);
	while ((class = readdir(real))) {
		const char *place = format(CLASSES "/%s", class->d_name);

		if (!is_replaced(class->d_name) &&
		    (mkdir(place, 0755) ||
		     mount(format("/proc/self/fd/%d/%s", dirfd(real), class->d_name), place, NULL,
			   MS_BIND | MS_REC, NULL)))
			err(STATUS_BROKEN, "cannot bring back %s", place);
	}
	closedir(real);
}

void sysfs_create(void)
{
	mode_t mask = umask(022);
	char classes[64];

	cover_classes();
	add_host(CLASSES, 0);
	for (unsigned int host = 0; host < settings.hosts; host++) {
		snprintf(classes, sizeof(classes), HOST_TREE "/class", host);
		add_host(classes, host);
	}
	umask(mask);
}

bool sysfs_choose_host(unsigned int host)
{
	const char *tree = format(HOST_TREE, host);

	return !access(tree, F_OK) && !setenv("SYSFS_PATH", tree, 1);
}
