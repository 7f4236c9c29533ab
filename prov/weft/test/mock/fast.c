/* The provider's fast paths, compiled for the mock's channels. */
#include "transport/dynamic.h"

#include "endpoint/fast/calls.h"
#include "mock.h"

void mock_use_fast_paths(struct fid_ep *ep)
{
	tune(weft_handle_of(ep));
}
