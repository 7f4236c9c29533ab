/*
 * The socket between the two ends, for settings, addresses, barriers and results. A process has
 * one. Every call fails, with the other end's reason, if that end has given up or gone.
 */
#ifndef PERF_CONTROL_H
#define PERF_CONTROL_H

#include "options.h"

#include <stddef.h>

/* Connects, accepts or forks, as the options say. Returns true on the client. */
bool control_open(const struct options *options);
void control_close(void);

/* The numeric address of this end of the socket, or NULL with --local. */
const char *control_local_address(void);

void control_send(const void *data, size_t size);
/* Blocks. Returns the size of what came, which is at most `room`. */
size_t control_receive(void *data, size_t room);

/* Each end sends its `count` numbers and receives the other's. With none, it is a barrier. */
void control_swap(const uint64_t *ours, uint64_t *theirs, size_t count);

bool control_has_message(void);
/* Fails if the other end has hung up. */
void control_check(void);

#endif
