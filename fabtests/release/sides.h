/*
 * Two processes, of which one loads the released plug-in and the other this tree's. Their folders
 * are $WEFT_TEST_RELEASED and $WEFT_TEST_CURRENT. Each case needs `.env = ""`, so that it starts
 * before libfabric has loaded any provider.
 */
#ifndef RELEASE_SIDES_H
#define RELEASE_SIDES_H

#include "support.h"

struct side {
	struct peer *other;
	struct node *node; /* set by side_open */
	bool released; /* this process runs the release */
	bool connects; /* in this round it asks for the connection, and the other side accepts */
	const void *arg;
};

/* What one side does while the other does its counterpart. */
typedef void part(struct side *side);

/* If a case sets this first, the shim gives these quirks to the device of this tree's side. */
extern const char *current_quirks;

/* Both processes run `round` twice, and each is the one that connects once. */
void with_the_release(part *round, const void *arg);

/* Opens side->node, and checks that the plug-in that serves it is the one that this side is for. */
struct node *side_open(struct side *side, const struct setup *setup);
/* Lets the two nodes reach each other as node->peer. On RDM the first transfer connects. */
void side_meet(struct side *side);

/* On a connection from each side, each side plays `initiator` while the other plays `target`. */
void converse(const struct setup *setup, part *initiator, part *target);

/* The target exposes a new buffer, and the initiator learns its address, key and length. */
struct buffer *side_expose(struct side *side, size_t len);
struct buffer side_learn(struct side *side);

#endif
