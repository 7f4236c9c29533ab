/* Unreliable datagrams. */
#ifndef CARD_DATAGRAM_H
#define CARD_DATAGRAM_H

#include "nic/request.h"

/* The sender never learns what became of it. */
void datagram_deliver(const struct qp *sender, const struct request *request);

#endif
