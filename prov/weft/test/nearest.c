/* Checks which port a process is given first, on made-up hosts. */
#include "api/info/nearest.h"
#include "ports.h"
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NODES "sys/devices/system/node/"
#define CONF "proc/sys/net/ipv4/conf/"

static char root[PATH_MAX / 2];
static struct weft_port ports[8];
static size_t count;
static struct weft_caller caller;

/* Makes the folders that lead to a file. The next call reuses the buffer. */
static const char *prepare(const char *folder, const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s/%s", root, folder, name);
	for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	return path;
}

static void put(const char *folder, const char *name, const char *text)
{
	FILE *file = fopen(prepare(folder, name), "w");

	assert_non_null(file);
	fprintf(file, "%s\n", text);
	assert_int_equal(fclose(file), 0);
}

/* `bridges` is the path from the root of the PCI tree. */
static struct fi_pci_attr add_function(uint8_t bus, const char *node, const char *bridges)
{
	char name[16], folder[200], target[256];

	snprintf(name, sizeof(name), "0000:%02x:00.0", bus);
	snprintf(folder, sizeof(folder), "sys/devices/%s/%s", bridges, name);
	snprintf(target, sizeof(target), "../../../../%s", folder);
	put(folder, "numa_node", node);
	assert_int_equal(symlink(target, prepare("sys/bus/pci/devices", name)), 0);
	return (struct fi_pci_attr){ .bus_id = bus };
}

/* With no node, the device is virtual. */
static struct weft_port *add_port(const char *node)
{
	struct weft_port *port = &ports[count++];
	char name[8], host[16], conf[64];

	snprintf(name, sizeof(name), "dev%c", (char)('0' + count));
	snprintf(host, sizeof(host), "192.0.2.%c", (char)('0' + count));
	*port = made_up_port(name, host);
	snprintf(port->iface, sizeof(port->iface), "%s", name);
	snprintf(conf, sizeof(conf), CONF "%s", name);
	put(conf, "accept_local", "1");
	put(conf, "arp_ignore", "1");
	put(conf, "arp_announce", "2");
	put(conf, "rp_filter", "0");
	port->hardware.on_pci = node != NULL;
	if (node)
		port->hardware.pci = add_function((uint8_t)count, node, "pci0000:00/0000:00:01.0");
	return port;
}

static void run_on(int first, int last)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	for (int cpu = first; cpu <= last; cpu++)
		CPU_SET(cpu, &cpus);
	weft_place_of_cpus(&caller.place, root, &cpus);
}

/* Spells out the ports of four ranks, `stride` apart. */
static const char *choices(long first, long stride)
{
	static char digits[5];

	for (long i = 0; i < 4; i++) {
		caller.turn = (size_t)(first + i * stride);
		digits[i] = (char)('0' + weft_nearest_port(&caller, ports, count));
	}
	return digits;
}

#define assert_choices(digits) assert_string_equal(choices(0, 1), digits)

/* Three nodes, with a gap in their numbers. Node 8 is nearer to 1 than to 0. */
static int set_up(void **state)
{
	snprintf(root, sizeof(root), "%s/weft-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	assert_non_null(mkdtemp(root));
	put(NODES, "online", "0-1,8");
	put(NODES "node0", "cpulist", "0-3,12-15");
	put(NODES "node1", "cpulist", "4-7,16-19");
	put(NODES "node8", "cpulist", "8-11,20-23");
	put(NODES "node0", "distance", "10 21 32");
	put(NODES "node1", "distance", "21 10 12");
	put(NODES "node8", "distance", "32 12 10");
	count = 0;
	caller = (struct weft_caller){ .root = root };
	return 0;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	return remove(path);
}

static int tear_down(void **state)
{
	return nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void the_nearest_node_wins(void **state)
{
	add_port("0");
	add_port("1");
	add_port("-1");
	add_port(NULL);
	run_on(12, 12);
	assert_choices("0000");
	run_on(17, 18);
	assert_choices("1111");
	run_on(8, 8);
	assert_choices("1111");
}

static void fewer_bridges_win_within_a_node(void **state)
{
	add_port("0")->hardware.pci = add_function(0x40, "0", "pci0000:00/a/b/c");
	add_port("0");
	add_port("1")->hardware.pci = add_function(0x80, "1", "pci0000:80");
	run_on(0, 0);
	assert_choices("1111");
	/* A process that may run anywhere is no nearer to one than to another. */
	run_on(0, 23);
	assert_choices("0121");
}

static void devices_under_one_switch_are_nearest_each_other(void **state)
{
	static const char *const bridges[] = { "pci0000:00/up1/switch/down1",
					       "pci0000:00/up1/switch/down2", "pci0000:00/up2",
					       "pci0000:20/up1" };
	struct weft_place places[weft_count(bridges)];
	unsigned last = 0;

	for (size_t i = 0; i < weft_count(bridges); i++) {
		struct fi_pci_attr pci = add_function((uint8_t)i, "0", bridges[i]);
		unsigned distance;

		weft_place_of_pci(&places[i], root, &pci);
		distance = weft_place_distance(root, &places[0], &places[i]);
		assert_true(distance > last);
		last = distance;
	}
}

static void ranks_are_spread_however_they_are_dealt_to_nodes(void **state)
{
	add_port("0");
	add_port("0");
	add_port("1");
	add_port("1");
	run_on(4, 7);
	assert_string_equal(choices(4, 1), "3223");
	assert_string_equal(choices(1, 2), "3223");
	assert_string_equal(choices(0, 4), "2332");
	run_on(0, 23);
	assert_choices("0123");
	assert_string_equal(choices(0, 2), "0213");
}

static void ports_with_no_known_place_are_equally_near(void **state)
{
	add_port(NULL);
	add_port(NULL);
	run_on(0, 0);
	assert_choices("0110");
	assert_int_equal(remove(prepare(NODES, "online")), 0);
	run_on(0, 0);
	assert_choices("0110");
}

static void only_like_ports_on_the_first_subnet_are_chosen(void **state)
{
	add_port("0");
	run_on(4, 4);
	assert_choices("0000");
	add_port("1")->addr = address("198.51.100.1", NULL);
	add_port("1")->prefix_len = 25;
	add_port("1")->speed = 1;
	add_port("1")->ethernet = true;
	add_port("1")->hardware.part[0] = '1';
	assert_choices("0000");
	add_port("1");
	assert_choices("6666");
}

static void a_port_with_two_addresses_counts_once(void **state)
{
	add_port("0");
	memcpy(add_port("0")->device, ports[0].device, sizeof(ports[0].device));
	add_port("0");
	run_on(0, 0);
	assert_choices("0220");
	ports[1].number = 2;
	assert_choices("0121");
}

static void a_host_that_is_not_set_up_keeps_its_first_port(void **state)
{
	static const char *const cases[][3] = { { "accept_local", "0", "1" },
						{ "arp_ignore", "0", "2" },
						{ "arp_announce", "1", "2" },
						{ "rp_filter", "1", "2" } };

	add_port("0");
	add_port("1");
	run_on(4, 4);
	for (size_t i = 0; i < weft_count(cases); i++) {
		put(CONF "dev1", cases[i][0], cases[i][1]);
		assert_choices("0000");
		put(CONF "all", cases[i][0], cases[i][2]);
		assert_choices("1111");
	}
	snprintf(ports[1].iface, sizeof(ports[1].iface), "dev2:label");
	assert_choices("1111");
	assert_int_equal(remove(prepare(CONF "dev2", "arp_ignore")), 0);
	assert_choices("0000");
}

static void a_port_that_lacks_the_first_ones_gateway_is_not_chosen(void **state)
{
#define ROUTES "Iface\tDestination\tGateway\ndev2\t000200C0\t00000000\ndev1\t00000000\tFE0200C0\n"
	add_port("0")->ethernet = true;
	add_port("1")->ethernet = true;
	run_on(4, 4);
	put("proc/net", "route", ROUTES "dev22\t00000000\tFE0200C0");
	assert_choices("0000");
	put("proc/net", "route", ROUTES "dev2\t00000000\tFE0200C0");
	assert_choices("1111");
}

static void the_setting_forces_or_forbids_the_choice(void **state)
{
	add_port("0");
	add_port("1");
	run_on(4, 4);
	caller.near = WEFT_NEAR_NOTHING;
	assert_choices("0000");
	put(CONF "dev1", "accept_local", "0");
	caller.near = WEFT_NEAR_PROCESS;
	assert_choices("1111");
}

static void the_port_nearest_a_device_may_be_on_any_subnet(void **state)
{
	struct fi_pci_attr gpu = add_function(0x41, "1", "pci0000:40/up/switch/down1");
	struct weft_port *beside;

	add_port("0");
	add_port("1");
	beside = add_port("1");
	beside->hardware.pci = add_function(0x42, "1", "pci0000:40/up/switch/down2");
	beside->addr = address("198.51.100.1", NULL);
	beside->speed = 1;
	caller.near = WEFT_NEAR_DEVICE;
	weft_place_of_pci(&caller.place, root, &gpu);
	assert_choices("2222");
	beside->addr = address("2001:db8::1", NULL);
	assert_choices("1111");
}

static void the_innermost_launcher_gives_the_rank(void **state)
{
	static const char *const inherited[] = { "LOCAL_RANK",	       "OMPI_COMM_WORLD_LOCAL_RANK",
						 "MPI_LOCALRANKID",    "PALS_LOCAL_RANKID",
						 "FLUX_TASK_LOCAL_ID", "SLURM_STEP_ID" };

	for (size_t i = 0; i < weft_count(inherited); i++)
		unsetenv(inherited[i]);
	setenv("SLURM_LOCALID", "1", 1);
	assert_int_equal(weft_caller_rank(), -1);
	setenv("SLURM_STEP_ID", "0", 1);
	assert_int_equal(weft_caller_rank(), 1);
	setenv("MPI_LOCALRANKID", "2", 1);
	assert_int_equal(weft_caller_rank(), 2);
	setenv("OMPI_COMM_WORLD_LOCAL_RANK", "3", 1);
	assert_int_equal(weft_caller_rank(), 3);
	setenv("OMPI_COMM_WORLD_LOCAL_RANK", "4x", 1);
	assert_int_equal(weft_caller_rank(), -1);
}

UNIT_MAIN(unit_with_fixture(the_nearest_node_wins),
	  unit_with_fixture(fewer_bridges_win_within_a_node),
	  unit_with_fixture(devices_under_one_switch_are_nearest_each_other),
	  unit_with_fixture(ranks_are_spread_however_they_are_dealt_to_nodes),
	  unit_with_fixture(ports_with_no_known_place_are_equally_near),
	  unit_with_fixture(a_port_that_lacks_the_first_ones_gateway_is_not_chosen),
	  unit_with_fixture(the_setting_forces_or_forbids_the_choice),
	  unit_with_fixture(only_like_ports_on_the_first_subnet_are_chosen),
	  unit_with_fixture(a_port_with_two_addresses_counts_once),
	  unit_with_fixture(a_host_that_is_not_set_up_keeps_its_first_port),
	  unit_with_fixture(the_port_nearest_a_device_may_be_on_any_subnet),
	  cmocka_unit_test(the_innermost_launcher_gives_the_rank))
