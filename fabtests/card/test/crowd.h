/* Many light RDM peers in a process of their own: endpoints that share one receive context. */
#ifndef CARD_TEST_CROWD_H
#define CARD_TEST_CROWD_H

#include "harness.h"

/* Opens one more. `first` is NULL for the first. */
struct node *crowd_add(struct node *first, uint64_t caps);

/* Moves this process to another modelled host. Call it before the first use of libfabric. */
void move_to_host(unsigned int host);

/* What the card says that this process has pinned. */
size_t pinned_now(void);

/* Sets the locked-memory limit, and gives up any exemption. Call it before opening a node. */
void limit_pinning(size_t bytes);

#endif
