/* The fast paths for queue pairs whose rings weft writes itself. */
#include "transport/verbs/mlx5/inline.h"

#include "endpoint/fast/calls.h"

void weft_fast_tune_mlx5(struct weft_handle *handle)
{
	tune(handle);
}
