/*
 * Keeps an engine's SRQ from running dry in a burst. When the device says that few buffers are
 * left, the service thread takes the arrivals in, posts their buffers again, and pins more.
 */
#ifndef WEFT_TRANSPORT_VERBS_SUPPLY_H
#define WEFT_TRANSPORT_VERBS_SUPPLY_H

#include "loop/loop.h"

struct weft_engine;

struct weft_supply {
	atomic_bool low; /* the SRQ's limit event has come */
	bool armed; /* the device will raise that event */
	bool armed_lately; /* since the last tick */
	uint64_t refills; /* the rail's count, when we last took arrivals in */
	size_t first; /* how many buffers it began with; 0 until it has started */
	struct weft_work standby; /* parked in the event's place, while the application polls */
	struct weft_supply_slab *slabs;
};

/*
 * Under the lock, for an engine that has `count` buffers but no SRQ or pair yet. Makes room in its
 * CQ for more, if memory allows, and returns how deep the SRQ may be.
 */
size_t weft_supply_deepen(struct weft_engine *engine, size_t count);

/* Under the lock, once the buffers are posted. */
void weft_supply_start(struct weft_engine *engine);

/* Under the lock, on the service thread: after the event, and at each tick. */
void weft_supply_attend(struct weft_engine *engine);
void weft_supply_on_tick(struct weft_engine *engine);

/* Once the SRQ is destroyed. Harmless on a zeroed one. */
void weft_supply_close(struct weft_supply *supply);

#endif
