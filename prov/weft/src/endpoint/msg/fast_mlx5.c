/* The fast paths of a plain endpoint whose rings weft writes itself. */
#define DIRECT true
#include "endpoint/msg/calls.h"

void weft_plain_tune_mlx5(struct weft_handle *handle)
{
	tune(handle);
}
