/* A run saved as JSON. weft-perf(1) specifies the format. */
#ifndef PERF_SAVED_H
#define PERF_SAVED_H

#include "measure.h"

#define SAVED_FORMAT "weft-perf"

/* Raised when a field goes or changes its meaning, and not when one is added. */
enum { SAVED_VERSION = 1 };
enum { MAX_RESULTS = 64 };

/* Fails at once if `path` could not be written, and leaves an existing file as it is. */
void saved_check_path(const char *path);
void saved_write(const char *path, const struct link *link, const struct result *results,
		 size_t count);

#endif
