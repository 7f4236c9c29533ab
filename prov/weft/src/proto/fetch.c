/* The receiving side of a rendezvous. */
#include "proto/post.h"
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

/* A DONE that ends the key saves the sender a request, and the wait for it. */
static void say_done(const struct weft_op *fetch)
{
	const struct weft_message *offer = &fetch->fetch.message;
	struct weft_conn *conn = fetch->conn;
	struct weft_op *op;

	if (fetch->err || !(offer->flags & WEFT_PACKET_REVOCABLE) || !conn->params.revokes) {
		weft_post_control(conn, WEFT_PACKET_DONE, offer->offer,
				  fetch->err ? WEFT_OUTCOME_FAILED : WEFT_OUTCOME_OK);
		return;
	}
	op = weft_op_control(conn, step_revoking_done, WEFT_OWED);
	if (!op)
		return;
	op->control = (struct weft_packet){ .type = WEFT_PACKET_DONE, .number = offer->offer };
	op->xfer.remote->key = fetch->xfer.remote->key;
	weft_op_urge(op);
}

static void end(struct weft_op *op)
{
	struct weft_conn *conn = op->conn;

	if (!conn->channel->error)
		say_done(op);
	weft_op_unpin(op, 0);
	weft_origin_refresh(conn->rx);
	weft_receive_finish(conn->rx, op->fetch.receive, &op->fetch.message, op->err,
			    op->err ? &op->status : NULL);
}

static int step_pull(struct weft_op *op)
{
	struct weft_packet packet = { .type = WEFT_PACKET_PULL,
				      .number = op->fetch.message.offer,
				      .word = op->xfer.len };
	int err = weft_post_packet(op, &packet, 0);

	if (!err)
		weft_op_await(op, &op->conn->streams);
	return err;
}

void weft_rendezvous_fetch(struct weft_rx *rx, struct weft_receive *receive,
			   const struct weft_message *offer, const struct fi_rma_iov *segments)
{
	struct weft_conn *conn = offer->origin->conn;
	struct weft_op *op;

	if (!conn) {
		weft_receive_finish(rx, receive, offer, -FI_ECONNRESET, NULL);
		return;
	}
	op = weft_op_alloc(conn, offer->segment_count ? weft_rma_step_transfer : step_pull, end,
			   FI_RMA | FI_READ);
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
	if (op->xfer.len)
		weft_op_urge(op);
	else
		weft_op_release(op);
}

void weft_rendezvous_decline(const struct weft_message *offer)
{
	if (offer->origin->conn)
		weft_post_control(offer->origin->conn, WEFT_PACKET_DONE, offer->offer,
				  WEFT_OUTCOME_OK);
}

const char *weft_rendezvous_on_chunk(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct weft_op *op = weft_op_first_awaiting(&conn->streams);

	if (!op || op->fetch.message.offer != packet->number || op->offset != packet->word ||
	    packet->body_len > op->xfer.len - op->offset)
		return "a chunk that we had not pulled";
	weft_buffers_scatter(&op->xfer.local, op->offset, packet->body, packet->body_len);
	op->offset += packet->body_len;
	if (op->offset == op->xfer.len) {
		weft_op_stop_awaiting(op);
		weft_op_release(op);
	}
	return NULL;
}
