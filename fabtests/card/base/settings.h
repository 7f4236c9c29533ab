/* What the options of with-card chose. */
#ifndef CARD_SETTINGS_H
#define CARD_SETTINGS_H

#include "base/util.h"

struct settings {
	unsigned int hosts, host_ports;
	unsigned int lose_percent; /* of connection messages */
	unsigned int lost_rtus; /* the first copies of each ready-to-use message */
	unsigned int resend_ms; /* until a connection message is repeated */
	unsigned int ece_hosts; /* the first so many have ECE */
	unsigned int seed;
	bool few_registers, deaf_registers; /* for thread domains */
	bool no_srq, no_windows, no_last_request, reorder, trace;
};

extern struct settings settings;

/* Seeded. */
static inline bool chance(unsigned int percent)
{
	return percent && random() % 100 < percent;
}

#endif
