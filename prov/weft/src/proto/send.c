/* The sending side of eager messages. */
#include "proto/send.h"
#include "proto/flow.h"
#include "proto/post.h"
#include "proto/receive.h"
#include "proto/rendezvous.h"

static struct weft_packet first_packet(const struct weft_xfer *xfer)
{
	return (struct weft_packet){
		.type = WEFT_PACKET_EAGER,
		.flags = weft_packet_flags_of(xfer->flags),
		.number = (uint32_t)xfer->local.len,
		.word = xfer->tag,
		.data = xfer->flags & FI_REMOTE_CQ_DATA ? xfer->data : 0,
	};
}

static int send_piece(struct weft_op *op, const struct weft_packet *packet)
{
	return weft_post_piece(op, packet, op->xfer.local.len, op->xfer.flags & FI_MORE);
}

static int step_rest(struct weft_op *op)
{
	const struct weft_packet packet = { .type = WEFT_PACKET_MORE };

	while (op->offset < op->xfer.local.len) {
		int err = send_piece(op, &packet);

		if (err)
			return err;
	}
	if (op->xfer.flags & FI_DELIVERY_COMPLETE)
		weft_op_await(op, &op->conn->replies);
	return 0;
}

/* A hit in the cache costs about as much as copying one packet, and registering far more. */
void weft_send_find_region(struct weft_op *op)
{
	const struct weft_channel_caps *caps = &op->conn->channel->caps;
	const struct weft_buffers *local = &op->xfer.local;
	bool described = op->conn->rx->domain->trust_desc && local->desc[0];

	if (caps->pins && caps->sges >= 2 && local->count == 1 && !op->region_count &&
	    local->len >= WEFT_ZERO_COPY_MIN && (described || local->len > caps->copy_size))
		weft_op_pin(op, 0, local->len, WEFT_PIN_KEPT_SOURCE);
}

int weft_send_step(struct weft_op *op)
{
	struct weft_packet packet = first_packet(&op->xfer);
	struct weft_conn *conn = op->conn;
	size_t len = op->xfer.local.len;
	int err;

	if (len > conn->params.eager_size || (op->xfer.flags & FI_MATCH_COMPLETE))
		return weft_rendezvous_step(op);
	if (conn->credits < weft_packet_cost(len))
		return WEFT_AWAIT_PEER;
	if (op->xfer.flags & FI_DELIVERY_COMPLETE)
		packet.flags |= WEFT_PACKET_WANTS_REPLY;
	weft_send_find_region(op);
	err = send_piece(op, &packet);
	if (err)
		return err;
	if (packet.flags & WEFT_PACKET_WANTS_REPLY)
		weft_flow_spend_answered(conn, weft_packet_cost(len));
	else
		conn->credits -= weft_packet_cost(len);
	weft_traffic_add(&conn->ep->stats.eager, len);
	op->step = step_rest;
	return step_rest(op);
}
