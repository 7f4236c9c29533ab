/* Waits for descriptors. */
#ifndef CARD_WATCH_H
#define CARD_WATCH_H

#include "base/util.h"

struct watch {
	int fd;
	void (*ready)(struct watch *watch);
};

/* With no events, `ready` is called only when the other end has closed. */
void watch_start(struct watch *watch, int fd, uint32_t events, void (*ready)(struct watch *watch));

/* Closes the descriptor. Only a watch's own `ready` may do this. */
void watch_end(struct watch *watch);

/* Waits for up to so many nanoseconds. Returns whether anything was ready. */
bool watches_serve(int64_t timeout);

#endif
