/* A channel that leads nowhere and is never up, for a connection that has no other just now. */
#ifndef WEFT_TRANSPORT_PLACEHOLDER_H
#define WEFT_TRANSPORT_PLACEHOLDER_H

#include "transport/transport.h"

/* It has no rail. It can fail, stop and close, but closing leaves its memory to the caller. */
void weft_placeholder_init(struct weft_channel *channel, struct weft_loop *loop,
			   const struct weft_channel_attr *attr);

#endif
