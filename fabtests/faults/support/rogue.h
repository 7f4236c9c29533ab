/*
 * A peer made of bare rdma_cm and verbs, which sends the bytes that a test gives it. It shares no
 * code with the provider: the layouts are those of docs/wire.md.
 */
#ifndef FAULTS_ROGUE_H
#define FAULTS_ROGUE_H

#include <rdma/rdma_cma.h>

#include "support.h"

enum { EAGER = 1, MORE, OFFER, PULL, CHUNK, DONE, ATOMIC, REPLY, NOTICE, CREDIT, READY = 13 };
enum { GREETING_VERSIONS = 1, GREETING_KIND = 2, GREETING_USER_LENGTH = 3 }; /* offsets */
enum { GREETING_PACKET_SIZE = 4, GREETING_EAGER_SIZE = 8, GREETING_CREDITS = 12 };
enum { ROGUE_PORT = 9, ROGUE_BUFFER = 20480, ROGUE_RECEIVES = 16 };

struct bytes {
	uint8_t data[ROGUE_BUFFER];
	size_t len;
};

/* Append a little-endian integer; change one in place; read one. */
void bytes_add(struct bytes *bytes, uint64_t value, size_t size);
void bytes_set(struct bytes *bytes, size_t offset, uint64_t value, size_t size);
uint64_t bytes_get(const struct bytes *bytes, size_t offset, size_t size);

/* A sound handshake for the running kind. */
struct bytes rogue_greeting(void);

/* A packet, field by field. Its body is `body` bytes of ones. */
struct packet {
	uint8_t type, flags;
	uint16_t segments; /* as the header claims; `segment` follows once if it has a length */
	uint32_t number;
	uint64_t word;
	uint64_t total; /* in an OFFER */
	struct fi_rma_iov segment;
	size_t body;
	size_t cut; /* if not 0, only so many bytes are sent */
};

struct rogue {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;
	struct ibv_pd *pd;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_mr *mr;
	struct ibv_mr *beacon; /* on iWARP: the last byte of `memory` */
	struct window their_beacon;
	uint8_t memory[1 + ROGUE_RECEIVES][ROGUE_BUFFER];
};

/* Asks `victim`, a node that listens or an RDM node, for a connection. */
struct rogue *rogue_ask(struct node *victim, const struct bytes *greeting);
/* The same with a sound handshake, accepted by `node`, which then has the rogue as its peer. */
struct rogue *rogue_connect(struct node *node);
void rogue_expect(struct rogue *rogue, enum rdma_cm_event_type type);
void rogue_close(struct rogue *rogue);

/* Both return whether the request was acknowledged. */
bool rogue_send(struct rogue *rogue, struct packet packet);
bool rogue_post(struct rogue *rogue, enum ibv_wr_opcode opcode, size_t len, struct window window);

/* Waits for a packet of this type, passing over others. */
struct bytes rogue_receive(struct rogue *rogue, uint8_t type);

#endif
