/* The order in which fork takes our process-wide locks, so that a child finds them all free. */
#ifndef WEFT_BASE_FORK_H
#define WEFT_BASE_FORK_H

#include <pthread.h>

/*
 * Innermost first: a thread that holds one of these may wait for those before it. They are the
 * priorities of constructors, because handlers run in the reverse of the order of registering.
 */
enum weft_fork_rank {
	WEFT_FORK_SHM = 101,
	WEFT_FORK_SIBLINGS,
	WEFT_FORK_HOSTLOCK,
	WEFT_FORK_MONITOR,
	WEFT_FORK_CACHES,
	WEFT_FORK_PROBE,
	WEFT_FORK_SERVICE,
};

#define WEFT_AT_FORK(rank, before, in_parent, in_child) \
	__attribute__((constructor(rank))) static void handle_forks(void) \
	{ \
		pthread_atfork(before, in_parent, in_child); \
	}

#endif
