/* What the bodies of proto/transmit.h may do on a connection, worked out ahead of the calls. */
#ifndef WEFT_PROTO_SHORTCUTS_H
#define WEFT_PROTO_SHORTCUTS_H

#include "base/util.h"

struct weft_conn;

/* Anything shorter can be a single post. */
struct weft_sizes {
	size_t send, write;
};

/* What one copy of proto/transmit.h may do. All is zero unless that copy serves the channel. */
struct weft_shortcuts {
	struct weft_sizes any, injected;
	bool atomics;
};

/* Sets them, after the params or the fence have changed. */
void weft_conn_tune(struct weft_conn *conn);

#endif
