/* Reads a saved run, as weft-perf wrote it or as an editor or another tool saved it again. */
#ifndef PERF_CURVE_H
#define PERF_CURVE_H

#include "options.h"

#include <stddef.h>

/* The main figure of a saved run, in order of size. */
struct curve {
	enum test test;
	char *label; /* UTF-8 */
	size_t count;
	struct point {
		double size, value;
	} * points;
};

/* The label starts with `name`. Exits with one line, which names the field, if the file is bad. */
void curve_read(struct curve *curve, const char *path, const char *name);
void curve_free(struct curve *curve);

#endif
