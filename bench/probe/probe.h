/* What the parts of a probe share. A probe is these parts linked with one stack_*.c. */
#ifndef PROBE_H
#define PROBE_H

#include "../must.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { BURST = 16, DEVICE_WAIT_US = 60000, MAX_NODES = 256, MAX_PARKED = 1000 };
enum op { INJECT, SEND, WRITE, FETCH_ADD };
enum { SOURCE, RECEIVED, TARGET, FETCHED, BUFFER_KINDS };

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* The 8-byte operands of one burst. The stack registers all of it. */
extern uint64_t mem[BUFFER_KINDS][BURST];

struct address {
	char bytes[1024];
};

/* Unconnected endpoints with tag matching. Nodes are numbered from 0 as they are added. */
struct node_ops {
	/* `lean` trades speed for memory, so that MAX_NODES fit in one process. */
	void (*start)(bool lean);
	void (*add)(struct address *address);
	/* Returns the peer's number, for send. */
	int (*connect)(int node, const struct address *address);
	/* Makes no completion. Returns false if it must be tried again after a poll. */
	bool (*send)(int node, int peer, const void *buf, size_t len, uint64_t tag);
	/* At most MAX_PARKED may be waiting. */
	void (*receive)(int node, void *buf, size_t len, uint64_t tag);
	/* Returns how many receives completed. */
	int (*poll)(int node);
};

/* A sender (node 0) and a receiver (node 1, the sender's peer 0) in one process. */
struct stack {
	void (*open_pair)(void);
	/* Each posts the receives that `op` needs, then the operations. */
	void (*post_burst)(enum op op);
	void (*post_one)(enum op op);
	void (*post_chain)(enum op op); /* NULL if the stack has no chains */
	void (*reap)(int tx_count, int rx_count);
	/* Polls the receiver `times` times, and expects nothing. */
	void (*poll_empty)(int times);
	enum op last_op;
	const struct node_ops *nodes; /* NULL if the stack has no tags */
};

/* Returns NULL if this probe was not linked with the stack. */
const struct stack *stack_find(const char *name);

/* Called while counting: the sleep is left out. */
static inline void wait_for_device(void)
{
	CALLGRIND_TOGGLE_COLLECT;
	usleep(DEVICE_WAIT_US);
	CALLGRIND_TOGGLE_COLLECT;
}

/* meter.c: counts between start and stop, and reports under `name`. */
void meter_count_posts(void);
void meter_start(void);
void meter_stop(const char *name, int operations);

/* pair.c: runs the named cases, or all that the stack can. */
void pair_run(const struct stack *stack, char **names, int name_count);

/* hub.c */
void hub_run_peers(const struct node_ops *nodes, int most_peers);
void hub_run_flood(const struct node_ops *nodes);

#endif
