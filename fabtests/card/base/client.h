/* The caller's side of the protocol. */
#ifndef CARD_CLIENT_H
#define CARD_CLIENT_H

#include <stdbool.h>

#include "base/protocol.h"

struct answer {
	struct card_reply reply;
	size_t length; /* of the reply's data */
	int fd; /* or -1 */
};

/* Sends the request with `length` bytes of its data, and waits. Returns 0 or an errno. */
int client_call(struct card_request *request, size_t length, struct answer *answer);

/* Whether this process has called the card. */
bool client_is_connected(void);

/* Where this process is in the fabric. */
unsigned int client_host(void);
unsigned int client_host_ports(void);

#endif
