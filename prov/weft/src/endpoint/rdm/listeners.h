/* The listeners that hold one name: that of the domain's transport, and one for shared memory. */
#ifndef WEFT_ENDPOINT_RDM_LISTENERS_H
#define WEFT_ENDPOINT_RDM_LISTENERS_H

#include "api/ep/ep.h"

struct weft_listeners {
	struct weft_listener *own, *local; /* either may be NULL */
	union weft_addr name;
};

typedef void weft_listener_handler(struct weft_listener *listener,
				   const struct weft_cm_event *event);

/*
 * Takes a name, in place of any that they hold. With no port number it keeps theirs, or gets one.
 * On error nothing has changed. This and the next run with no lock held.
 */
int weft_listeners_bind(struct weft_listeners *listeners, const struct weft_domain *domain,
			union weft_addr name);

/* Listens on the loop's first rail, and on `local`, which may be NULL, if that can be had. */
int weft_listeners_start(struct weft_listeners *listeners, struct weft_loop *loop,
			 struct weft_rail *local, int tclass, weft_listener_handler *on_event,
			 void *user);

/* Under the loop's lock, once they have started. May be repeated. */
void weft_listeners_close(struct weft_listeners *listeners);

#endif
