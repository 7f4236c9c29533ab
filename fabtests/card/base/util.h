/* Small things that every part uses. */
#ifndef CARD_UTIL_H
#define CARD_UTIL_H

#include <err.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

enum {
	STATUS_USAGE = 2,
	STATUS_MISUSED = 70, /* the command succeeded, but broke a rule of the card */
	STATUS_BROKEN = 125, /* the model itself cannot go on */
};

enum { PAGE = 4096 };

static inline void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		err(STATUS_BROKEN, "cannot allocate %zu bytes", size);
	return memory;
}

#endif
