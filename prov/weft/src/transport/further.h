/* Which further ports a domain spreads its long messages over. */
#ifndef WEFT_TRANSPORT_FURTHER_H
#define WEFT_TRANSPORT_FURTHER_H

#include "transport/port.h"

/*
 * Copies up to `most` of the listed ports to `chosen`, and returns how many. `first` is the
 * domain's own, and points into the list. Each is another physical port of the same kind, as near
 * and at least as fast. Those on the first's subnet come first, and then the list's order counts,
 * going round from the first so that processes on different ports choose differently.
 */
size_t weft_further_choose(const struct weft_port *ports, size_t count,
			   const struct weft_port *first, struct weft_port *chosen, size_t most);

#endif
