/* The commonest operations on whole buffers, to and from node->peer. The buffer is the context. */
#ifndef HARNESS_TRAFFIC_H
#define HARNESS_TRAFFIC_H

#include "buffer.h"

void post_send(struct node *node, struct buffer *buffer);
void post_recv(struct node *node, struct buffer *buffer);
void post_tsend(struct node *node, struct buffer *buffer, uint64_t tag);
void post_trecv(struct node *node, struct buffer *buffer, uint64_t tag);
void post_write(struct node *node, struct buffer *local, const struct buffer *remote);
void post_read(struct node *node, struct buffer *local, const struct buffer *remote);

/* Send the pattern for seed, or receive and check it, and wait for the completion. */
void send_pattern(struct node *node, size_t len, uint64_t seed);
void recv_pattern(struct node *node, size_t len, uint64_t seed);

/* Moves one message between two nodes of this thread and checks it at both ends. */
#define transfer(from, to, len) TRACED(transfer_message(from, to, len))
void transfer_message(struct node *from, struct node *to, size_t len);

#endif
