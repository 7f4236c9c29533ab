/*
 * Accesses that the target's CPU serves, a packet at a time, where its card doesn't reach
 * the GPU.
 */
#include "base/log.h"
#include "proto/flow.h"
#include "proto/gpu/bridge.h"
#include "proto/gpu/gpu.h"
#include "proto/post.h"
#include "proto/reply.h"
#include <stdlib.h>

/* Each packet has an operation of its own, which awaits the reply and holds the access. */
static void answered(struct weft_op *question)
{
	struct weft_op *op = question->xfer.context;
	int err = question->err;

	if (!err && !op->err && question->copy)
		err = weft_gpu_scatter(weft_gpu_user_of(op), &op->xfer.local, question->offset,
				       question->copy, question->xfer.result.len);
	if (err)
		weft_op_fail(op, err, NULL);
	weft_op_release(op);
}

static int begin(struct weft_op *op, struct weft_op **question)
{
	if (!op->conn->credits)
		return WEFT_AWAIT_PEER;
	*question = weft_op_alloc(op->conn, NULL, NULL, WEFT_GPU);
	return *question ? 0 : -FI_ENOMEM;
}

/* `err` is how posting its packet went. */
static int finish(struct weft_op *op, struct weft_op *question, int err)
{
	if (!err) {
		op->holds++;
		question->xfer.context = op;
		question->end = answered;
		weft_flow_spend_answered(op->conn, 1);
		weft_op_await(question, &op->conn->replies);
	}
	weft_op_release(question);
	return err;
}

static struct weft_packet packet_for(enum weft_gpu_step step, const struct fi_rma_iov *segment)
{
	return (struct weft_packet){ WEFT_PACKET_GPU, .segment_count = 1, .number = step,
				     .segments = segment };
}

static size_t longest_reply(const struct weft_conn *conn)
{
	return conn->params.packet_size - WEFT_HEADER_BYTES;
}

/* The reply's bytes are taken as an atomic's old values are. */
static int post_read(struct weft_op *op, struct weft_op *question, struct fi_rma_iov piece)
{
	struct weft_packet packet = packet_for(WEFT_GPU_READ, &piece);
	const struct weft_buffers *local = &op->xfer.local;
	size_t within = op->offset, index = weft_buffers_seek(local, &within);
	void *to = (char *)local->iov[index].iov_base + within;
	int err;

	piece.len = weft_min(weft_min(piece.len, local->iov[index].iov_len - within),
			     longest_reply(op->conn));
	if ((op->xfer.flags & WEFT_GPU) && weft_desc_is_gpu(local->desc[index]) &&
	    !(to = question->copy = malloc(piece.len)))
		return -FI_ENOMEM;
	question->xfer.flags |= FI_ATOMIC | FI_READ;
	question->offset = op->offset;
	weft_buffers_one(&question->xfer.result, to, piece.len, NULL);
	err = weft_post_packet(op, &packet, WEFT_URGENT);
	if (!err)
		op->offset += piece.len;
	return err;
}

static int post_write(struct weft_op *op, const struct fi_rma_iov *rest)
{
	struct weft_packet packet = packet_for(WEFT_GPU_WRITE, rest);
	size_t len = weft_min(rest->len, op->conn->params.packet_size - weft_packet_size(&packet));

	for (size_t i = 0; (op->xfer.flags & WEFT_GPU) && i < op->xfer.local.count; i++)
		if (weft_desc_is_gpu(op->xfer.local.desc[i]))
			return weft_gpu_post_copy(op, &packet, op->offset + len, WEFT_URGENT);
	return weft_post_copy(op, &packet, &op->xfer.local, op->offset, len, WEFT_URGENT);
}

int weft_gpu_ask(struct weft_op *op, const struct fi_rma_iov *rest)
{
	struct weft_op *question;
	int err = begin(op, &question);

	if (err)
		return err;
	err = op->xfer.flags & FI_READ ? post_read(op, question, *rest) : post_write(op, rest);
	return finish(op, question, err);
}

int weft_gpu_ask_flush(struct weft_op *op, const struct fi_rma_iov *segment)
{
	struct weft_packet packet = packet_for(WEFT_GPU_WRITE, segment);
	struct weft_op *question;
	int err = begin(op, &question);

	return err ? err : finish(op, question, weft_post_packet(op, &packet, WEFT_URGENT));
}

/* With the table of regions locked. A read's bytes go to `old`. */
static int execute(struct weft_conn *conn, const struct weft_packet *packet, void *old)
{
	const struct fi_rma_iov *segment = packet->segments;
	struct weft_gpu_user *user = &conn->ep->gpu;
	const struct weft_gpu_region *own =
		weft_gpu_granted(&conn->rx->domain->device->pd, segment->key, segment->addr,
				 segment->len, old ? FI_REMOTE_READ : FI_REMOTE_WRITE);

	if (!own) {
		weft_warn("refusing %s access to GPU memory; check its key, its address and the "
			  "region's access",
			  weft_addr_str(&conn->origin->name));
		return -FI_EACCES;
	}
	if (old)
		return weft_gpu_get(user, own, old, segment->addr, segment->len);
	if (!packet->body_len)
		return weft_gpu_flush(own, segment->addr);
	return (packet->body_len == segment->len ? weft_gpu_land : weft_gpu_put)(
		user, own, segment->addr, packet->body, packet->body_len);
}

/* As weft_reply does, for bytes from malloc that are too many for that. It takes them over. */
static void reply_at_length(struct weft_conn *conn, void *old, size_t len)
{
	struct weft_op *op = weft_op_control(conn, weft_post_step_control, WEFT_OWED | WEFT_GPU);

	if (!op) {
		free(old);
		return;
	}
	op->copy = old;
	op->control = (struct weft_packet){ .type = WEFT_PACKET_REPLY };
	weft_buffers_one(&op->xfer.local, old, len, NULL);
	weft_list_append(&conn->urgent, &op->link);
	weft_loop_defer(conn->rx->loop, &conn->pump);
}

static void serve(struct weft_conn *conn, const struct weft_packet *packet)
{
	size_t len = packet->number == WEFT_GPU_READ ? packet->total : 0;
	struct weft_pd *pd = &conn->rx->domain->device->pd;
	void *old = len ? malloc(len) : NULL;
	int err = -FI_ENOMEM;

	weft_pd_lock(pd);
	if (old || !len)
		err = execute(conn, packet, old);
	weft_pd_unlock(pd);
	if (!err && len > WEFT_COPY_MAX) {
		reply_at_length(conn, old, len);
	} else {
		weft_reply(conn, weft_post_error_outcome(err), old, err ? 0 : len);
		free(old);
	}
	weft_flow_charge(conn, 1);
}

const char *weft_gpu_on_packet(struct weft_conn *conn, const struct weft_packet *packet)
{
	if (!conn->rx->domain->hmem)
		return "a packet about GPU memory, which our handshake did not allow";
	if (packet->number != WEFT_GPU_READ && packet->number != WEFT_GPU_WRITE)
		return weft_bridge_on_packet(conn, packet);
	if (conn->input == WEFT_INPUT_ASSEMBLING)
		return "an operation in the middle of a message";
	if (!packet->total || packet->body_len > packet->total ||
	    (packet->number == WEFT_GPU_READ &&
	     (packet->body_len || packet->total > longest_reply(conn))))
		return "an access to GPU memory of the wrong length";
	serve(conn, packet);
	return NULL;
}

void weft_gpu_on_notice(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct weft_pd *pd = &conn->rx->domain->device->pd;

	if (!pd->gpu.reached || (packet->flags & WEFT_PACKET_WAS_READ))
		return;
	weft_pd_lock(pd);
	for (size_t i = 0; i < packet->segment_count; i++) {
		const struct fi_rma_iov *segment = &packet->segments[i];
		const struct weft_gpu_region *own = weft_gpu_granted(
			pd, segment->key, segment->addr, segment->len, FI_REMOTE_WRITE);

		if (own && segment->len)
			weft_gpu_flush(own, segment->addr);
	}
	weft_pd_unlock(pd);
}
