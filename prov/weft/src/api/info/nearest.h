/* Chooses the port that fi_getinfo lists first. */
#ifndef WEFT_API_INFO_NEAREST_H
#define WEFT_API_INFO_NEAREST_H

#include "base/settings.h"
#include "transport/place.h"

struct weft_caller {
	const char *root; /* goes before /sys and /proc */
	enum weft_near_kind near;
	struct weft_place place; /* its own, or that of the device that it wants to be near */
	size_t turn; /* its rank on this host, or any number that its neighbours don't share */
};

/* The rank among its job's processes on this host that a launcher gave this one, or -1. */
long weft_caller_rank(void);

/*
 * The index of the port to list first. Callers that are equally near several get different ones.
 * Unless the caller wants to be near a device, it is 0, or a port like that and on its subnet.
 */
size_t weft_nearest_port(const struct weft_caller *caller, const struct weft_port *ports,
			 size_t count);

/*
 * For each fi_getinfo: tells api/info/siblings.h which ports processes are spread over, and if
 * `reorder`, has this process's port change places with the first. It is the same at every call.
 */
void weft_nearest_arrange(struct weft_port *ports, size_t count, bool reorder);

#endif
