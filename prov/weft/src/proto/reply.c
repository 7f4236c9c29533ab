/* Gathers replies into packets, and ends the operations that they answer. */
#include "proto/reply.h"
#include "proto/post.h"

/* The reply that waits last, if another that succeeded, with `len` bytes, may join it. */
static struct weft_op *open_reply(struct weft_conn *conn, size_t len)
{
	struct weft_op *op = weft_container(conn->urgent.prev, struct weft_op, link);

	if (weft_list_empty(&conn->urgent) || op->step != weft_post_step_control ||
	    op->control.type != WEFT_PACKET_REPLY || op->control.word != WEFT_OUTCOME_OK)
		return NULL;
	return conn->params.joins_replies && op->xfer.local.len + len <= sizeof(op->small_copy) ?
		       op :
		       NULL;
}

WEFT_NOINLINE static void start_reply(struct weft_conn *conn, enum weft_outcome outcome,
				      const void *old, size_t len)
{
	struct weft_op *op = weft_op_control(conn, weft_post_step_control, WEFT_OWED);
	void *body = op ? weft_op_space(op, len) : NULL;

	if (!op)
		return;
	if (!body) {
		weft_channel_fail(conn->channel, -FI_ENOMEM);
		weft_op_release(op);
		return;
	}
	weft_copy_short(body, old, len);
	op->control = (struct weft_packet){ .type = WEFT_PACKET_REPLY, .word = outcome };
	weft_buffers_one(&op->xfer.local, body, len, NULL);
	op->xfer.local.count = 1; /* even while it is empty, since others may join */
	weft_list_append(&conn->urgent, &op->link);
	weft_loop_defer(conn->rx->loop, &conn->pump);
}

void weft_reply(struct weft_conn *conn, enum weft_outcome outcome, const void *old, size_t len)
{
	struct weft_op *op = outcome == WEFT_OUTCOME_OK ? open_reply(conn, len) : NULL;
	size_t before;

	if (!op) {
		start_reply(conn, outcome, old, len);
		return;
	}
	op->control.number++;
	if (!len)
		return;
	before = op->xfer.local.len;
	op->xfer.local.len = op->xfer.local.iov->iov_len = before + len;
	weft_copy_short((char *)op->small_copy + before, old, len);
}

static size_t old_len(const struct weft_op *op)
{
	bool fetches = (op->xfer.flags & (FI_ATOMIC | FI_READ)) == (FI_ATOMIC | FI_READ);

	return fetches ? op->xfer.result.len : 0;
}

const char *weft_reply_on_packet(struct weft_conn *conn, const struct weft_packet *packet)
{
	int err = weft_post_outcome_error(packet->word);
	const uint8_t *old = packet->body;
	size_t left = packet->body_len;
	uint32_t more = conn->params.joins_replies ? packet->number : 0;

	do {
		struct weft_op *op = weft_op_first_awaiting(&conn->replies);
		size_t len;

		if (!op)
			return "a reply to nothing";
		len = err ? 0 : old_len(op);
		if (more ? len > left : len != left)
			return "a reply of the wrong length";
		if (len)
			weft_buffers_fill(&op->xfer.result, old, len);
		old += len;
		left -= len;
		if (unlikely(err))
			weft_op_fail(op, err, NULL);
		/* Nothing looks at that link again. */
		weft_list_unlink(&op->awaiting);
		weft_op_release(op);
	} while (more--);
	return NULL;
}
