/* Does a peer's accesses, as a device would: checks each key, copies, and answers in order. */
#ifndef WEFT_TRANSPORT_SHM_SERVE_H
#define WEFT_TRANSPORT_SHM_SERVE_H

#include "transport/shm/channel.h"

/* Takes a WRITE, a READ or an atomic. One that it does not do leaves the channel deaf. */
void weft_shm_serve(struct weft_shm_channel *shm, enum weft_record_kind kind, const uint8_t *body,
		    size_t len);

/* Writes the next record of the oldest answer, if there is room. */
bool weft_shm_write_answer(struct weft_shm_channel *shm);

#endif
