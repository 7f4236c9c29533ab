/* The calls of struct fi_ops_ep: options, cancelling and room. */
#ifndef WEFT_API_EP_OPTIONS_H
#define WEFT_API_EP_OPTIONS_H

#include "api/ep/ep.h"

extern struct fi_ops_ep weft_ep_ops; /* for any handle */
extern struct fi_ops_ep weft_no_ep_ops; /* every call is refused */

/* Answers fi_getopt with a value of `size` bytes. */
int weft_option_give(const void *value, size_t size, void *optval, size_t *optlen);

#endif
