/* The messages that connection managers exchange, and their way across the fabric. */
#ifndef CARD_MESSAGE_H
#define CARD_MESSAGE_H

#include "cm/id.h"

enum message_type { REQ, REP, RTU, REJ, DREQ, DREP };

/* A message and its repeats span this many intervals before its sender gives up. */
enum { MESSAGE_TRIES = 16 };

struct message {
	struct timer timer;
	enum message_type type;
	uint32_t from, to; /* identifiers; `to` is 0 until the sender has heard from its peer */
	struct port *from_port, *to_port;
	unsigned int tries_left;
	uint16_t space;
	bool datagram;
	union address source, destination;
	uint32_t psn;
	uint8_t service_level; /* of a request */
	struct rdma_ucm_ece ece;
	int reason;
	struct rdma_ucm_conn_param parameters;
	bool (*arrive)(const struct message *message); /* false if it is to come again */
};

/* It arrives later, never from within this call. A lost one is repeated while it has tries. */
void message_send(const struct message *message);

#endif
