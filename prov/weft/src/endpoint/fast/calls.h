/*
 * The calls of an endpoint that speaks weft's packets, for one buffer that needs one post. A file
 * includes this once, after a transport's inline.h, and so gets them for that transport's channels.
 * Each takes the lock and runs its body from proto/transmit.h, or else passes the call on.
 */
#ifndef WEFT_ENDPOINT_FAST_CALLS_H
#define WEFT_ENDPOINT_FAST_CALLS_H

#include "endpoint/fast/atomics.h"
#include "endpoint/fast/fast.h"
#include "endpoint/fast/rma.h"
#include "endpoint/fast/sends.h"

/* Puts these calls in a handle's tables, as far as its flags allow. */
static void tune(struct weft_handle *handle)
{
	tune_sends(handle);
	tune_rma(handle);
	tune_atomics(handle);
}

#endif
