/*
 * A counter that is bound to a region has no endpoint of its own, yet reading it must drive those
 * that peers write through. This pairs each such counter of a domain with each such loop.
 */
#ifndef WEFT_API_DOMAIN_REGION_EVENTS_H
#define WEFT_API_DOMAIN_REGION_EVENTS_H

#include "base/list.h"
#include <pthread.h>

struct weft_region_events {
	pthread_mutex_t lock;
	struct weft_list counters, loops;
};

/* One side of the pairs: exactly one of the pointers is set. Zeroed, it is no member. */
struct weft_region_party {
	struct weft_list link;
	struct weft_progress *counter;
	struct weft_loop *loop;
};

void weft_region_events_init(struct weft_region_events *events);
void weft_region_events_destroy(struct weft_region_events *events);

/* Both with no lock held. Leaving does nothing to one that has not joined. */
int weft_region_events_join(struct weft_region_events *events, struct weft_region_party *party);
void weft_region_events_leave(struct weft_region_events *events, struct weft_region_party *party);

#endif
