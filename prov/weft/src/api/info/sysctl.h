/*
 * The kernel's settings that ports need in order to share an IPv4 subnet. weft-doctor compiles
 * this too, so it uses nothing else of the provider.
 */
#ifndef WEFT_API_INFO_SYSCTL_H
#define WEFT_API_INFO_SYSCTL_H

#include <stdbool.h>

struct weft_sysctl {
	const char *name; /* in net/ipv4/conf/INTERFACE */
	unsigned good; /* a bit for each value that will do */
	int advised;
	const char *otherwise; /* what goes wrong */
};

enum { WEFT_SYSCTLS = 4 };
extern const struct weft_sysctl weft_sysctls[WEFT_SYSCTLS];

/* The value in force on an interface, or -1 if it can't be read. `root` goes before /proc. */
int weft_sysctl_read(const char *root, const struct weft_sysctl *sysctl, const char *iface);

static inline bool weft_sysctl_allows(const struct weft_sysctl *sysctl, int value)
{
	return value >= 0 && value < 32 && sysctl->good >> value & 1;
}

#endif
