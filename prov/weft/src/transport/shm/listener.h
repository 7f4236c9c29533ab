/* Holds an endpoint's name among this host's sockets, and reads the requests that come to it. */
#ifndef WEFT_TRANSPORT_SHM_LISTENER_H
#define WEFT_TRANSPORT_SHM_LISTENER_H

#include "transport/transport.h"

int weft_shm_bind(struct weft_listener **bound, union weft_addr *name);
int weft_shm_listen(struct weft_listener *base, struct weft_rail *rail, int tclass);
void weft_shm_unbind(struct weft_listener *base);

#endif
