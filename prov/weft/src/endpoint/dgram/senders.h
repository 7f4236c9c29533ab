/*
 * For FI_SOURCE: the names of the endpoints that have introduced themselves, by the origin that
 * their datagrams show. Under the lock.
 */
#ifndef WEFT_ENDPOINT_DGRAM_SENDERS_H
#define WEFT_ENDPOINT_DGRAM_SENDERS_H

#include "api/av/av.h"
#include "transport/verbs/ud.h"

struct weft_sender {
	struct weft_source source;
	union weft_addr name;
};

struct weft_senders {
	struct weft_av *av;
	struct weft_hash by_origin, by_name;
	struct weft_list by_age;
};

void weft_senders_init(struct weft_senders *senders, struct weft_av *av);
void weft_senders_destroy(struct weft_senders *senders);

/* Replaces what was known of this origin, and of this name. */
int weft_senders_add(struct weft_senders *senders, const struct weft_ud_origin *origin,
		     const union weft_addr *name);

/* Returns NULL for an unknown origin. The result lasts until the next of these calls. */
const struct weft_sender *weft_senders_find(struct weft_senders *senders,
					    const struct weft_ud_origin *origin);

/* Forgets a few that are not in the vector, and would have to ask again before they could send. */
void weft_senders_expire(struct weft_senders *senders, int64_t now);

#endif
