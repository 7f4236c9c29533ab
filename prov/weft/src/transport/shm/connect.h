/*
 * Connecting takes three notes: REQUEST, then ACCEPT or REJECT, then READY. The first two each
 * carry their sender's ring and bell. The socket then stays open for calls, and for news of a
 * death.
 */
#ifndef WEFT_TRANSPORT_SHM_CONNECT_H
#define WEFT_TRANSPORT_SHM_CONNECT_H

#include "transport/shm/rail.h"

/* What a listener's handler is given. */
struct weft_shm_request {
	struct weft_private *socket; /* an accept takes it */
	struct weft_note note;
	int fds[2];
};

int weft_shm_connect(struct weft_channel *channel, const union weft_addr *source,
		     const union weft_addr *dest, const void *data, size_t len);
int weft_shm_accept(struct weft_channel *channel, void *request, const void *data, size_t len);
int weft_shm_reject(void *request, const void *data, size_t len);
void weft_shm_knock(struct weft_channel *channel, const union weft_addr *source,
		    const union weft_addr *dest);

#endif
