/*
 * Covers /sys/class with a folder in memory. It has the real classes, less those of networks, and a
 * tree for each modelled host. The first host's devices are also where programs expect them.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if_arp.h>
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

/* As in 0200:0000:0000:0001. The next call reuses the buffer. */
static const char *in_groups(const uint8_t *bytes, size_t length)
{
	static char text[sizeof(union ibv_gid) / 2 * 5 + 1];

	for (size_t i = 0; i < length; i += 2)
		sprintf(text + i / 2 * 5, ":%02x%02x", bytes[i], bytes[i + 1]);
	return text + 1;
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

static void put_link(const char *folder, const char *name, const char *target)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	make_parents(path);
	if (symlink(target, path))
		err(STATUS_BROKEN, "cannot make %s", path);
}

/* A member of a class is kept in its PCI function's folder. Sets `folder` to its place there. */
static void add_member(const struct port *port, const char *function, const char *member,
		       char folder[NAME_MAX])
{
	snprintf(folder, NAME_MAX, "%s/%s%u", function, member, port->index);
	put_link(folder, "device", function);
	put_link(format(HOST_TREE "/class", port->host), format("%s%u", member, port->index),
		 folder);
	if (!port->host)
		put_link(CLASSES, format("%s%u", member, port->index), folder);
}

static void add_device(const struct port *port)
{
	char function[64], device[NAME_MAX], verbs[NAME_MAX];

	/* Not named by a bus address: MPICH crashes on one that hwloc can't find. */
	snprintf(function, sizeof(function), HOST_TREE "/devices/card%u", port->host, port->index);
	put(function, "modalias", CONNECTX_6_ALIAS);
	put(function, "vendor", "0x15b3");
	put(function, "device", "0x101b");
	put(function, "numa_node", "-1");

	add_member(port, function, "infiniband/mlx5_", device);
	put(device, "node_type", "1: CA");
	put(device, "node_guid", in_groups(port->gids[0].raw + 8, 8));
	put(device, "board_id", "model");
	for (unsigned int i = 0; i < PORT_GIDS; i++)
		put(device, format("ports/1/gids/%u", i), in_groups(port->gids[i].raw, 16));
	put(device, "ports/1/pkeys/0", format("%#x", DEFAULT_PKEY));

	add_member(port, function, "infiniband_verbs/uverbs", verbs);
	put(verbs, "ibdev", format("mlx5_%u", port->index));
	put(verbs, "abi_version", "1");
	put(verbs, "dev", "0:0");
}

static void add_versions(const char *classes)
{
	put(classes, "infiniband_verbs/abi_version", "6");
	put(classes, "misc/rdma_cm/abi_version", "4");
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

	cover_classes();
	put(CLASSES, "net/lo/type", format("%u", ARPHRD_LOOPBACK));
	add_versions(CLASSES);
	for (unsigned int host = 0; host < settings.hosts; host++)
		add_versions(format(HOST_TREE "/class", host));
	for (unsigned int lid = 1; port_of_lid(lid); lid++)
		add_device(port_of_lid(lid));
	umask(mask);
}

bool sysfs_choose_host(unsigned int host)
{
	const char *tree = format(HOST_TREE, host);

	return !access(tree, F_OK) && !setenv("SYSFS_PATH", tree, 1);
}
