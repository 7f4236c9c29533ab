/* What protected transfers and one-shot keys share: both post straight to a peer's channel. */
#ifndef WEFT_EXT_EXTENSION_H
#define WEFT_EXT_EXTENSION_H

#include "api/completion/report.h"

/* Enters the lock, if the endpoint is enabled and has channels, and `flags` are all allowed. */
int weft_extension_enter(struct weft_ep *ep, uint64_t flags, uint64_t allowed);

/* Leaves it and returns `ret`. As in any call, an error first flushes a waiting chain. */
ssize_t weft_extension_leave(struct weft_ep *ep, int ret);

/* Returns -FI_EAGAIN unless the queue has room for that many requests, and sees that it will. */
int weft_extension_reserve(struct weft_ep *ep, struct weft_channel *channel, size_t requests);

/*
 * Checks that `region` is of the endpoint's domain and holds these bytes, and that the device may
 * write them if it is to. Logs what is amiss, naming `call`.
 */
int weft_extension_check_region(const struct weft_ep *ep, const char *call,
				const struct weft_region *region, const void *buf, size_t len,
				bool written);

#endif
