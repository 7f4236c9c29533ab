/* The part of the short ways that is kept out of line. */
#include "core/quick.h"

ssize_t weft_quick_fail(bool biased, struct weft_ep *ep, int err)
{
	weft_gate_quit(ep->gate, biased);
	return err;
}
