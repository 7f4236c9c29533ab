/* Builds packets, posts requests, and passes their completions to what they were part of. */
#include "proto/post.h"

/* Peers that aren't receiving may hold every buffer, and must not stall the others. */
bool weft_post_starved(struct weft_conn *conn)
{
	struct weft_staging *staging = &conn->rx->staging;

	return unlikely(!staging->free) && !conn->bounces && !weft_staging_grow(staging);
}

size_t weft_post_piece_len(struct weft_conn *conn, const struct weft_packet *packet, size_t left)
{
	size_t header = weft_packet_size(packet), max_inline = conn->qp.sendq.max_inline;

	if (header < max_inline && header + left > max_inline && weft_post_starved(conn))
		return max_inline - header;
	return weft_min(left, conn->params.packet_size - header);
}

struct weft_bounce *weft_post_borrow(struct weft_conn *conn)
{
	struct weft_staging *staging = &conn->rx->staging;
	struct weft_bounce *bounce;

	if (weft_post_starved(conn) || !staging->free)
		return NULL;
	bounce = staging->free;
	staging->free = bounce->next;
	bounce->len = 0;
	conn->bounces++;
	return bounce;
}

void weft_post_give_back(struct weft_conn *conn, struct weft_bounce *bounce)
{
	conn->bounces--;
	weft_staging_put(&conn->rx->staging, bounce);
}

static struct weft_conn *conn_of(const struct weft_slot *slot)
{
	return weft_conn_of(weft_qp_of(slot->sendq));
}

void weft_post_ended(struct weft_op *op, const struct ibv_wc *wc, int err)
{
	if (unlikely(err)) {
		weft_qp_give_up(&op->conn->qp, err);
		weft_op_fail(op, err, wc);
	}
	weft_op_release(op);
}

void weft_post_op_done(struct weft_slot *slot, const struct ibv_wc *wc, int err)
{
	weft_post_ended(slot->context, wc, err);
}

void weft_post_bounce_done(struct weft_slot *slot, const struct ibv_wc *wc, int err)
{
	struct weft_bounce *bounce = slot->context;
	struct weft_op *op = bounce->context;

	if (bounce->len && !err)
		weft_buffers_scatter(&op->xfer.local, bounce->offset, bounce->data, bounce->len);
	weft_post_give_back(op->conn, bounce);
	weft_post_ended(op, wc, err);
}

/* The protocol can't go on with a packet missing, even if the queue pair could. */
void weft_post_control_done(struct weft_slot *slot, const struct ibv_wc *wc, int err)
{
	if (unlikely(err))
		weft_qp_give_up(weft_qp_of(slot->sendq), err);
}

void weft_post_xfer_done(struct weft_slot *slot, const struct ibv_wc *wc, int err)
{
	if (likely(!err)) {
		weft_report_sent(slot->owner, slot->context, slot->flags);
		return;
	}
	weft_qp_give_up(weft_qp_of(slot->sendq), err);
	weft_report_failure(slot->owner, slot->context, slot->flags, err, wc);
}

static void bounced_xfer_done(struct weft_slot *slot, const struct ibv_wc *wc, int err)
{
	struct weft_bounce *bounce = slot->context;

	slot->context = bounce->context;
	weft_post_give_back(conn_of(slot), bounce);
	weft_post_xfer_done(slot, wc, err);
}

int weft_post_result(struct weft_conn *conn, int err)
{
	if (likely(!err) || err == -FI_EAGAIN)
		return err;
	weft_qp_give_up(&conn->qp, err);
	return -FI_ENOTCONN;
}

int weft_post_request(struct weft_op *op, struct ibv_send_wr *wr, weft_done *done, void *context,
		      uint64_t flags)
{
	int err;

	/* First, because a chain that fails calls `done` before the post returns. */
	op->holds++;
	err = weft_sendq_post(&op->conn->qp.sendq, wr, done, context,
			      (flags & (FI_MORE | FI_FENCE)) | (op->xfer.flags & WEFT_OWED));
	if (err)
		op->holds--;
	else
		op->started = true;
	return weft_post_result(op->conn, err);
}

int weft_post_start(struct weft_outgoing *out, struct weft_conn *conn,
		    const struct weft_packet *packet, size_t body_len)
{
	if (!weft_sendq_room(&conn->qp.sendq))
		return -FI_EAGAIN;
	out->conn = conn;
	out->size = weft_packet_size(packet) + body_len;
	out->start = out->space;
	out->bounce = NULL;
	out->solicits = false;
	if (out->size > conn->qp.sendq.max_inline) {
		out->bounce = weft_post_borrow(conn);
		if (!out->bounce)
			return -FI_EAGAIN;
		out->start = out->bounce->data;
	}
	out->body = weft_packet_encode(packet, out->start);
	return 0;
}

static void describe(const struct weft_outgoing *out, struct ibv_send_wr *wr, struct ibv_sge *sge)
{
	*sge = (struct ibv_sge){ (uintptr_t)out->start, (uint32_t)out->size,
				 out->bounce ? out->bounce->lkey : 0 };
	wr->opcode = IBV_WR_SEND;
	wr->sg_list = sge;
	wr->num_sge = 1;
	wr->send_flags =
		(out->bounce ? 0 : IBV_SEND_INLINE) | (out->solicits ? IBV_SEND_SOLICITED : 0);
}

static int finish(struct weft_outgoing *out, int err)
{
	if (err && out->bounce)
		weft_post_give_back(out->conn, out->bounce);
	return err;
}

int weft_post_for_op(struct weft_outgoing *out, struct weft_op *op, uint64_t flags)
{
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	describe(out, &wr, &sge);
	if (out->bounce) {
		out->bounce->context = op;
		return finish(
			out, weft_post_request(op, &wr, weft_post_bounce_done, out->bounce, flags));
	}
	if (op->end)
		return weft_post_request(op, &wr, weft_post_op_done, op, flags);
	flags |= WEFT_SILENT | (op->xfer.flags & WEFT_OWED);
	return weft_post_result(out->conn, weft_sendq_post(&out->conn->qp.sendq, &wr,
							   weft_post_control_done, NULL, flags));
}

int weft_post_for_xfer(struct weft_outgoing *out, const struct weft_xfer *xfer)
{
	struct weft_sendq *sendq = &out->conn->qp.sendq;
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	describe(out, &wr, &sge);
	if (!out->bounce)
		return weft_sendq_post(sendq, &wr, weft_post_xfer_done, xfer->context,
				       weft_report_silence(out->conn->ep, xfer->flags));
	out->bounce->context = xfer->context;
	return finish(out,
		      weft_sendq_post(sendq, &wr, bounced_xfer_done, out->bounce, xfer->flags));
}

int weft_post_packet(struct weft_op *op, const struct weft_packet *packet, size_t offset,
		     size_t len, uint64_t flags)
{
	struct weft_outgoing out;
	int err = weft_post_start(&out, op->conn, packet, len);

	if (err)
		return err;
	if (len)
		weft_buffers_gather(&op->xfer.local, offset, out.body, len);
	return weft_post_for_op(&out, op, flags);
}

int weft_post_step_control(struct weft_op *op)
{
	return weft_post_packet(op, &op->control, 0, op->xfer.local.len, 0);
}

void weft_post_control(struct weft_conn *conn, enum weft_packet_type type, uint32_t number,
		       uint64_t word)
{
	struct weft_op *op = weft_op_control(conn, weft_post_step_control, WEFT_OWED);

	if (!op)
		return;
	op->control = (struct weft_packet){ .type = type, .number = number, .word = word };
	op->xfer.local.len = 0;
	weft_op_urge(op);
}

int weft_post_outcome_error(uint64_t outcome)
{
	static const int errors[] = {
		[WEFT_OUTCOME_DENIED] = -FI_EACCES,
		[WEFT_OUTCOME_UNSUPPORTED] = -FI_EOPNOTSUPP,
		[WEFT_OUTCOME_FAILED] = -FI_EREMOTEIO,
	};

	return errors[outcome];
}
