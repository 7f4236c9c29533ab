/* Protected transfers: RMA that interleaves T10-DIF tuples. See fi_weft_protect(3). */
#ifndef WEFT_EXT_PROTECT_H
#define WEFT_EXT_PROTECT_H

#include "api/ep/ep.h"

/* For fi_open_ops. Returns -FI_ENOSYS without ISA-L, or if the endpoint can't do RMA. */
int weft_protect_open(struct weft_ep *ep, void **ops);

/* Frees ep->protector, once the endpoint's channels have stopped. */
void weft_protect_close(struct weft_ep *ep);

#endif
