/* The calls of struct fi_ops_cm on any handle, which go on to the endpoint's class. */
#ifndef WEFT_API_EP_NAMING_H
#define WEFT_API_EP_NAMING_H

#include "api/ep/ep.h"

extern struct fi_ops_cm weft_naming_ops;

/* Before connecting or joining: binds the domain's EQ, if any, to an endpoint that has none. */
void weft_naming_default_eq(struct weft_ep *ep);

/*
 * Lets loopback addresses reach an RDM or DGRAM endpoint, by its present name. With no
 * lock held.
 */
void weft_naming_sign(struct weft_ep *ep);

#endif
