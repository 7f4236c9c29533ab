/*
 * The further ports of an RDM domain. They carry only parts of long messages, so none of the
 * application's regions is registered with them. All with no lock held.
 */
#ifndef WEFT_API_DOMAIN_FURTHER_H
#define WEFT_API_DOMAIN_FURTHER_H

#include "base/settings.h"
#include "mem/cache.h"
#include "transport/transport.h"

enum { WEFT_FURTHER_MAX = WEFT_RAILS_MAX - 1 };

struct weft_further_ports {
	size_t count;
	struct weft_further_port {
		struct weft_device *device;
		struct weft_cache *cache;
	} ports[WEFT_FURTHER_MAX];
};

/* One of them on a loop. Its rail is not started, so its channels carry no packets. */
struct weft_further_rail {
	struct weft_rail *rail;
	struct weft_cache *cache;
	size_t pin_share; /* the most that its device should pin */
	size_t requests; /* in flight; it is polled only while there are any */
};

/* Leaves out any that can't be opened. Their caches and `first` share FI_WEFT_MR_CACHE_SIZE. */
void weft_further_open(struct weft_further_ports *all, const struct weft_port *ports, size_t count,
		       struct weft_cache *first);
void weft_further_close(struct weft_further_ports *all);

/* Gives a new loop, whose first rail is started, as many as it can. Returns how many. */
size_t weft_further_add_rails(const struct weft_further_ports *all, struct weft_loop *loop,
			      struct weft_further_rail rails[WEFT_FURTHER_MAX]);

#endif
