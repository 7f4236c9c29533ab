/* A run saved as JSON. weft-perf(1) specifies the format. */
#ifndef PERF_SAVED_H
#define PERF_SAVED_H

#include "measure.h"

enum { MAX_RESULTS = 64 };

/* Fails at once if `path` could not be written, and leaves an existing file as it is. */
void saved_check_path(const char *path);
void saved_write(const char *path, const struct link *link, const struct result *results,
		 size_t count);

/* The main figure of a saved run, by size. */
struct curve {
	enum test test;
	char label[160];
	size_t count;
	struct point {
		double size, value;
	} points[MAX_RESULTS];
};

void saved_read(const char *path, struct curve *curve);

#endif
