/* One end's buffers, on the host or on a GPU. Each call fails with one line. */
#ifndef PERF_MEMORY_H
#define PERF_MEMORY_H

#include <stddef.h>
#include <stdint.h>

enum { MEMORY_HOST = -1 };

struct memory {
	int gpu; /* or MEMORY_HOST */
	char *base;
	size_t size;
	char *scratch; /* for a GPU: room on the host for the longest transfer */
};

/* Before libfabric is asked for anything, so that a missing GPU is named as the cause. */
void memory_choose(struct memory *memory, int gpu);
void memory_open(struct memory *memory, size_t size, size_t longest);
void memory_close(struct memory *memory);

/* pattern_fill, wherever `data` is. */
void memory_fill(const struct memory *memory, void *data, size_t size, uint64_t serial);

/* The bytes where the CPU can read them, until the next call. */
const void *memory_view(const struct memory *memory, const void *data, size_t size);

#endif
