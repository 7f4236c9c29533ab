/*
 * Finds this process's mappings, in rising order. From Linux 6.11 the kernel looks each one up.
 * Before that, every mapping below it has to be read too.
 */
#ifndef WEFT_MEM_MAPS_H
#define WEFT_MEM_MAPS_H

#include "base/util.h"
#include <stdio.h>

struct weft_span {
	uintptr_t start, end;
};

struct weft_mapping {
	struct weft_span span;
	bool anonymous; /* and private */
	bool writable;
	bool reserved; /* it allows no access */
	bool heap; /* brk moves its end */
};

struct weft_maps {
	FILE *file;
	size_t lines; /* read so far */
	char *line;
	size_t line_size;
};

bool weft_maps_open(struct weft_maps *maps);
void weft_maps_close(struct weft_maps *maps);

/* Finds the first mapping that ends above `addr`, which must lie past the last one found. */
bool weft_maps_next(struct weft_maps *maps, uintptr_t addr, struct weft_mapping *mapping);

#endif
