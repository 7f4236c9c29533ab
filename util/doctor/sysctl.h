/* The kernel's settings that ports need in order to share an IPv4 subnet. */
#ifndef WEFT_DOCTOR_SYSCTL_H
#define WEFT_DOCTOR_SYSCTL_H

#include <stdbool.h>

struct sysctl {
	const char *name; /* in net/ipv4/conf/INTERFACE */
	unsigned good; /* a bit for each value that will do */
	int advised;
	const char *otherwise; /* what goes wrong */
};

enum { SUBNET_SETTINGS = 4 };
extern const struct sysctl subnet_settings[SUBNET_SETTINGS];

/* The value in force on an interface, or -1 if it can't be read. */
int sysctl_read(const struct sysctl *sysctl, const char *iface);

static inline bool sysctl_allows(const struct sysctl *sysctl, int value)
{
	return value >= 0 && value < 32 && sysctl->good >> value & 1;
}

#endif
