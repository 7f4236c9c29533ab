/* The fast paths for queue pairs. */
#include "transport/verbs/inline.h"

#include "endpoint/fast/calls.h"

void weft_fast_tune_verbs(struct weft_handle *handle)
{
	tune(handle);
}
