/* Hands each packet to its handler, and takes messages in. */
#include "proto/arrive.h"
#include "base/log.h"
#include "base/settings.h"
#include "proto/atomic.h"
#include "proto/buffer_credits.h"
#include "proto/closing.h"
#include "proto/flow.h"
#include "proto/gpu/gpu.h"
#include "proto/rails/rails.h"
#include "proto/receive.h"
#include "proto/rendezvous.h"
#include "proto/reply.h"
#include "proto/rma.h"

static struct weft_message describe(struct weft_conn *conn, const struct weft_packet *packet)
{
	bool offered = packet->type == WEFT_PACKET_OFFER;

	return (struct weft_message){
		.tag = packet->flags & WEFT_PACKET_SPACE ? packet->word : 0,
		.origin = conn->origin,
		.data = packet->data,
		.len = offered ? packet->total : packet->number,
		.offer = packet->number,
		.flags = packet->flags,
		.segment_count = packet->segment_count,
		.offered = offered,
	};
}

/* The sender has been told that the message arrived, so losing it must break the connection. */
static struct weft_unexpected *keep(struct weft_conn *conn, const struct weft_message *message)
{
	struct weft_unexpected *unexpected =
		weft_unexpected_alloc(conn->rx, message->origin, weft_message_body_len(message));

	if (unexpected) {
		unexpected->message = *message;
	} else {
		weft_warn(
			"no memory for an unexpected message from %s, with %zu bytes of them kept; "
			"lower FI_WEFT_UNEXPECTED_MAX",
			weft_addr_str(&conn->origin->name), conn->rx->unexpected_bytes);
		conn->input = WEFT_INPUT_DEAF;
		weft_channel_fail(conn->channel, -FI_ENOMEM);
		weft_report_failure(conn->ep, NULL, FI_RECV, -FI_ENOMEM, NULL);
	}
	return unexpected;
}

static void queue(struct weft_conn *conn, struct weft_unexpected *unexpected, unsigned cost)
{
	weft_unexpected_queue(conn->rx, unexpected);
	weft_flow_charge_kept(conn, cost);
}

static const char *on_offer(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct weft_message message = describe(conn, packet);
	struct weft_receive *receive;
	struct weft_unexpected *unexpected;

	if (message.len > WEFT_MESSAGE_MAX)
		return "an offer longer than any message";
	weft_rendezvous_note(&message);
	if (conn->branches)
		weft_stripes_note(&message);
	receive = weft_receive_take(conn->rx, &message);
	if (receive) {
		weft_receive_deliver(conn->rx, receive, &message, packet->segments);
		weft_flow_charge(conn, 1);
	} else if ((unexpected = keep(conn, &message))) {
		memcpy(weft_unexpected_body(unexpected), packet->segments,
		       weft_message_body_len(&message));
		queue(conn, unexpected, 1);
	}
	return NULL;
}

/* `late` says that receives may have been posted since the message began. */
static void finish_assembly(struct weft_conn *conn, bool late)
{
	struct weft_assembly *assembly = &conn->assembly;
	struct weft_message *message = &assembly->message;
	struct weft_unexpected *unexpected = assembly->unexpected;
	unsigned cost = weft_packet_cost(message->len);
	struct weft_rx *rx = conn->rx;
	struct weft_receive *receive = assembly->receive;

	conn->input = WEFT_INPUT_READY;
	assembly->receive = NULL;
	assembly->unexpected = NULL;
	weft_origin_refresh(rx);
	if (receive) {
		weft_receive_finish(rx, receive, message, 0, NULL);
	} else if (late && (receive = weft_receive_take(rx, message))) {
		weft_receive_deliver(rx, receive, message, weft_unexpected_body(unexpected));
		weft_unexpected_free(rx, unexpected);
	}
	if (receive)
		weft_flow_charge(conn, cost);
	else
		queue(conn, unexpected, cost);
	if (message->flags & WEFT_PACKET_WANTS_REPLY)
		weft_reply(conn, WEFT_OUTCOME_OK, NULL, 0);
}

static void assemble(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct weft_assembly *assembly = &conn->assembly;

	if (assembly->receive)
		weft_gpu_or_host_fill(assembly->receive, conn->ep, assembly->offset, packet->body,
				      packet->body_len);
	else
		memcpy((char *)weft_unexpected_body(assembly->unexpected) + assembly->offset,
		       packet->body, packet->body_len);
	assembly->offset += packet->body_len;
	if (assembly->offset == assembly->message.len)
		finish_assembly(conn, packet->type == WEFT_PACKET_MORE);
	else
		weft_conn_watch(conn);
}

static const char *on_eager(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct weft_assembly *assembly = &conn->assembly;

	if (packet->number > weft_settings.eager_size)
		return "an eager message over the agreed size";
	assembly->message = describe(conn, packet);
	assembly->offset = 0;
	assembly->receive = weft_receive_take(conn->rx, &assembly->message);
	if (!assembly->receive) {
		assembly->unexpected = keep(conn, &assembly->message);
		if (!assembly->unexpected)
			return NULL;
	}
	conn->input = WEFT_INPUT_ASSEMBLING;
	assemble(conn, packet);
	return NULL;
}

static const char *on_more(struct weft_conn *conn, const struct weft_packet *packet)
{
	const struct weft_assembly *assembly = &conn->assembly;

	if (conn->input != WEFT_INPUT_ASSEMBLING ||
	    packet->body_len > assembly->message.len - assembly->offset)
		return "more of a message than it has";
	assemble(conn, packet);
	return NULL;
}

void weft_arrive_abandon(struct weft_conn *conn)
{
	struct weft_assembly *assembly = &conn->assembly;

	if (assembly->receive)
		weft_receive_finish(conn->rx, assembly->receive, &assembly->message,
				    weft_conn_error(conn), NULL);
	if (assembly->unexpected)
		weft_unexpected_free(conn->rx, assembly->unexpected);
	assembly->receive = NULL;
	assembly->unexpected = NULL;
}

static const struct handler {
	const char *(*handle)(struct weft_conn *conn, const struct weft_packet *packet);
	bool starts; /* an operation, so it can't come in the middle of a message */
} handlers[] = {
	[WEFT_PACKET_EAGER] = { on_eager, true },
	[WEFT_PACKET_MORE] = { on_more, false },
	[WEFT_PACKET_OFFER] = { on_offer, true },
	[WEFT_PACKET_PULL] = { weft_rendezvous_on_pull, false },
	[WEFT_PACKET_CHUNK] = { weft_rendezvous_on_chunk, false },
	[WEFT_PACKET_DONE] = { weft_rendezvous_on_done, false },
	[WEFT_PACKET_ATOMIC] = { weft_atomic_on_request, true },
	[WEFT_PACKET_REPLY] = { weft_reply_on_packet, false },
	[WEFT_PACKET_NOTICE] = { weft_rma_on_notice, true },
	[WEFT_PACKET_CREDIT] = { weft_flow_on_credit, false },
	[WEFT_PACKET_CLOSE] = { weft_closing_on_packet, false },
	[WEFT_PACKET_REPOSTED] = { weft_buffer_credits_on_packet, false },
	[WEFT_PACKET_RAIL] = { weft_branches_on_packet, true },
	[WEFT_PACKET_STRIPE] = { weft_stripes_on_packet, true },
	[WEFT_PACKET_GPU] = { weft_gpu_on_packet, false },
};

void weft_arrive_one(const struct weft_arrival *arrival)
{
	struct weft_conn *conn = weft_conn_of(arrival->channel);
	struct fi_rma_iov segments[WEFT_SEGMENTS_MAX];
	struct weft_packet packet;
	const char *fault;

	if (conn->input == WEFT_INPUT_DEAF)
		return;
	fault = arrival->len ? weft_packet_decode(&packet, segments, arrival->data, arrival->len) :
			       "something that is no packet";
	if (!fault && handlers[packet.type].starts && conn->input == WEFT_INPUT_ASSEMBLING)
		fault = "an operation in the middle of a message";
	if (!fault)
		fault = handlers[packet.type].handle(conn, &packet);
	if (fault)
		weft_conn_reject(conn, fault);
}
