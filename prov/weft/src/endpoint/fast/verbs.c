/* The fast paths for queue pairs. */
#include "transport/verbs/inline.h"

#include "endpoint/fast/calls.h"

void weft_fast_tune_verbs(struct weft_handle *handle)
{
	if (weft_engine_is_direct(weft_engine_on(handle->ep->loop)))
		weft_fast_tune_mlx5(handle);
	else
		tune(handle);
}
