/* Making and ending connections, and resolving datagram services. Calls return 0 or an errno. */
#ifndef CARD_CONNECT_H
#define CARD_CONNECT_H

#include "cm/id.h"

int connect_request(struct id *id, const struct rdma_ucm_conn_param *parameters);
int connect_accept(struct id *id, const struct rdma_ucm_conn_param *parameters);
int connect_reject(struct id *id, const struct rdma_ucm_reject *rejection);

/* The requester is ready. */
int connect_establish(struct id *id);

/* Data has come before the requester said so. */
int connect_notify(struct id *id);

int connect_disconnect(struct id *id);

/* The identifier is about to be destroyed. */
void connect_abandon(struct id *id);

#endif
