/* The model's own tests use plain verbs. Each case has a card to itself. */
#ifndef CARD_TEST_SUPPORT_H
#define CARD_TEST_SUPPORT_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>

#include "harness.h"

enum { MEMORY_SIZE = 1 << 18, QKEY = 7, RNR_FOR_EVER = 7 };

/*
 * A case's first line. It runs the case again, under with-card with these options.
 * With ON_CARD_MISUSING, the card must also fail the run with a complaint that has this text.
 */
#define ON_CARD(options) on_card(__func__, options, NULL)
#define ON_CARD_MISUSING(text) on_card(__func__, "", text)
void on_card(const char *name, const char *options, const char *complaint);

/* For a case's `.env`, which may add further settings: weft's RDM peers use the card. */
#define ON_DEVICE "FI_WEFT_SHM=no "

/* Runs with-card within the run. */
void card_control(const char *options);
uint64_t card_count(const char *name);

/* What is left zero gets a default. */
struct shape {
	unsigned int device, cq_entries;
	bool datagram, shared, signals_all, no_rnr_retry;
};

/* A queue pair, with all that it needs. */
struct end {
	struct shape shape;
	struct ibv_context *context;
	struct ibv_comp_channel *channel;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint8_t *memory;
	uint16_t lid;
};

struct ends {
	struct end *a, *b;
};

#define END(...) end_open(&(struct shape){ __VA_ARGS__ })
#define ENDS(...) ends_join(END(__VA_ARGS__), END(__VA_ARGS__))

struct end *end_open(const struct shape *shape);
struct ibv_qp *end_create_qp(struct end *end);

/* Takes it to RTS. Its peer has died if it answers nothing for some 30 ms. */
void end_connect(struct end *end, uint16_t lid, uint32_t qp_number);
struct ends ends_join(struct end *a, struct end *b);

/* Requests use the start of their end's memory, unless they have a list. */
void post(struct end *end, size_t length, struct ibv_send_wr *request);
void post_receive(struct end *end, size_t offset, size_t length);

#define POST_WR(end, length, ...) post(end, length, &(struct ibv_send_wr){ __VA_ARGS__ })
#define SEND_WR(end, length) \
	POST_WR(end, length, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED)
#define RDMA_WR(end, operation, length, address, key) \
	POST_WR(end, length, .opcode = operation, .send_flags = IBV_SEND_SIGNALED, \
		.wr.rdma = { (uintptr_t)(address), key })

#define COMPLETION(end, status) TRACED(next_completion(end, status))
struct ibv_wc next_completion(struct end *end, enum ibv_wc_status status);

#define EXPECT_ASYNC(end, type) TRACED(expect_async(end, type))
void expect_async(struct end *end, enum ibv_event_type type);

/* Waits until the card has done all that it can do at once. */
void settle(void);
bool is_idle(struct end *end);
bool is_readable(int fd);

void fill(uint8_t *data, size_t length, unsigned int seed);
bool is_filled(const uint8_t *data, size_t length, unsigned int seed);

#endif
