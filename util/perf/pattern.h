/* Test data that carries its own serial number, so that it can be checked in any order. */
#ifndef PERF_PATTERN_H
#define PERF_PATTERN_H

#include <stddef.h>
#include <stdint.h>

void pattern_fill(void *data, size_t size, uint64_t serial);

/* As much of the serial number as `size` bytes can carry. */
uint64_t pattern_clip(uint64_t serial, size_t size);
uint64_t pattern_serial(const void *data, size_t size);

/* Fails, naming the first wrong byte, unless `data` is what pattern_fill makes of `serial`. */
void pattern_check(const void *data, size_t size, uint64_t serial);

#endif
