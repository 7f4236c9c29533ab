/* Checks the kernel's settings for each port that shares its IPv4 subnet with another. */
#include "api/info/sysctl.h"
#include "checks.h"
#include "report.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct member {
	struct member *next;
	char port[PORT_NAME_SIZE], iface[IF_NAMESIZE];
	in_addr_t host, mask;
};

static struct member *members, **members_end = &members;

void note_address(const char *port, const struct ifaddrs *entry)
{
	struct member *member;

	if (entry->ifa_addr->sa_family != AF_INET || !entry->ifa_netmask)
		return;
	member = calloc(1, sizeof(*member));
	if (!member) {
		report(STATUS_SKIPPED, "subnet", "%s is not checked: out of memory", port);
		return;
	}
	snprintf(member->port, sizeof(member->port), "%s", port);
	/* An address may have a label such as eth0:1 in place of its interface's name. */
	snprintf(member->iface, sizeof(member->iface), "%.*s", (int)strcspn(entry->ifa_name, ":"),
		 entry->ifa_name);
	member->host = ((const struct sockaddr_in *)entry->ifa_addr)->sin_addr.s_addr;
	member->mask = ((const struct sockaddr_in *)entry->ifa_netmask)->sin_addr.s_addr;
	*members_end = member;
	members_end = &member->next;
}

/* Another port on the same subnet, by another interface; or NULL. */
static const struct member *neighbour_of(const struct member *member)
{
	for (const struct member *other = members; other; other = other->next)
		if (!((other->host ^ member->host) & other->mask & member->mask) &&
		    strcmp(other->port, member->port) != 0 &&
		    strcmp(other->iface, member->iface) != 0)
			return other;
	return NULL;
}

static bool was_checked(const struct member *member)
{
	for (const struct member *other = members; other && other != member; other = other->next)
		if (!strcmp(other->iface, member->iface) && neighbour_of(other))
			return true;
	return false;
}

/* The names have slashes, because sysctl would take the dot in eth0.100 for one. */
static void give_cure(const struct weft_sysctl *sysctl, const char *iface)
{
	int all = weft_sysctl_read("", sysctl, "all");
	char also[64] = "";

	if (all > sysctl->advised && !weft_sysctl_allows(sysctl, all))
		snprintf(also, sizeof(also), " net/ipv4/conf/all/%s=0", sysctl->name);
	report_cure(
		"run 'sysctl -w net/ipv4/conf/%s/%s=%d%s' as root, and keep it in /etc/sysctl.d",
		iface, sysctl->name, sysctl->advised, also);
}

static void check_interface(const char *iface, const char *neighbour)
{
	size_t mark = report_mark();

	for (const struct weft_sysctl *sysctl = weft_sysctls; sysctl < weft_sysctls + WEFT_SYSCTLS;
	     sysctl++) {
		int value = weft_sysctl_read("", sysctl, iface);

		if (value < 0) {
			report(STATUS_SKIPPED, "subnet",
			       "%s shares a subnet with %s, but its %s cannot be read", iface,
			       neighbour, sysctl->name);
			return;
		}
		if (weft_sysctl_allows(sysctl, value))
			continue;
		report(STATUS_WARNING, "subnet", "%s shares a subnet with %s, and its %s is %d: %s",
		       iface, neighbour, sysctl->name, value, sysctl->otherwise);
		give_cure(sysctl, iface);
	}
	if (report_mark() == mark)
		report(STATUS_OK, "subnet", "%s is set up to share a subnet with %s", iface,
		       neighbour);
}

void check_subnets(void)
{
	for (const struct member *member = members; member; member = member->next) {
		const struct member *neighbour = neighbour_of(member);

		if (neighbour && !was_checked(member))
			check_interface(member->iface, neighbour->iface);
	}
}
