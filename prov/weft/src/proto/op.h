/*
 * An operation that takes more than one call to finish. It waits its turn on a connection, is
 * stepped until it has posted everything, and ends when nothing holds it. Under the lock.
 */
#ifndef WEFT_PROTO_OP_H
#define WEFT_PROTO_OP_H

#include "base/multimap.h"
#include "proto/conn.h"

enum {
	WEFT_COPY_MAX = WEFT_INJECT_SIZE,
	WEFT_AWAIT_PEER = 1, /* from a step: call again when credits or an answer have come */
};

struct weft_op;

/*
 * Posts as much as it can. Returns 0 when the operation may leave its queue, -FI_EAGAIN to be
 * called again after a poll, WEFT_AWAIT_PEER, or an error that fails this operation alone.
 */
typedef int weft_step(struct weft_op *op);

struct weft_op {
	struct weft_list link; /* in `urgent` or `backlog` */
	struct weft_list awaiting; /* in `replies`, `offers` or `streams` */
	struct weft_conn *conn;
	weft_step *step;
	void (*end)(struct weft_op *op); /* reports it; NULL for a control packet */
	unsigned holds; /* one for each of those lists, and for each request that is in flight */
	bool started; /* it has posted something */
	bool cancellable; /* it is in the rx context's `backlogged` */
	struct weft_multimap_node by_context;
	int err;
	struct weft_status status; /* with `err` */
	size_t offset; /* how far the step has come */
	int64_t fence; /* with FI_FENCE, how many requests must have ended; -1 until known */
	void *copy; /* from the rx context's pool; from malloc with WEFT_GPU and no FI_INJECT */
	size_t region_count;
	struct weft_region *regions[WEFT_IOV_LIMIT]; /* of xfer.local, where there is one */
	bool pinned[WEFT_IOV_LIMIT]; /* that region is ours to give back to the cache */
	union {
		struct weft_packet control;
		struct {
			struct weft_hash_node node;
			struct weft_window *windows[WEFT_IOV_LIMIT];
			size_t window_count; /* how many are set, some perhaps to NULL */
			bool taken; /* the peer has it all */
			size_t wanted; /* bytes that the peer has pulled */
			struct weft_list stripes; /* that it lends on further rails */
			struct weft_work standby; /* parked until the peer pulls */
		} offer;
		struct {
			struct weft_receive *receive;
			struct weft_message message;
		} fetch;
		struct {
			uint64_t guess, found;
			bool tried;
			struct weft_gpu_result *result; /* of any atomic with WEFT_GPU */
		} swap;
		struct {
			int64_t mark; /* how many requests came before it */
			size_t confirmed; /* segments */
			bool asked, bridged;
		} gpu;
	};
	uint64_t small_copy[16];
	struct weft_xfer xfer;
};

/* Sets what ending an operation needs. It has one hold. */
WEFT_INLINE void weft_op_init(struct weft_op *op, struct weft_conn *conn,
			      void (*end)(struct weft_op *op), uint64_t flags)
{
	op->conn = conn;
	op->end = end;
	op->holds = 1;
	op->err = 0;
	op->copy = NULL;
	op->region_count = 0;
	op->xfer.flags = flags;
}

/* Returns an operation with xfer.flags set and nothing else of xfer; or NULL. */
struct weft_op *weft_op_alloc(struct weft_conn *conn, weft_step *step,
			      void (*end)(struct weft_op *op), uint64_t flags);

/* The same for a control packet. The peer may await it, so without memory the connection fails. */
struct weft_op *weft_op_control(struct weft_conn *conn, weft_step *step, uint64_t flags);

/* Returns `len` bytes, at most WEFT_COPY_MAX, that last as long as the operation; or NULL. */
void *weft_op_space(struct weft_op *op, size_t len);

/* Queues one of the application's transmits, copying what it may reuse, and steps it if it can. */
int weft_op_submit(struct weft_conn *conn, const struct weft_xfer *xfer, weft_step *step);

/* Cancels one of an endpoint's transmits that has this context and has posted nothing, if any. */
bool weft_op_cancel(struct weft_rx *rx, const struct weft_ep *ep, void *context);

/* Queues an operation ahead of the application's. The caller's hold, or the first, goes with it. */
void weft_op_urge(struct weft_op *op);

/* Steps what is queued, in order, as far as it will go. */
void weft_op_pump(struct weft_conn *conn);

/* Holds it in a list until weft_op_stop_awaiting, which leaves that hold to the caller. */
void weft_op_await(struct weft_op *op, struct weft_list *list);

static inline void weft_op_stop_awaiting(struct weft_op *op)
{
	weft_list_remove(&op->awaiting);
}

/* Keeps the first error. `status` may be NULL. */
void weft_op_fail(struct weft_op *op, int err, const struct weft_status *status);
void weft_op_release(struct weft_op *op);

/* Reports one of the application's transmits. */
void weft_op_report(struct weft_op *op);

/* Fails all that a stopped connection still has; or only the sends that await DONE. */
void weft_op_abandon_offers(struct weft_conn *conn, int err);
void weft_op_abandon_all(struct weft_conn *conn);

/*
 * Finds a region for buffer `index` of xfer.local, from its descriptor or the cache, to cover `len`
 * bytes of it. Call it for each index in turn. Returns NULL if the memory can't be pinned.
 */
struct weft_region *weft_op_pin(struct weft_op *op, size_t index, size_t len,
				enum weft_pin_use use);
void weft_op_unpin(struct weft_op *op, size_t from_index);

/* Whether the operation to be stepped next, or being stepped, is one of the application's. */
static inline bool weft_op_backlog_is_next(const struct weft_conn *conn)
{
	return conn->binding || weft_list_empty(&conn->urgent);
}

static inline bool weft_op_queued(const struct weft_op *op)
{
	return !weft_list_empty(&op->link);
}

static inline struct weft_op *weft_op_first_awaiting(struct weft_list *list)
{
	return weft_list_empty(list) ? NULL : weft_list_first(list, struct weft_op, awaiting);
}

#endif
