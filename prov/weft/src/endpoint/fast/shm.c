/* The fast paths for shared memory. */
#include "transport/shm/inline.h"

#include "endpoint/fast/calls.h"

void weft_fast_tune_shm(struct weft_handle *handle)
{
	tune(handle);
}
