/* Takes records from a channel's incoming ring. Both return how many they took. */
#ifndef WEFT_TRANSPORT_SHM_READ_H
#define WEFT_TRANSPORT_SHM_READ_H

#include "transport/shm/channel.h"

/* A run of packets, or else a run of other records. */
int weft_shm_read(struct weft_shm_channel *shm);

/* At least all that the ring held at the start, but no more than a peer that keeps writing. */
int weft_shm_drain(struct weft_shm_channel *shm);

#endif
