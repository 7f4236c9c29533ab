/*
 * RDM endpoints on the mock transport, used through libfabric's calls, beside a plain model of what
 * they must do. Every operation is noted here, and every CQ entry is checked against that note.
 */
#ifndef WEFT_TEST_MODEL_MODEL_H
#define WEFT_TEST_MODEL_MODEL_H

#include "../mock/mock.h"
#include <rdma/fi_ext_weft.h>
#include <sys/uio.h>

enum {
	ANY_NODE = -1,
	OPS_MAX = 4096,
	PIECES = 4,
	EAGER_LEAST = 4096, /* no setting makes a message of this length a rendezvous */
	LONGEST = 48 * 1024,
	AREA = 24 * 1024,
	CELLS = 4,
	MULTI_LEAST = 64, /* FI_OPT_MIN_MULTI_RECV */
};

enum op_kind { OP_SEND, OP_WRITE, OP_READ, OP_ATOMIC, OP_RECV, OP_MULTI, OP_PART, OP_PEEK };

/* What the model knows of a message. */
enum fate { UNSENT, SKIPPED, ARRIVING, UNEXPECTED, CLAIMED, TAKEN };

struct op {
	enum op_kind kind;
	int id, node, peer;
	uint64_t flags; /* FI_MSG or FI_TAGGED, and those of the call */
	uint64_t tag, ignore;
	size_t len, count;
	struct iovec
		iov[PIECES]; /* each allocated alone, and freed as soon as the operation ends */
	struct fid_mr *mrs[PIECES]; /* of those, if the calls are given descriptors */
	void *desc[PIECES];
	bool silent; /* an inject, which has no entry unless it fails */
	bool ended, cancelled; /* the latter: the test has asked for that */
	int cancelled_at; /* of a transmit: the first id that was given out after that */
	bool discarded; /* its endpoint was closed */
	int err;
	struct op *fence; /* the latest transmit to this peer that has FI_FENCE; perhaps itself */
	struct weft_list link; /* among a node's posted receives or unexpected messages */

	/* Of a message. */
	enum fate fate;
	size_t missing; /* bytes that have yet to reach the receiver's provider */
	bool offered;

	/* Of a receive or a peek. */
	struct op *message;
	struct op *whole; /* of a part */
	size_t used, parts; /* of a multi-receive buffer */
	bool retired;

	/* Of an access. */
	uintptr_t remote;
	void *expected; /* what it must fetch, if that is known */
	uint64_t operand; /* for the call that doesn't copy it */
	bool doomed, noticed;
};

/* What a node lets others reach. Each has its own share, so the model needs no global order. */
struct memory {
	uint64_t sum, bits; /* but all add to the first, and flip bits of the second */
	struct share {
		uint64_t wide[CELLS];
		uint32_t narrow[CELLS];
		uint8_t area[AREA];
	} shares[MOCK_NODES];
};

struct node {
	int id;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_cntr *transmits; /* may be NULL */
	struct fid_ep *ep; /* NULL while it is closed */
	struct fid_mr *mr;
	struct memory *memory, *shadow; /* as it is, and as it will be */
	bool computing; /* the test makes no call on it */
	struct weft_list posted, unexpected;
	size_t unexpected_count;
	size_t silent_errors; /* error entries with no context, since the endpoint opened */
	struct path {
		struct op *arriving, *fence;
		size_t bytes_read; /* that notices have told of */
		int next; /* no send with a lower id is still to arrive */
	} from[MOCK_NODES];
};

struct world {
	struct node nodes[MOCK_NODES];
	int count;
	struct op ops[OPS_MAX];
	int op_count, oldest; /* none before `oldest` is still open */
	size_t entries; /* read from any CQ */
	bool harmed[MOCK_NODES][MOCK_NODES]; /* operations between these two may fail */
	bool tainted[MOCK_NODES]
		    [MOCK_NODES]; /* they have been harmed, so their shares are unknown */
	bool garbled[MOCK_NODES][MOCK_NODES]; /* the second may have ignored what the first sent */
};

extern struct world world;

#define each_node(it) for (struct node *it = world.nodes; it < world.nodes + world.count; it++)
#define each_op_from(first, it) \
	for (struct op *it = world.ops + (first); it < world.ops + world.op_count; it++)
#define each_op(it) each_op_from (0, it)
#define each_recent_op(it) each_op_from (world.oldest, it)

/* node.c. Node N is at index N of every address vector. Attributes are drawn from the seed. */
void world_open(int count);
void world_close(void);
void node_close(int id); /* only its endpoint */
void node_reopen(int id); /* at the same name */
void node_reinsert(int id, int peer); /* removes that address, and inserts it again */
void node_check_counter(int id);
struct fi_weft_stats node_stats(int id);

/* Lets operations between the two fail, until world_recover. */
void world_harm(int a, int b);

/* op.c */
struct op *op_new(enum op_kind kind, int node, int peer, uint64_t flags);
void op_give_buffers(struct op *op, size_t len, size_t count);
void op_free_buffers(struct op *op);
void op_end(struct op *op, int err);
const uint8_t *op_payload(const struct op *op);
void op_fill(struct op *op, const uint8_t *bytes);
bool op_holds(const struct op *op, const uint8_t *bytes, size_t len);
struct op *op_transmitted(struct op *op, ssize_t result); /* NULL after -FI_EAGAIN */
void op_cancel(struct op *op);

static inline bool op_transmits(const struct op *op)
{
	return op->kind <= OP_ATOMIC;
}

/* Whether it is a peek whose claimed message is still to be taken. */
static inline bool op_has_claim(const struct op *op)
{
	return op->ended && !op->discarded && op->flags & FI_PEEK && op->flags & FI_CLAIM &&
	       op->message;
}

/* messages.c. The form of the call is drawn from the seed. A send gives NULL for -FI_EAGAIN. */
struct op *message_send(int from, int to, size_t len, uint64_t tag, uint64_t flags);
struct op *message_inject(int from, int to, size_t len, uint64_t tag, uint64_t flags);
struct op *message_receive(int node, int from, size_t len, uint64_t tag, uint64_t ignore,
			   uint64_t flags);
struct op *message_peek(int node, int from, uint64_t tag, uint64_t ignore, uint64_t flags);
void message_take_claimed(struct op *peek, size_t len, bool discard);

/* matcher.c: the reference for matching, which sees each packet as the provider does. */
void matcher_on_packet(int from, int to, const uint8_t *data, size_t len);
void matcher_post(struct op *receive);
void matcher_peek(struct op *peek);
void matcher_cancel(struct op *receive);

/* accesses.c. Each does one, drawn from the seed. */
void access_rma(int from, int to, uint64_t flags);
void access_atomic(int from, int to, uint64_t flags);
void access_with_wrong_key(int from, int to);
void access_check_memory(void);

/* forge.c. Has the first node seem to send the second a packet that breaks the protocol. */
void forge_packet(int from, int to);

/* entries.c. Reads the CQ once, and checks what it gives. */
void node_poll(int id);

/* play.c. How often each thing is done, beside the others. */
struct mix {
	unsigned sends, receives, multi_receives, peeks, cancels, rma, atomics, reinserts;
	unsigned cuts, refusals, wrong_keys, forgeries, restarts; /* all aimed at the victim */
	unsigned fences; /* in a hundred transmits */
	unsigned long_messages; /* likewise */
	int victim;
	bool to_others; /* no node transmits to itself */
};

void world_play(const struct mix *mix, unsigned actions);

/* drive.c. A little of the network, of polling and of time. */
void world_turn(void);

/* Turns until nothing more happens, however long one waits. It posts nothing. */
void world_rest(void);

/* Receives every message, cancels what is left, and checks how each operation has ended. */
void world_drain(void);

/* Has one message sent and received. */
void world_connect(int from, int to);

/* Mends every link and node, drains, and checks that every node then reaches every other. */
void world_recover(void);

#endif
