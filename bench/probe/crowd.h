/* The crowd: a second process that holds a hub's peers, so that only the hub is measured. */
#ifndef CROWD_H
#define CROWD_H

#include "probe.h"

/* The probe's commands that make it a crowd. */
#define CROWD_LEAN "lean-crowd"
#define CROWD_PLAIN "crowd"

enum { FLOOD_MESSAGES = 100000, FLOOD_SIZE = 1024 };

void crowd_spawn(char **argv, const char *command);
void crowd_dismiss(void);
void crowd_serve(const struct node_ops *nodes, bool lean);

/* Adds a node that knows the hub, and returns its address. */
void crowd_add(const struct address *hub, struct address *added);

/*
 * Orders that run while the hub carries on; crowd_wait ends each.
 * Echo: for each tag below `count`, node (first + tag) % nodes returns the hub's message.
 * Flood: node 0 sends FLOOD_MESSAGES with tag 0, then an empty one with tag 1.
 */
void crowd_echo(int first, int count);
void crowd_flood(void);
/* Returns false if the order is still running after `milliseconds` (-1: no limit). */
bool crowd_wait(int milliseconds);

#endif
