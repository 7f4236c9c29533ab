/* Reads the host's NUMA nodes and PCI tree from sysfs. */
#include "transport/place.h"
#include <ctype.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NODES "%s/sys/devices/system/node/"

enum { LINE_SIZE = 4096, FARTHEST = 256 /* the firmware's distances are bytes */ };

/* Leaves the line empty if the file can't be read. */
__attribute__((format(printf, 2, 3))) static void read_line(char line[LINE_SIZE],
							    const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	FILE *file;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	file = fopen(path, "re");
	if (!file || !fgets(line, LINE_SIZE, file))
		*line = '\0';
	if (file)
		fclose(file);
}

/* Takes a list such as 0-3,8. The -1 of a device that has no node gives the empty set. */
static void parse_set(cpu_set_t *set, char *at)
{
	CPU_ZERO(set);
	while (isdigit((unsigned char)*at)) {
		unsigned long first = strtoul(at, &at, 10);
		unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;

		for (; first <= last && first < CPU_SETSIZE; first++)
			CPU_SET(first, set);
		at += *at == ',';
	}
}

static void read_online(cpu_set_t *online, const char *root)
{
	char line[LINE_SIZE];

	read_line(line, NODES "online", root);
	parse_set(online, line);
}

void weft_place_of_cpus(struct weft_place *place, const char *root, const cpu_set_t *cpus)
{
	cpu_set_t online, own;
	char line[LINE_SIZE];

	memset(place, 0, sizeof(*place));
	read_online(&online, root);
	for (int node = 0; node < CPU_SETSIZE; node++) {
		if (!CPU_ISSET(node, &online))
			continue;
		read_line(line, NODES "node%d/cpulist", root, node);
		parse_set(&own, line);
		CPU_AND(&own, &own, cpus);
		if (CPU_COUNT(&own))
			CPU_SET(node, &place->nodes);
	}
}

void weft_place_of_pci(struct weft_place *place, const char *root, const struct fi_pci_attr *pci)
{
	char link[PATH_MAX], line[LINE_SIZE] = "";
	const char *path;

	memset(place, 0, sizeof(*place));
	snprintf(link, sizeof(link), "%s/sys/bus/pci/devices/%04x:%02x:%02x.%x", root,
		 pci->domain_id, pci->bus_id, pci->device_id, pci->function_id);
	path = readlink(link, line, sizeof(line) - 1) > 0 ? strstr(line, "/pci") : NULL;
	if (path)
		snprintf(place->path, sizeof(place->path), "%.255s", path);
	read_line(line, "%s/numa_node", link);
	parse_set(&place->nodes, line);
}

/* A node's file has one figure for each node that is online, and their numbers may have gaps. */
static unsigned numa_distance(const char *root, const cpu_set_t *from, const cpu_set_t *to)
{
	unsigned long least = FARTHEST;
	char line[LINE_SIZE];
	cpu_set_t online;

	read_online(&online, root);
	for (int node = 0; node < CPU_SETSIZE; node++) {
		char *at = line;

		if (!CPU_ISSET(node, to))
			continue;
		read_line(line, NODES "node%d/distance", root, node);
		for (int other = 0; other < CPU_SETSIZE; other++) {
			unsigned long figure = CPU_ISSET(other, &online) ? strtoul(at, &at, 10) : 0;

			if (figure && figure < least && CPU_ISSET(other, from))
				least = figure;
		}
	}
	return (unsigned)least;
}

static unsigned depth(const char *path)
{
	unsigned count = 0;

	for (; *path; path++)
		count += *path == '/';
	return count;
}

/* Up from one to the last bridge that they share, and down to the other. */
static unsigned pci_steps(const char *a, const char *b)
{
	while (*a && *b) {
		size_t len = 1 + strcspn(a + 1, "/");

		if (strncmp(a, b, len) != 0)
			break;
		a += len;
		b += len;
	}
	return depth(a) + depth(b);
}

unsigned weft_place_distance(const char *root, const struct weft_place *from,
			     const struct weft_place *to)
{
	unsigned steps = CPU_COUNT(&from->nodes) > 1 ? 0 : pci_steps(from->path, to->path);

	return numa_distance(root, &from->nodes, &to->nodes) << 16 | steps;
}

unsigned weft_place_distance_to_port(const char *root, const struct weft_place *from,
				     const struct weft_port *port)
{
	struct weft_place place = { 0 };

	if (port->hardware.on_pci)
		weft_place_of_pci(&place, root, &port->hardware.pci);
	return weft_place_distance(root, from, &place);
}

static struct weft_place self;

static void find_self(void)
{
	cpu_set_t cpus;

	if (!sched_getaffinity(getpid(), sizeof(cpus), &cpus))
		weft_place_of_cpus(&self, "", &cpus);
}

const struct weft_place *weft_place_self(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_self);
	return &self;
}

bool weft_ports_equally_near(const struct weft_port *a, const struct weft_port *b)
{
	return weft_place_distance_to_port("", weft_place_self(), a) ==
	       weft_place_distance_to_port("", weft_place_self(), b);
}
