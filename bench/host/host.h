/* What the parts of the host probe share. It times tagged messages between two processes. */
#ifndef HOST_H
#define HOST_H

#include "../must.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_WINDOW = 64, ADDRESS_SIZE = 4096, CASE_COUNT = 6 };

/* In a round, process 0 sends a window of messages and process 1 answers once. */
struct test_case {
	const char *name;
	size_t size;
	int window; /* 1 is a ping-pong */
	int rounds; /* in one timing: a millisecond or two */
};

/* One process's end of a way to the other. Both processes open and time the same stacks in step. */
struct stack {
	/* Each adds to `outstanding` if it is not yet complete. Tags go up to MAX_WINDOW. */
	void (*send)(struct stack *stack, void *buf, size_t len, int tag);
	void (*receive)(struct stack *stack, void *buf, size_t len, int tag);
	/* Takes what has completed from `outstanding`. */
	void (*poll)(struct stack *stack);
	/* Returns nanoseconds for each message. Only process 0's result means anything. */
	double (*time)(struct stack *stack, const struct test_case *test, int rounds);
	void (*close)(struct stack *stack); /* may be NULL */
	size_t max_size;
	int max_window;
	int outstanding;
};

/* rounds.c */
extern const struct test_case cases[CASE_COUNT];
extern int rank;
/* Pins this process to the first or second core that it may use, and sets its buffers up. */
void rounds_prepare(int own_rank);
/* Runs a tenth as many rounds untimed, and then these. */
double rounds_time(struct stack *stack, const struct test_case *test, int rounds);

/* pair.c: forks, and returns in both processes. If either fails, the other ends too. */
void pair_start(void);
/* Returns zeroed memory that the two processes will share. Call it before pair_start. */
void *pair_share(size_t size);
/* Gives this process's address, and gets the other's. */
void pair_swap(char address[ADDRESS_SIZE]);
/* rounds_time for a stack of the pair. It returns once neither process needs the other to poll. */
double pair_time(struct stack *stack, const struct test_case *test, int rounds);
/* Returns this process's exit status. */
int pair_finish(void);

/* stack_ring.c: cache lines and no matching, the limit for 8 bytes. Create it before pair_start. */
struct stack *ring_create(void);

/* stack_ofi.c, stack_ucx.c */
struct stack *ofi_open(const char *provider);
struct stack *ucx_open(void);

/*
 * relay.c: a process has room for only one MPI, so an MPI job is timed on the pair's behalf. Each
 * process wakes the rank on its core, through named pipes in `folder`, and sleeps until it answers.
 */
struct stack *relay_open(const char *folder);
/* The rank's side. Returns when the pair has closed the pipes. */
void relay_serve(const char *folder, struct stack *stack);

#endif
