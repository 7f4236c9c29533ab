/*
 * Memory that one user's processes share by name. It lasts while any of them has it open: the last
 * to close removes it, and what a crash leaves behind is made afresh.
 */
#ifndef WEFT_BASE_SHARED_H
#define WEFT_BASE_SHARED_H

#include "base/util.h"
#include <limits.h>

struct weft_shared {
	void *base;
	size_t len;
	int fd;
	pid_t opener;
	char path[NAME_MAX + 1];
};

/*
 * Returns 0 if it exists, whatever its length. If not, makes it of `len` zeroed bytes and returns
 * 1; others then wait in this call until weft_shared_publish. With `len` 0 it gives -FI_ENOENT.
 */
int weft_shared_open(struct weft_shared *shared, const char *name, size_t len);
void weft_shared_publish(struct weft_shared *shared);
void weft_shared_close(struct weft_shared *shared);

/* Returns an error, or a number below `count` that is ours alone until we close or die. */
int weft_shared_claim(struct weft_shared *shared, int count);

#endif
