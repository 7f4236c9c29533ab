/* Keys that are lent on one channel. We check them ourselves, so they start and end at once. */
#ifndef WEFT_TRANSPORT_SHM_WINDOW_H
#define WEFT_TRANSPORT_SHM_WINDOW_H

#include "transport/shm/channel.h"

/* Every window's key has this bit, and no key of the shm domain's regions does. */
#define WEFT_SHM_WINDOW_BIT (1U << 31)

int weft_shm_window_get(struct weft_channel *channel, struct weft_window **window);
void weft_shm_window_put(struct weft_channel *channel, struct weft_window *window, bool revoked);
int weft_shm_window_bind(struct weft_channel *channel, struct weft_window *window,
			 const struct weft_loan *loan, weft_done *done, void *context,
			 uint64_t flags);
int weft_shm_window_revoke(struct weft_channel *channel, struct weft_window *window,
			   weft_done *done, void *context, uint64_t flags);

bool weft_shm_window_grants(const struct weft_shm_channel *shm,
			    const struct weft_record_target *target, uint64_t access);

/* Ends every key. The windows stay until they are put back, or until the next. */
void weft_shm_window_stop_all(struct weft_shm_channel *shm);
void weft_shm_window_free_all(struct weft_shm_channel *shm);

#endif
