/* The fast paths of a plain endpoint that posts through verbs. */
#define DIRECT false
#include "endpoint/msg/calls.h"

void weft_plain_tune(struct weft_handle *handle)
{
	if (weft_engine_is_direct(weft_engine_on(handle->ep->loop)))
		weft_plain_tune_mlx5(handle);
	else
		tune(handle);
}
