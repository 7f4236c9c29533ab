/*
 * Finds out whether the members that collectives wait for are still there. Each is asked now and
 * then, however many groups wait for it. Under the lock.
 */
#ifndef WEFT_COLL_MEMBER_WATCH_H
#define WEFT_COLL_MEMBER_WATCH_H

#include "api/ep/ep.h"

struct weft_member_watch {
	struct weft_ep *ep;
	struct weft_hash by_address;
	struct weft_list members;
};

struct weft_member_wait {
	struct weft_list link;
	/* The member can't be reached. This may end its own wait, and no other. */
	void (*lost)(struct weft_member_wait *wait, int err);
};

void weft_member_watch_init(struct weft_member_watch *watch, struct weft_ep *ep);

/* Only once every wait has ended, and the endpoint can end no more transfers. */
void weft_member_watch_destroy(struct weft_member_watch *watch);

int weft_member_wait_start(struct weft_member_watch *watch, struct weft_member_wait *wait,
			   fi_addr_t addr);

/* May be repeated. */
static inline void weft_member_wait_end(struct weft_member_wait *wait)
{
	weft_list_remove(&wait->link);
}

#endif
