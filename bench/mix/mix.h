/* The calls that MPI and OpenSHMEM libraries make. A probe is main.c linked with one stack_*.c. */
#ifndef MIX_H
#define MIX_H

#include "../must.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { MAX_BURST = 16, MAX_SIZE = 256 << 10, AREA_SIZE = 2 * MAX_SIZE, DEVICE_WAIT_US = 80000 };
enum op { SEND, UNEXPECTED, PUT, GET, ADD, CSWAP };

/* A receive ignores this bit of the tag, as MPICH's do. */
#define IGNORED_BIT (1ULL << 62)

struct mix {
	const char *name;
	enum op op;
	size_t size;
	int burst;
};

/* Operation i of a burst uses the i-th piece of each area. Only `target` is registered. */
extern char *source, *sink, *target;
extern uint64_t compare;
/* Operations that have yet to complete. The stack keeps the count. */
extern int outstanding;

/* Both ends live in this process. */
struct stack {
	void (*receive)(const struct mix *mix, int i);
	void (*transmit)(const struct mix *mix, int i);
	void (*flush)(const struct mix *mix);
	/* Returns 0 if nothing happened. */
	int (*poll)(void);
	bool has_messages;
};

/* Returns false if this probe was not linked with the stack. */
bool stack_open(struct stack *stack, const char *name);

/* Called while counting: the sleep is left out. */
static inline void wait_for_device(void)
{
	CALLGRIND_TOGGLE_COLLECT;
	usleep(DEVICE_WAIT_US);
	CALLGRIND_TOGGLE_COLLECT;
}

#endif
