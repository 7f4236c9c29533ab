/* Weighs registering a buffer for one transfer against copying it, on this host and device. */
#ifndef WEFT_MEM_BREAK_EVEN_H
#define WEFT_MEM_BREAK_EVEN_H

#include "mem/region.h"

enum {
	WEFT_BREAK_EVEN_SAMPLE = 1 << 20,
	/*
	 * Longer copies leave the processor's caches, and cost more for each byte than the
	 * sample.
	 */
	WEFT_BREAK_EVEN_MAX = 2 << 20,
};

/* Nanoseconds. The first two are to register and deregister. */
struct weft_costs {
	int64_t register_page, register_sample, copy_sample;
};

/* The most bytes that are cheaper to copy, once at each end, than to register. */
size_t weft_break_even_of(const struct weft_costs *costs);

/* Measures the costs, with six registrations. Returns 0 if memory is too short for that. */
size_t weft_break_even_measure(struct weft_pd *pd);

#endif
