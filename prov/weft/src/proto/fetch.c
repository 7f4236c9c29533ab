/* The receiving side of a rendezvous. */
#include "proto/closing.h"
#include "proto/gpu/gpu.h"
#include "proto/post.h"
#include "proto/rails/rails.h"
#include "proto/receive.h"
#include "proto/rendezvous.h"
#include "proto/rma.h"

static int step_revoking_done(struct weft_op *op)
{
	struct weft_channel *channel = op->conn->channel;
	struct weft_tx tx;
	uint8_t *body;
	int err = weft_post_start(op->conn, &tx, &op->control, 0, &body);

	if (err)
		return err;
	err = channel->transport->commit_revoking(channel, &tx, (uint32_t)op->xfer.remote->key,
						  weft_post_control_done, NULL,
						  WEFT_OWED | WEFT_SILENT);
	return weft_post_result(op->conn, err);
}

/* `key` is for the DONE to end, if it is not NULL. That saves the sender a request, and a wait. */
static void say_done(struct weft_conn *conn, uint32_t offer, enum weft_outcome outcome,
		     const uint64_t *key)
{
	struct weft_op *op =
		weft_op_control(conn, key ? step_revoking_done : weft_post_step_control, WEFT_OWED);

	if (!op)
		return;
	op->control =
		(struct weft_packet){ .type = WEFT_PACKET_DONE, .number = offer, .word = outcome };
	op->xfer.local.len = 0;
	op->xfer.remote->key = key ? *key : 0;
	if (likely(conn->closing.stage <= WEFT_STAGE_DRAINING))
		weft_op_urge(op);
	else
		weft_closing_postpone(op);
}

static void end(struct weft_op *op)
{
	const struct weft_message *offer = &op->fetch.message;
	struct weft_conn *conn = op->conn;
	bool revokes = !op->err && offer->flags & WEFT_PACKET_REVOCABLE && conn->params.revokes;

	conn->closing.fetches--;
	if (!op->err && conn->channel->caps.pins)
		conn->ep->stats.rail_bytes[0] += op->xfer.len;
	if (weft_closing_may_answer(conn))
		say_done(conn, offer->offer, op->err ? WEFT_OUTCOME_FAILED : WEFT_OUTCOME_OK,
			 revokes ? &op->xfer.remote->key : NULL);
	weft_op_unpin(op, 0);
	weft_origin_refresh(conn->rx);
	weft_receive_finish(conn->rx, op->fetch.receive, offer, op->err,
			    op->err ? &op->status : NULL);
}

static int step_pull(struct weft_op *op)
{
	struct weft_packet packet = { .type = WEFT_PACKET_PULL,
				      .number = op->fetch.message.offer,
				      .word = op->xfer.len };
	/* Had its keys lasted, the sender's application would have had no part to play. */
	int err = weft_post_packet(op, &packet, op->conn->closing.resumes ? WEFT_URGENT : 0);

	if (!err)
		weft_op_await(op, &op->conn->streams);
	return err;
}

static void take(const struct weft_message *offer)
{
	offer->origin->offers--;
	offer->origin->keyed_offers -= offer->segment_count != 0;
}

void weft_rendezvous_fetch(struct weft_rx *rx, struct weft_receive *receive,
			   const struct weft_message *offer, const struct fi_rma_iov *segments)
{
	struct weft_conn *conn = offer->origin->conn;
	struct weft_op *op;

	take(offer);
	if (!conn) {
		weft_receive_finish(rx, receive, offer, -FI_ECONNRESET, NULL);
		return;
	}
	op = weft_op_alloc(conn, offer->segment_count ? weft_rma_step_transfer : step_pull, end,
			   FI_RMA | FI_READ | (receive->flags & WEFT_GPU));
	if (!op) {
		weft_channel_fail(conn->channel, -FI_ENOMEM);
		weft_receive_finish(rx, receive, offer, -FI_ENOMEM, NULL);
		return;
	}
	op->fetch.receive = receive;
	op->fetch.message = *offer;
	op->xfer.local = receive->buffers;
	op->xfer.len = weft_min(offer->len, receive->buffers.len);
	op->xfer.remote_count = offer->segment_count;
	for (size_t i = 0; i < offer->segment_count; i++)
		op->xfer.remote[i] = segments[i];
	if (offer->segment_count &&
	    unlikely((op->xfer.flags & WEFT_GPU) || weft_key_is_gpus(segments->key)))
		op->step = weft_gpu_step_fetch;
	conn->closing.fetches++;
	if (conn->branches)
		weft_stripes_fetch(op);
	if (!op->xfer.len) {
		weft_op_release(op);
	} else if (likely(!conn->closing.stage)) {
		weft_op_urge(op);
	} else {
		conn->closing.postponed_fetches++;
		weft_closing_postpone(op);
	}
}

void weft_rendezvous_decline(const struct weft_message *offer)
{
	struct weft_conn *conn = offer->origin->conn;

	take(offer);
	if (!conn)
		return;
	if (conn->branches)
		weft_stripes_decline(offer);
	say_done(conn, offer->offer, WEFT_OUTCOME_OK, NULL);
}

static void strip(struct weft_message *offer)
{
	offer->segment_count = 0;
	offer->flags &= ~WEFT_PACKET_REVOCABLE;
}

/* Those that have keys came over this channel, so the walk passes no message twice in its life. */
static void strip_kept(struct weft_rx *rx, struct weft_origin *origin)
{
	for (struct weft_list *at = origin->messages.prev; origin->keyed_offers; at = at->prev) {
		struct weft_message *message =
			&weft_container(at, struct weft_unexpected, sibling)->message;

		weft_assert(at != &origin->messages);
		if (!message->offered || !message->segment_count)
			continue;
		rx->unexpected_bytes -= weft_message_body_len(message);
		strip(message);
		origin->keyed_offers--;
	}
}

void weft_rendezvous_forget_keys(struct weft_conn *conn)
{
	strip_kept(conn->rx, conn->origin);
	weft_list_each (&conn->closing.postponed, struct weft_op, link, op) {
		if (op->end == end) {
			strip(&op->fetch.message);
			op->xfer.remote_count = 0;
			op->step = step_pull;
		} else {
			op->step = weft_post_step_control;
		}
	}
}

const char *weft_rendezvous_on_chunk(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct weft_op *op = weft_op_first_awaiting(&conn->streams);

	if (!op || op->fetch.message.offer != packet->number || op->offset != packet->word ||
	    packet->body_len > op->xfer.len - op->offset)
		return "a chunk that we had not pulled";
	if (unlikely(op->xfer.flags & WEFT_GPU))
		weft_gpu_take_chunk(op, packet);
	else
		weft_buffers_scatter(&op->xfer.local, op->offset, packet->body, packet->body_len);
	op->offset += packet->body_len;
	if (op->offset == op->xfer.len) {
		weft_op_stop_awaiting(op);
		weft_op_release(op);
	}
	return NULL;
}
