/* What the hub, which is measured, shares with the crowd: the process that holds its peers. */
#ifndef CROWD_H
#define CROWD_H

#include "card.h"

/* A peer sends each message back as it came. */
struct message {
	uint32_t peer;
	uint32_t number; /* counts from 0 for each peer */
};

struct crowd_board {
	int peers;
	struct sockaddr_in hub;
	_Atomic bool hub_is_named, ready; /* the latter, once the peers are named too */
	_Atomic long echoes; /* sent so far */
	struct sockaddr_in names[];
};

/* Ends the process unless the message is the next one of its peer. */
static inline void check_order(const struct message *message, uint32_t *next, int peers)
{
	MUST(message->peer >= (uint32_t)peers);
	if (message->number != next[message->peer]++) {
		fprintf(stderr, "peer %u: message %u came in the place of %u\n", message->peer,
			message->number, next[message->peer] - 1);
		exit(1);
	}
}

#endif
