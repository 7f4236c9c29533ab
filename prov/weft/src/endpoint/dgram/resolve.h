/* Finds the queue pair behind an address, and answers those who look for ours. Under the lock. */
#ifndef WEFT_ENDPOINT_DGRAM_RESOLVE_H
#define WEFT_ENDPOINT_DGRAM_RESOLVE_H

#include "endpoint/dgram/endpoint.h"

/*
 * Returns -FI_EAGAIN until the address has answered. If the caller keeps trying for the peer
 * timeout, one call gets an error and the next starts afresh.
 */
int weft_resolve(struct weft_dgram *dgram, fi_addr_t index, const struct weft_ud_path **path);

/* The same if there is nothing to do but give the path; else NULL. */
WEFT_INLINE const struct weft_ud_path *weft_resolved(const struct weft_dgram *dgram,
						     fi_addr_t index)
{
	const struct weft_destination *to =
		likely(index < dgram->destination_count) ? dgram->destinations[index] : NULL;

	return likely(to && dgram->now < to->fresh_until) ? to->path : NULL;
}

void weft_resolve_forget(struct weft_dgram *dgram, fi_addr_t index);
void weft_resolve_forget_all(struct weft_dgram *dgram);

/* The handler of dgram->listener. */
weft_cm_handler weft_resolve_answer;

#endif
