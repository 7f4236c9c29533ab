/* The provider's fast paths, compiled for the mock's channels. */
#include "transport/dynamic.h"

/* Low enough that both copies of each send are run. */
#undef WEFT_TX_SHORT
#define WEFT_TX_SHORT 100

#include "endpoint/fast/calls.h"
#include "mock.h"

void mock_use_fast_paths(struct fid_ep *ep)
{
	tune(weft_handle_of(ep));
}
