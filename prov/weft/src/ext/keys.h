/* One-shot keys: memory windows that the application lends and revokes. See fi_weft_keys(3). */
#ifndef WEFT_EXT_KEYS_H
#define WEFT_EXT_KEYS_H

#include "api/ep/ep.h"

/* For fi_open_ops. Returns -FI_ENOSYS if the endpoint or its device has no windows. */
int weft_keys_open(struct weft_ep *ep, void **ops);

/* Frees ep->lender, once the endpoint's channels have stopped. */
void weft_keys_close(struct weft_ep *ep);

#endif
