/* Where processors and PCI devices are in this host, and how far apart. `root` goes before /sys. */
#ifndef WEFT_TRANSPORT_PLACE_H
#define WEFT_TRANSPORT_PLACE_H

#include "transport/port.h"
#include <sched.h>

/* What is not known is left empty, so a zeroed place is that of a virtual device. */
struct weft_place {
	cpu_set_t nodes; /* NUMA nodes */
	char path[256]; /* down the PCI tree, as /pci0000:3a/0000:3a:00.0/0000:3b:00.1 */
};

void weft_place_of_cpus(struct weft_place *place, const char *root, const cpu_set_t *cpus);
void weft_place_of_pci(struct weft_place *place, const char *root, const struct fi_pci_attr *pci);

/*
 * A figure to compare with others from the same place: by NUMA distance, and then by steps through
 * the PCI tree. The steps don't count from a place that spans nodes. Unknown nodes are farthest.
 */
unsigned weft_place_distance(const char *root, const struct weft_place *from,
			     const struct weft_place *to);

unsigned weft_place_distance_to_port(const char *root, const struct weft_place *from,
				     const struct weft_port *port);

/* The processors that this process could run on at the first call, so every answer is the same. */
const struct weft_place *weft_place_self(void);

/* Seen from this process. Ports whose places are unknown are equally near. This reads sysfs. */
bool weft_ports_equally_near(const struct weft_port *a, const struct weft_port *b);

#endif
