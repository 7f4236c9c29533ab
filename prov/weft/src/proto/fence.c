/* Holds a fenced operation until all before it have ended and taken effect. */
#include "proto/fence.h"
#include "proto/atomic.h"
#include "proto/flow.h"
#include "proto/framed.h"
#include "proto/post.h"

/* `mark` is how many requests must have ended, or -1 until that is known. */
static bool pass(struct weft_conn *conn, int64_t *mark)
{
	struct weft_channel *channel = conn->channel;

	if (*mark < 0)
		*mark = channel->posted;
	if (weft_channel_ended(channel) < *mark) {
		channel->transport->keepalive(channel);
		return false;
	}
	return conn->unfinished == conn->backlogged;
}

static void note_messages(struct weft_conn *conn)
{
	if (conn->fence.credits == conn->credits)
		return;
	conn->fence.owed = true;
	weft_conn_tune(conn);
}

/* Any outcome will do: the peer handles packets in order. */
static void answered(struct weft_op *op)
{
	struct weft_conn *conn = op->conn;

	if (!conn->fence.asking)
		return;
	conn->fence.asking = false;
	weft_conn_tune(conn);
	weft_loop_defer(conn->rx->loop, &conn->pump);
}

/* The question is an atomic read of nothing, which every release answers. */
static int post_question(struct weft_op *op)
{
	static const struct fi_rma_iov nothing;
	const struct weft_packet packet = {
		.type = WEFT_PACKET_ATOMIC,
		.segment_count = 1,
		.number = weft_packet_atomic(FI_ATOMIC_READ, FI_UINT64, WEFT_ATOMIC_FETCH),
		.segments = &nothing,
	};
	struct weft_tx tx;
	uint8_t *body;
	int err = weft_post_start(op->conn, &tx, &packet, 0, &body);

	return err ? err : weft_post_finish(op, &tx, WEFT_URGENT);
}

static int ask(struct weft_conn *conn)
{
	struct weft_op *op;
	int err;

	if (!conn->credits)
		return WEFT_AWAIT_PEER;
	op = weft_op_alloc(conn, NULL, answered, 0);
	if (!op)
		return -FI_ENOMEM;
	err = post_question(op);
	if (!err) {
		weft_flow_spend_answered(conn, 1);
		weft_op_await(op, &conn->replies);
		conn->fence.owed = false;
		conn->fence.asking = true;
	}
	weft_op_release(op);
	return err ? err : WEFT_AWAIT_PEER;
}

static int admit_access(struct weft_conn *conn)
{
	if (conn->fence.asking)
		return WEFT_AWAIT_PEER;
	return conn->fence.owed ? ask(conn) : 0;
}

int weft_fence_admit(struct weft_op *op)
{
	uint64_t flags = op->xfer.flags;

	if (flags & FI_FENCE) {
		if (!pass(op->conn, &op->fence))
			return -FI_EAGAIN;
		op->xfer.flags &= ~FI_FENCE;
		note_messages(op->conn);
	}
	if ((flags & FI_RMA) || ((flags & FI_ATOMIC) && weft_atomic_is_for_device(op)))
		return admit_access(op->conn);
	return 0;
}

/*
 * The channel's own fence covers the earlier requests, but not what the CPU does: it copies a read
 * from its bounce buffer when that ends, and the caller may look at its buffer before it posts.
 */
bool weft_framed_admits(struct weft_channel *channel, uint64_t flags)
{
	struct weft_conn *conn = weft_conn_of(channel);

	if (flags & FI_FENCE) {
		if (conn->unfinished || weft_channel_awaits_read(channel) ||
		    weft_channel_ended(channel) < channel->fence_at)
			return false;
		note_messages(conn);
	}
	return !admit_access(conn);
}
