/*
 * A socket or a shared mapping that a forked child must not keep. With the socket it would hide its
 * parent's death, and through the mapping it could disturb its parent's channels.
 */
#ifndef WEFT_TRANSPORT_SHM_PRIVATE_H
#define WEFT_TRANSPORT_SHM_PRIVATE_H

#include "base/list.h"

/* A zeroed one holds nothing. In a child `fd` is -1, and `map` has zeroed pages of its own. */
struct weft_private {
	struct weft_list link;
	bool held;
	int fd;
	void *map;
	size_t len;
};

void weft_private_keep_socket(struct weft_private *item, int fd);
void weft_private_keep_map(struct weft_private *item, void *map, size_t len);

/* Leaves `from` holding nothing. */
void weft_private_move(struct weft_private *to, struct weft_private *from);

/* Closes or unmaps whatever it holds. */
void weft_private_drop(struct weft_private *item);

#endif
