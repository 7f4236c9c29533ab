/*
 * Starts operations on a link, reaps them and checks their data. Work goes in rounds of one size,
 * with a barrier at each edge. An empty message is an acknowledgement.
 */
#ifndef PERF_TRAFFIC_H
#define PERF_TRAFFIC_H

#include "link.h"

struct request {
	struct fi_context2 context;
	enum { TRANSMIT, RECEIVE, ACKNOWLEDGE } kind;
	bool busy;
	size_t slot;
};

/* What has happened in this round. */
struct tally {
	uint64_t started, completed; /* by this end */
	uint64_t received, serial_sum; /* messages from the other end */
	uint64_t acks_received;
};

struct traffic {
	struct link *link;
	enum op op;
	bool verify;
	size_t size;
	bool inject; /* in this round */
	struct tally tally;
	uint64_t counter; /* the value that the other end's atomic target must have */
	struct request *transmits, *receives, ack;
	struct request **spent; /* receives to post again */
	size_t spent_count;
	uint64_t idle_polls, idle_since;
};

void traffic_open(struct traffic *traffic, struct link *link);
/* After link_close, since the provider holds the contexts until then. */
void traffic_close(struct traffic *traffic);

void traffic_begin_round(struct traffic *traffic, size_t size);
/* Drives progress until the other end is done too, then checks the `incoming` operations. */
void traffic_end_round(struct traffic *traffic, uint64_t incoming);

/* Whether the window has room for `count` more operations. */
bool traffic_has_room(const struct traffic *traffic, uint64_t count);
/* Starts the next operation, which must have room. `flags` is for fi_sendmsg and its kin. */
void traffic_start(struct traffic *traffic, size_t endpoint, uint64_t flags);
void traffic_acknowledge(struct traffic *traffic);

/* Polls or sleeps once for completions. Fails if there have been none for --timeout. */
void traffic_wait(struct traffic *traffic);

#endif
