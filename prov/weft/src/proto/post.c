/* Builds packets, posts requests, and passes their completions to what they were part of. */
#include "proto/post.h"
#include "proto/buffer_credits.h"
#include "proto/gpu/gpu.h"

/* The protocol can't go on with a request missing, even if the channel could. */
void weft_post_control_done(struct weft_slot *slot, const struct weft_status *status, int err)
{
	if (unlikely(err))
		weft_channel_give_up(slot->channel, err);
}

void weft_post_op_done(struct weft_slot *slot, const struct weft_status *status, int err)
{
	struct weft_op *op = slot->context;

	if (unlikely(err)) {
		weft_channel_give_up(slot->channel, err);
		weft_op_fail(op, err, status);
	}
	weft_op_release(op);
}

int weft_post_result(struct weft_conn *conn, int err)
{
	if (likely(!err) || err == -FI_EAGAIN)
		return err;
	weft_channel_give_up(conn->channel, err);
	return -FI_ENOTCONN;
}

/* The hold comes before the post, because a chain that fails calls `done` before that returns. */
static int settle_hold(struct weft_op *op, int err)
{
	if (err)
		op->holds--;
	else
		op->started = true;
	return err;
}

ssize_t weft_post_access(struct weft_op *op, struct weft_request *request)
{
	struct weft_channel *channel = op->conn->channel;
	ssize_t taken;

	request->done = weft_post_op_done;
	request->context = op;
	request->flags |= op->xfer.flags & WEFT_OWED;
	op->holds++;
	taken = channel->transport->access(channel, request);
	if (!settle_hold(op, taken < 0 ? (int)taken : 0) || taken == -FI_ENOBUFS)
		return taken;
	return weft_post_result(op->conn, (int)taken);
}

static int reserve(struct weft_conn *conn, struct weft_tx *tx, size_t size, size_t least)
{
	if (unlikely(!weft_buffer_credits_allow(conn, WEFT_SENDER_APPLICATION)) &&
	    (weft_op_backlog_is_next(conn) ||
	     !weft_buffer_credits_allow(conn, WEFT_SENDER_ANSWERS))) {
		weft_conn_watch(conn);
		return -FI_EAGAIN;
	}
	tx->size = size;
	tx->shared = false;
	return weft_post_result(conn, conn->channel->transport->reserve(conn->channel, tx, least));
}

int weft_post_start(struct weft_conn *conn, struct weft_tx *tx, const struct weft_packet *packet,
		    size_t body_len, uint8_t **body)
{
	size_t size = weft_packet_size(packet) + body_len;
	int err = reserve(conn, tx, size, size);

	if (!err)
		*body = weft_packet_encode(packet, tx->start);
	return err;
}

int weft_post_finish(struct weft_op *op, struct weft_tx *tx, uint64_t flags)
{
	struct weft_channel *channel = op->conn->channel;
	int err;

	flags |= op->xfer.flags & WEFT_OWED;
	if (op->end) {
		op->holds++;
		err = settle_hold(
			op, channel->transport->commit(channel, tx, weft_post_op_done, op, flags));
	} else {
		err = channel->transport->commit(channel, tx, weft_post_control_done, NULL,
						 flags | WEFT_SILENT);
	}
	return weft_post_result(op->conn, err);
}

int weft_post_packet(struct weft_op *op, const struct weft_packet *packet, uint64_t flags)
{
	struct weft_tx tx;
	uint8_t *body;
	int err = weft_post_start(op->conn, &tx, packet, 0, &body);

	return err ? err : weft_post_finish(op, &tx, flags);
}

int weft_post_in_place(struct weft_op *op, const struct weft_packet *packet, struct weft_sge rest,
		       uint64_t last_flags)
{
	size_t header = weft_packet_size(packet), left = rest.len;
	struct weft_channel *channel = op->conn->channel;
	struct weft_tx tx;
	int err = reserve(op->conn, &tx, header, header);

	if (err)
		return err;
	rest.len = weft_min(left, op->conn->params.packet_size - header);
	weft_packet_encode(packet, tx.start);
	op->holds++;
	err = settle_hold(
		op, channel->transport->commit_from(channel, &tx, &rest, weft_post_op_done, op,
						    rest.len < left ? FI_MORE : last_flags));
	if (!err)
		op->offset += rest.len;
	return err == -FI_ENOBUFS ? err : weft_post_result(op->conn, err);
}

int weft_post_copy(struct weft_op *op, const struct weft_packet *packet,
		   const struct weft_buffers *from, size_t offset, size_t left, uint64_t last_flags)
{
	size_t header = weft_packet_size(packet), len;
	struct weft_tx tx;
	int err = reserve(op->conn, &tx, weft_min(header + left, op->conn->params.packet_size),
			  header + (left > 0));

	if (err)
		return err;
	len = tx.size - header;
	weft_tx_gather(&tx, weft_packet_encode(packet, tx.start), from, offset, len);
	/* Unless the caller chains, the device sends each piece while we copy the next. */
	err = weft_post_finish(op, &tx, len < left ? last_flags & FI_MORE : last_flags);
	if (!err)
		op->offset += len;
	return err;
}

int weft_post_piece(struct weft_op *op, const struct weft_packet *packet, size_t end,
		    uint64_t last_flags)
{
	const struct weft_buffers *local = &op->xfer.local;
	size_t left = end - op->offset;

	if (unlikely(op->xfer.flags & WEFT_GPU))
		return weft_gpu_post_piece(op, packet, end, last_flags);
	if (op->region_count && op->regions[0]) {
		struct weft_sge rest = { (char *)local->iov->iov_base + op->offset, left,
					 op->regions[0] };
		int err = weft_post_in_place(op, packet, rest, last_flags);

		if (err != -FI_ENOBUFS)
			return err;
	}
	return weft_post_copy(op, packet, local, op->offset, left, last_flags);
}

WEFT_INLINE int post_control(struct weft_op *op, uint64_t flags)
{
	size_t len = op->xfer.local.len;
	struct weft_tx tx;
	uint8_t *body;
	int err = weft_post_start(op->conn, &tx, &op->control, len, &body);

	if (err)
		return err;
	if (len)
		weft_buffers_gather(&op->xfer.local, 0, body, len);
	return weft_post_finish(op, &tx, flags);
}

int weft_post_step_control(struct weft_op *op)
{
	return post_control(op, 0);
}

int weft_post_step_urgent(struct weft_op *op)
{
	return post_control(op, WEFT_URGENT);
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

enum weft_outcome weft_post_error_outcome(int err)
{
	if (err == -FI_EACCES)
		return WEFT_OUTCOME_DENIED;
	if (err == -FI_EOPNOTSUPP)
		return WEFT_OUTCOME_UNSUPPORTED;
	return err ? WEFT_OUTCOME_FAILED : WEFT_OUTCOME_OK;
}
