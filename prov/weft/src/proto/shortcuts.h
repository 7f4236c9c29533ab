/* What the bodies of proto/transmit.h may do on a connection, worked out ahead of the calls. */
#ifndef WEFT_PROTO_SHORTCUTS_H
#define WEFT_PROTO_SHORTCUTS_H

#include "base/util.h"

struct weft_conn;

/* From this length, an eager message goes straight from a buffer that has a descriptor. */
enum { WEFT_ZERO_COPY_MIN = 8192 };

/* Anything shorter can be a single post. */
struct weft_sizes {
	size_t send, write; /* inline */
	uint32_t long_send, long_access;
};

/* What one copy of proto/transmit.h may do. All is zero unless that copy serves the channel. */
struct weft_shortcuts {
	struct weft_sizes any, injected;
	bool atomics; /* by the target's device */
};

/* Sets them, after the params or the fence have changed. */
void weft_conn_tune(struct weft_conn *conn);

#endif
