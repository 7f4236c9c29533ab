/* Finds the ports that can stand in for the first, and which of them is nearest the caller. */
#include "api/info/nearest.h"
#include "api/info/siblings.h"
#include "api/info/sysctl.h"
#include "base/log.h"
#include "mem/cuda.h"
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

long weft_caller_rank(void)
{
	/* Innermost first: torchrun may run under mpirun, and that under Slurm. */
	static const char *const names[] = { "LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK",
					     "MPI_LOCALRANKID", "PALS_LOCAL_RANKID",
					     "FLUX_TASK_LOCAL_ID" };
	const char *text = NULL;
	char *end;
	long rank;

	for (size_t i = 0; !text && i < weft_count(names); i++)
		text = getenv(names[i]);
	/* A batch script has the variable too, but is no step. */
	if (!text && getenv("SLURM_STEP_ID"))
		text = getenv("SLURM_LOCALID");
	if (!text)
		return -1;
	rank = strtol(text, &end, 10);
	return end == text || *end || rank < 0 ? -1 : rank;
}

static bool on_subnet(const struct weft_port *port, const struct weft_port *first)
{
	return port->transport == first->transport && port->prefix_len == first->prefix_len &&
	       weft_addr_shares(&port->addr, &first->addr, first->prefix_len);
}

/* Another kind of card might not meet the same hints, and a slower link is no gain. */
static bool alike(const struct weft_port *a, const struct weft_port *b)
{
	return a->ethernet == b->ethernet && a->speed == b->speed && a->mtu == b->mtu &&
	       a->limits.iwarp == b->limits.iwarp &&
	       !strcmp(a->hardware.vendor, b->hardware.vendor) &&
	       !strcmp(a->hardware.part, b->hardware.part);
}

static bool may_replace_first(enum weft_near_kind near, const struct weft_port *port,
			      const struct weft_port *first)
{
	if (near == WEFT_NEAR_DEVICE)
		return port->transport == first->transport &&
		       port->addr.any.sa_family == first->addr.any.sa_family;
	return on_subnet(port, first) && alike(port, first);
}

/* A port that has several addresses counts once. */
static bool is_candidate(enum weft_near_kind near, const struct weft_port *ports, size_t index)
{
	const struct weft_port *port = &ports[index];

	for (size_t i = 0; i < index; i++)
		if (may_replace_first(near, &ports[i], ports) && ports[i].number == port->number &&
		    !strcmp(ports[i].device, port->device))
			return false;
	return may_replace_first(near, port, ports);
}

/* With the kernel's defaults, only the first port of a subnet can be relied on. */
static bool shares_subnet_well(const char *root, const struct weft_port *port)
{
	for (const struct weft_sysctl *sysctl = weft_sysctls; sysctl < weft_sysctls + WEFT_SYSCTLS;
	     sysctl++) {
		if (!weft_sysctl_allows(sysctl, weft_sysctl_read(root, sysctl, port->iface))) {
			weft_info("keeping the order of ports: %s needs %s=%d; run weft-doctor",
				  port->iface, sysctl->name, sysctl->advised);
			return false;
		}
	}
	return true;
}

static bool has_gateway(const char *root, const struct weft_port *port)
{
	size_t len = strcspn(port->iface, ":");
	char line[PATH_MAX], iface[IF_NAMESIZE], gateway[9];
	bool found = false;
	FILE *routes;

	snprintf(line, sizeof(line), "%s/proc/net/route", root);
	routes = fopen(line, "re");
	if (!routes)
		return false;
	while (!found && fgets(line, sizeof(line), routes))
		found = sscanf(line, "%15s %*s %8s", iface, gateway) == 2 && strlen(iface) == len &&
			!strncmp(iface, port->iface, len) && strcmp(gateway, "00000000") != 0;
	fclose(routes);
	return found;
}

/* RoCE and iWARP can be routed, but only by a gateway of the port's own interface. */
static bool reaches_as_far(const char *root, const struct weft_port *port,
			   const struct weft_port *first)
{
	if (!first->ethernet || !has_gateway(root, first) || has_gateway(root, port))
		return true;
	weft_info("keeping the order of ports: %s has a gateway and %s has none; add a route, or "
		  "set FI_WEFT_NEAR=cpu",
		  first->iface, port->iface);
	return false;
}

static bool has_choice(const char *root, enum weft_near_kind near, const struct weft_port *ports,
		       size_t count)
{
	size_t candidates = 0;

	for (size_t i = 0; near != WEFT_NEAR_NOTHING && i < count; i++)
		candidates += is_candidate(near, ports, i);
	if (candidates < 2 || near != WEFT_NEAR_AUTO)
		return candidates >= 2;
	for (size_t i = 0; i < count; i++)
		if (on_subnet(&ports[i], ports) && !(shares_subnet_well(root, &ports[i]) &&
						     reaches_as_far(root, &ports[i], ports)))
			return false;
	return ports->addr.any.sa_family == AF_INET;
}

/*
 * The sum of the digits in base `ways`. The last digit alone would give one port to all the ranks
 * of a NUMA node, where a launcher deals them to the nodes in turn.
 */
static size_t way_of(size_t turn, size_t ways)
{
	size_t sum = 0;

	for (; ways > 1 && turn; turn /= ways)
		sum += turn % ways;
	return ways ? sum % ways : 0;
}

size_t weft_nearest_port(const struct weft_caller *caller, const struct weft_port *ports,
			 size_t count)
{
	size_t nearest[WEFT_SIBLINGS_MAX] = { 0 }, ways = 0, seen = 0;
	unsigned least = UINT_MAX;

	if (!has_choice(caller->root, caller->near, ports, count))
		return 0;
	for (size_t i = 0; i < count && seen < WEFT_SIBLINGS_MAX; i++) {
		unsigned distance;

		if (!is_candidate(caller->near, ports, i))
			continue;
		seen++;
		distance = weft_place_distance_to_port(caller->root, &caller->place, &ports[i]);
		if (distance < least) {
			least = distance;
			ways = 0;
		}
		if (distance == least)
			nearest[ways++] = i;
	}
	return nearest[way_of(caller->turn, ways)];
}

static struct weft_caller self = { .root = "" };
static long own_rank;

static int is_open_mpi(struct dl_phdr_info *object, size_t size, void *arg)
{
	return strstr(object->dlpi_name, "/libopen-pal") != NULL;
}

static bool find_gpu(int gpu, struct fi_pci_attr *pci)
{
	int count = weft_cuda_count();

	if (gpu < 0)
		gpu = count && own_rank > 0 ? (int)(own_rank % count) : 0;
	if (gpu < count && weft_cuda_locate(gpu, pci))
		return true;
	weft_warn("ignoring FI_WEFT_NEAR: there is no cuda:%d among the %d GPUs that this process "
		  "sees; see weft-doctor",
		  gpu, count);
	return false;
}

static bool find_device(struct weft_place *place, const struct weft_near *near)
{
	struct fi_pci_attr pci = near->pci;

	if (near->cuda && !find_gpu(near->gpu, &pci))
		return false;
	weft_place_of_pci(place, "", &pci);
	if (!*place->path)
		weft_warn("ignoring FI_WEFT_NEAR: this host has no PCI device %04x:%02x:%02x.%x; "
			  "see lspci -D",
			  pci.domain_id, pci.bus_id, pci.device_id, pci.function_id);
	return *place->path;
}

static void find_self(void)
{
	own_rank = weft_caller_rank();
	self.near = weft_settings.near.kind;
	if (self.near == WEFT_NEAR_DEVICE && !find_device(&self.place, &weft_settings.near))
		self.near = WEFT_NEAR_AUTO;
	if (self.near != WEFT_NEAR_DEVICE)
		self.place = *weft_place_self();
	/* Open MPI's rank 1 takes the second entry. Had we swapped two, it would join rank 0. */
	if (own_rank > 0 && dl_iterate_phdr(is_open_mpi, NULL))
		own_rank = 0;
}

static void note_siblings(const struct weft_port *ports, size_t count, size_t chosen)
{
	union weft_addr hosts[WEFT_SIBLINGS_MAX];
	size_t found = 0;

	for (size_t i = 0; i < count && found < WEFT_SIBLINGS_MAX; i++)
		if (is_candidate(self.near, ports, i))
			hosts[found++] = ports[i].addr;
	weft_siblings_note(hosts, found, chosen ? &ports[chosen].addr : NULL);
}

void weft_nearest_arrange(struct weft_port *ports, size_t count, bool reorder)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct weft_caller caller;
	size_t chosen = 0;

	if (count < 2)
		return;
	pthread_once(&once, find_self);
	if (!has_choice(self.root, self.near, ports, count))
		return;
	caller = self;
	caller.turn = (size_t)(own_rank < 0 ? getpid() : own_rank);
	if (reorder)
		chosen = weft_nearest_port(&caller, ports, count);
	if (self.near != WEFT_NEAR_DEVICE)
		note_siblings(ports, count, chosen);
	if (chosen) {
		struct weft_port first = ports[0];

		ports[0] = ports[chosen];
		ports[chosen] = first;
	}
}
