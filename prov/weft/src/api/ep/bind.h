/* What api/ep/ep.c needs of an endpoint's bindings, besides weft_ep_bind. With no lock held. */
#ifndef WEFT_API_EP_BIND_H
#define WEFT_API_EP_BIND_H

#include "api/ep/ep.h"

/* Whether the endpoint has the bindings that it needs to be enabled; logs what is missing. */
int weft_bind_check(const struct weft_ep *ep);

void weft_bind_release(struct weft_ep *ep);

#endif
