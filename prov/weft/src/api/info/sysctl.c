/* Says which values of the kernel's settings let ports share a subnet, and reads them. */
#include "api/info/sysctl.h"
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct weft_sysctl weft_sysctls[WEFT_SYSCTLS] = {
	{ "accept_local", ~1U, 1, "it drops what this host's other ports send" },
	{ "arp_ignore", 1U << 1 | 1U << 2, 1, "ARP answers may lead peers to the wrong port" },
	{ "arp_announce", 1U << 2, 2, "its ARP requests may claim another port's address" },
	{ "rp_filter", ~(1U << 1), 2, "it drops packets whose way back is by another port" },
};

static int read_value(const char *root, const char *name, const char *iface)
{
	char path[PATH_MAX], text[16];
	FILE *file;
	int value;

	/* An address may have a label such as eth0:1 in place of its interface's name. */
	snprintf(path, sizeof(path), "%s/proc/sys/net/ipv4/conf/%.*s/%s", root,
		 (int)strcspn(iface, ":"), iface, name);
	file = fopen(path, "re");
	if (!file)
		return -1;
	value = fgets(text, sizeof(text), file) ? (int)strtol(text, NULL, 10) : -1;
	fclose(file);
	return value;
}

/* For each of these settings, the kernel takes the greater of the two values. */
int weft_sysctl_read(const char *root, const struct weft_sysctl *sysctl, const char *iface)
{
	int own = read_value(root, sysctl->name, iface);
	int all = read_value(root, sysctl->name, "all");

	return own < 0 || own > all ? own : all;
}
