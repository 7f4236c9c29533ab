/* Namespaces keep runs apart, keep traffic off real networks, and vanish with the run. */
#include <errno.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "launch/launch.h"
#include "nic/port.h"

#include <linux/ipv6.h>

static void write_proc(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	if (!file || fputs(text, file) < 0 || fclose(file))
		err(STATUS_BROKEN, "cannot write %s", path);
}

/* The user stays who they are. The command loses the namespace's capabilities when it starts. */
static void enter_user_namespace(void)
{
	char user[32], group[32];

	snprintf(user, sizeof(user), "%u %u 1", geteuid(), geteuid());
	snprintf(group, sizeof(group), "%u %u 1", getegid(), getegid());
	if (unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS))
		err(STATUS_BROKEN,
		    "cannot make namespaces (allow user namespaces, or run as root)");
	write_proc("/proc/self/setgroups", "deny");
	write_proc("/proc/self/uid_map", user);
	write_proc("/proc/self/gid_map", group);
}

/* On the loopback, one address brings its whole subnet. */
static void add_ipv4(void)
{
	struct ifreq up = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	struct ifreq alias = { .ifr_name = "lo:0", .ifr_addr = address_of_lid(AF_INET, 1).any };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &up) || ioctl(fd, SIOCSIFADDR, &alias))
		err(STATUS_BROKEN, "cannot set up the loopback interface");
	close(fd);
}

/* Only sockets need these, so a kernel without IPv6 is no obstacle. */
static void add_ipv6(void)
{
	struct in6_ifreq request = { .ifr6_prefixlen = 64, .ifr6_ifindex = if_nametoindex("lo") };
	int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return;
	for (unsigned int lid = 1; port_of_lid(lid); lid++) {
		request.ifr6_addr = address_of_lid(AF_INET6, lid).in6.sin6_addr;
		ioctl(fd, SIOCSIFADDR, &request);
	}
	close(fd);
}

void isolate(void)
{
	if (unshare(CLONE_NEWNET | CLONE_NEWNS))
		enter_user_namespace();
	if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL))
		err(STATUS_BROKEN, "cannot keep this run's mounts to itself");
	add_ipv4();
	add_ipv6();
}
