/* Matching as fi_tagged(3) and fi_msg(3) describe it: two lists on each node, searched in order. */
#include "model.h"
#include "wire/packet.h"

static bool suits(const struct op *receive, const struct op *message)
{
	return (receive->flags & FI_TAGGED) == (message->flags & FI_TAGGED) &&
	       (receive->peer == ANY_NODE || receive->peer == message->node) &&
	       !((receive->tag ^ message->tag) & ~receive->ignore);
}

static void retire(struct op *receive)
{
	weft_list_remove(&receive->link);
	receive->retired = true;
}

/* Returns the part of a multi-receive buffer that takes the message, if any does. */
static struct op *cut(struct op *whole, const struct op *message)
{
	size_t left = whole->len - whole->used;
	struct op *part;

	if (message->len > left && whole->used) {
		retire(whole);
		return NULL;
	}
	part = op_new(OP_PART, whole->node, message->node, whole->flags & ~FI_MULTI_RECV);
	part->whole = whole;
	part->len = weft_min(left, message->len);
	part->count = 1;
	part->iov[0] = (struct iovec){ (char *)whole->iov[0].iov_base + whole->used, part->len };
	whole->used += part->len;
	whole->parts++;
	if (left - part->len < MULTI_LEAST)
		retire(whole);
	return part;
}

static bool pair(struct op *receive, struct op *message)
{
	if (receive->kind == OP_MULTI)
		receive = cut(receive, message);
	else
		retire(receive);
	if (!receive)
		return false;
	mock_trace("%d: message %d matches %d", receive->node, message->id, receive->id);
	receive->message = message;
	message->fate = TAKEN;
	return true;
}

static bool find_receive(struct node *node, struct op *message)
{
	weft_list_each (&node->posted, struct op, link, receive)
		if (suits(receive, message) && pair(receive, message))
			return true;
	return false;
}

static struct op *find_message(struct node *node, const struct op *receive)
{
	weft_list_each (&node->unexpected, struct op, link, message)
		if (suits(receive, message))
			return message;
	return NULL;
}

static void unqueue(struct node *node, struct op *message)
{
	weft_list_remove(&message->link);
	node->unexpected_count--;
}

void matcher_post(struct op *receive)
{
	struct node *node = &world.nodes[receive->node];
	struct op *message;

	weft_list_append(&node->posted, &receive->link);
	while (!receive->retired && (message = find_message(node, receive)))
		if (pair(receive, message))
			unqueue(node, message);
}

void matcher_peek(struct op *peek)
{
	struct node *node = &world.nodes[peek->node];

	peek->message = find_message(node, peek);
	if (peek->message && peek->flags & (FI_CLAIM | FI_DISCARD)) {
		unqueue(node, peek->message);
		peek->message->fate = peek->flags & FI_DISCARD ? TAKEN : CLAIMED;
	}
}

void matcher_cancel(struct op *receive)
{
	if (receive->kind == OP_PEEK || receive->kind == OP_PART || receive->retired ||
	    receive->message)
		return;
	retire(receive);
	receive->cancelled = true;
}

static bool carries(const struct weft_packet *packet, const struct op *send)
{
	bool has_data = packet->flags & WEFT_PACKET_HAS_DATA;
	bool tagged = packet->flags & WEFT_PACKET_SPACE;

	return send->len == (packet->type == WEFT_PACKET_OFFER ? packet->total : packet->number) &&
	       tagged == !!(send->flags & FI_TAGGED) && (!tagged || packet->word == send->tag) &&
	       has_data == !!(send->flags & FI_REMOTE_CQ_DATA) &&
	       (!has_data || packet->data == (uint64_t)send->id);
}

/* Messages come in the order of their calls. Only a failed or cancelled one may be left out. */
static struct op *identify(int from, int to, const struct weft_packet *packet)
{
	struct path *path = &world.nodes[to].from[from];

	while (path->next < world.op_count) {
		struct op *send = &world.ops[path->next++];

		if (send->kind != OP_SEND || send->node != from || send->peer != to ||
		    send->fate == SKIPPED)
			continue;
		if (carries(packet, send))
			return send;
		mock_require(send->cancelled || world.tainted[from][to],
			     "message %d was overtaken, lost or changed", send->id);
		send->fate = SKIPPED;
	}
	mock_fail("a message from %d to %d came twice, or out of order", from, to);
}

/* A target that is told of a read may change those bytes at once. */
static void check_notice(int from, int to, const struct weft_packet *packet)
{
	struct path *path = &world.nodes[to].from[from];

	if ((packet->flags & (WEFT_PACKET_WAS_READ | WEFT_PACKET_WAS_ATOMIC)) !=
	    WEFT_PACKET_WAS_READ)
		return;
	path->bytes_read += packet->total;
	mock_require(path->bytes_read <= mock.bytes_read[from][to] || world.tainted[from][to],
		     "a notice passed its read");
}

/* One that comes in pieces may match at its first; otherwise it counts from its last. */
void matcher_on_packet(int from, int to, const uint8_t *data, size_t len)
{
	struct node *node = &world.nodes[to];
	struct fi_rma_iov segments[WEFT_SEGMENTS_MAX];
	struct op *message = node->from[from].arriving;
	struct weft_packet packet;
	const char *fault = weft_packet_decode(&packet, segments, data, len);

	mock_require(!fault, "%d sent %s", from, fault);
	mock_trace("%d: packet of type %d from %d", to, packet.type, from);
	if (packet.type == WEFT_PACKET_NOTICE)
		check_notice(from, to, &packet);
	if (packet.type == WEFT_PACKET_EAGER || packet.type == WEFT_PACKET_OFFER) {
		message = node->from[from].arriving = identify(from, to, &packet);
		message->offered = packet.type == WEFT_PACKET_OFFER;
		message->missing = message->offered ? 0 : message->len;
		message->fate = ARRIVING;
		find_receive(node, message);
	} else if (packet.type != WEFT_PACKET_MORE) {
		return;
	}
	message->missing -= packet.body_len;
	if (message->missing || message->fate != ARRIVING || find_receive(node, message))
		return;
	message->fate = UNEXPECTED;
	weft_list_append(&node->unexpected, &message->link);
	node->unexpected_count++;
}
