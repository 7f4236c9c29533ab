/*
 * Decides which rings to look at. A few busy ones are polled directly, so that their writers touch
 * no line but the record's. All the others ring the bell, and so cost nothing while they are idle.
 */
#ifndef WEFT_TRANSPORT_SHM_POLL_H
#define WEFT_TRANSPORT_SHM_POLL_H

#include "transport/shm/channel.h"

int weft_shm_poll(struct weft_poller *poller);
void weft_shm_arm(struct weft_poller *poller);
void weft_shm_tick(struct weft_work *tick);

/* On the service thread: answers the peer's call. */
void weft_shm_visit(struct weft_shm_channel *shm);

/* Closes the incoming ring. Whatever its writer thinks delivered can be read on return. */
void weft_shm_shut(struct weft_shm_channel *shm);

/* Neither polls nor tends it any more. */
void weft_shm_forget(struct weft_shm_channel *shm);

#endif
