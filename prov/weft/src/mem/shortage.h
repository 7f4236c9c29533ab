/*
 * Lets a registration that the locked-memory limit refuses wait for idle connections to close. The
 * limit is the process's, and so is all of this. Any thread may call these.
 */
#ifndef WEFT_MEM_SHORTAGE_H
#define WEFT_MEM_SHORTAGE_H

#include "mem/region.h"

/* For those that pin memory which they could give up: notes a change in how much that is. */
void weft_shortage_offer(size_t before, size_t after);

/* For the same, at each tick: how many bytes are being waited for, or 0. */
size_t weft_shortage_wanted(void);

/*
 * With no lock held, after weft_region_open has given -FI_ENOMEM: tries that again for a few
 * seconds, as long as what is on offer could make room.
 */
int weft_shortage_open(struct weft_region *region, struct weft_pd *pd, const void *buf, size_t len,
		       uint64_t access);

#endif
