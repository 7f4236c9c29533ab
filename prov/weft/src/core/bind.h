/* What core/ep.c needs of an endpoint's bindings, besides weft_ep_bind. Outside any gate. */
#ifndef WEFT_CORE_BIND_H
#define WEFT_CORE_BIND_H

#include "core/ep.h"

/* Whether the endpoint has the bindings that it needs to be enabled; logs what is missing. */
int weft_bind_check(const struct weft_ep *ep);

void weft_bind_release(struct weft_ep *ep);

#endif
