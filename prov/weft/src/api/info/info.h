/* fi_getinfo: what each kind of endpoint offers on each port, narrowed by the caller's hints. */
#ifndef WEFT_API_INFO_INFO_H
#define WEFT_API_INFO_INFO_H

#include "transport/port.h"

/* Limits of RDM and framed MSG endpoints. Those of the others follow the device. */
enum {
	WEFT_INJECT_SIZE = 4096,
	WEFT_ATOMIC_BYTES = 4096, /* of operands and comparands together */
	WEFT_RX_CONTEXTS_MAX = 64, /* receive contexts of a scalable endpoint */
	WEFT_TX_CONTEXTS_MAX = 4096,
};
#define WEFT_MESSAGE_MAX (1ULL << 46)

enum weft_flavor {
	WEFT_RDM,
	WEFT_MSG_PLAIN,
	WEFT_MSG_FRAMED,
	WEFT_DGRAM,
	WEFT_MSG_EMULATED, /* takes plain MSG's place on a device with no RNR retry */
};

int weft_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		 const struct fi_info *hints, struct fi_info **info);

/* What weft_getinfo does once it has the ports. */
int weft_info_list(const struct weft_port *ports, size_t count, uint32_t version, const char *node,
		   const char *service, uint64_t flags, const struct fi_info *hints,
		   struct fi_info **info);

enum weft_flavor weft_info_flavor(const struct fi_info *info);

/* The flavor that serves for this one on a port. */
static inline enum weft_flavor weft_flavor_on(enum weft_flavor flavor, const struct weft_port *port)
{
	if (flavor != WEFT_MSG_PLAIN && flavor != WEFT_MSG_EMULATED)
		return flavor;
	return port->limits.queue_pairs && !port->limits.rnr_retry ? WEFT_MSG_EMULATED :
								     WEFT_MSG_PLAIN;
}

/* Checks, with a log line, that an info which the application may have edited can still be met. */
int weft_info_check(const struct fi_info *info, const struct weft_port *port);

/* The port that an info names by its domain and source address, or by its destination. */
int weft_info_port(const struct fi_info *info, struct weft_port *port);

/*
 * The same, followed for RDM by further ports, up to `most` in all. Returns how many, or
 * an error.
 */
int weft_info_ports(const struct fi_info *info, struct weft_port *ports, size_t most);

/* The code point of a tclass, or -1 if it names none. */
int weft_info_dscp(uint32_t tclass);

/* The traffic class byte that the setting or the info asks for, or -1. */
int weft_info_tclass(const struct fi_info *info);

#endif
