/* Turns messages into changes of state and events. This needs nothing of the receiving process. */
#include "cm/arrive.h"

#include "cm/route.h"

size_t arrive_data_size(const struct message *message)
{
	if (message->datagram)
		return message->type == REQ ? 180 : 136;
	return message->type == REQ ? 56 : message->type == REP ? 196 : 148;
}

static void answer(const struct message *message, enum message_type type, int reason)
{
	message_send(&(struct message){ .type = type,
					.from = message->to,
					.to = message->from,
					.from_port = message->to_port,
					.to_port = message->from_port,
					.tries_left = MESSAGE_TRIES,
					.datagram = message->datagram,
					.reason = reason,
					.arrive = arrive });
}

/* One side's depth of reads is the other's resources. */
static void describe(struct rdma_ucm_event_resp *event, const struct message *message)
{
	const struct rdma_ucm_conn_param *sent = &message->parameters;

	if (message->datagram) {
		memcpy(event->param.ud.private_data, sent->private_data,
		       sizeof(sent->private_data));
		event->param.ud.private_data_len = arrive_data_size(message);
		return;
	}
	event->ece = message->ece;
	event->param.conn = *sent;
	event->param.conn.private_data_len = arrive_data_size(message);
	event->param.conn.responder_resources = sent->initiator_depth;
	event->param.conn.initiator_depth = sent->responder_resources;
}

static void learn_peer(struct id *id, const struct message *message)
{
	id->peer = message->from;
	id->peer_qp_number = message->parameters.qp_num;
	id->peer_psn = message->psn;
	id->reads_in = message->parameters.initiator_depth;
	id->reads_out = message->parameters.responder_resources;
	id->rnr_retries = MIN(message->parameters.rnr_retry_count, 7);
}

/* With a full backlog there is no answer, and the request is repeated. */
static bool on_request(const struct message *message)
{
	struct id *listener =
		route_find_listener(message->to_port, message->space, &message->destination);
	struct id *sender = id_find(message->from), *id;

	if (message->tries_left < MESSAGE_TRIES && (!sender || sender->state != ID_REQ_SENT))
		return true;
	if (!listener) {
		answer(message, REJ,
		       message->datagram ? DATAGRAM_UNSUPPORTED : REJECTED_FOR_NO_LISTENER);
		return true;
	}
	if (listener->events_waiting >= listener->backlog)
		return false;
	id = id_create(listener->channel, message->space, message->datagram);
	id->state = ID_REQ_RECEIVED;
	id->source = message->destination;
	id->destination = message->source;
	id->port = message->to_port;
	id->peer_port = message->from_port;
	id->has_path = true;
	id->retries = MIN(message->parameters.retry_count, 7);
	learn_peer(id, message);
	describe(id_raise_request(listener, id), message);
	/* The real manager finds this side by the sender's number, and asks it for more time. */
	if (sender && !message->datagram) {
		sender->peer = id->number;
		timer_stop(&sender->timer);
	}
	return true;
}

static void on_datagram_reply(struct id *id, const struct message *message)
{
	struct rdma_ucm_event_resp *event = id_raise(id, EVENT_ESTABLISHED, 0);

	describe(event, message);
	event->param.ud.qp_num = message->parameters.qp_num;
	event->param.ud.qkey = DATAGRAM_QKEY;
	event->param.ud.ah_attr =
		(struct ib_uverbs_ah_attr){ .dlid = id->peer_port->lid, .port_num = 1 };
	id->state = ID_ENDED;
}

static void on_reply(struct id *id, const struct message *message)
{
	struct id *sender = id_find(message->from);

	if (!id || id->state != ID_REQ_SENT) {
		if (!message->datagram)
			answer(message, REJ, REJECTED_AS_UNKNOWN);
		return;
	}
	timer_stop(&id->timer);
	if (message->datagram) {
		on_datagram_reply(id, message);
		return;
	}
	if (sender)
		timer_stop(&sender->timer);
	learn_peer(id, message);
	id->state = ID_REP_RECEIVED;
	describe(id_raise(id, EVENT_CONNECT_RESPONSE, 0), message);
}

void arrive_established(struct id *id)
{
	timer_stop(&id->timer);
	id->state = ID_ESTABLISHED;
	id_raise(id, EVENT_ESTABLISHED, 0);
}

static void on_rejection(struct id *id, const struct message *message)
{
	if (!id || id->state < ID_REQ_SENT || id->state > ID_DREQ_SENT)
		return;
	timer_stop(&id->timer);
	id->state = ID_ENDED;
	describe(id_raise(id, message->datagram ? EVENT_UNREACHABLE : EVENT_REJECTED,
			  message->reason),
		 message);
}

static void disconnected(struct id *id, enum id_state state)
{
	timer_stop(&id->timer);
	id->state = state;
	id_raise(id, EVENT_DISCONNECTED, 0);
}

static void on_disconnect(struct id *id, const struct message *message)
{
	if (!id || id->state == ID_ENDED)
		answer(message, DREP, 0);
	else if (id->state == ID_ESTABLISHED || id->state == ID_REP_SENT ||
		 id->state == ID_DREQ_SENT)
		disconnected(id, ID_DREQ_RECEIVED);
}

static struct id *receiver_of(const struct message *message)
{
	struct id *id = id_find(message->to);

	return id && (!id->peer || id->peer == message->from) ? id : NULL;
}

bool arrive(const struct message *message)
{
	struct id *id = receiver_of(message);

	switch (message->type) {
	case REQ:
		return on_request(message);
	case REP:
		on_reply(id, message);
		break;
	case RTU:
		if (id && id->state == ID_REP_SENT)
			arrive_established(id);
		break;
	case REJ:
		on_rejection(id, message);
		break;
	case DREQ:
		on_disconnect(id, message);
		break;
	case DREP:
		if (id && id->state == ID_DREQ_SENT)
			disconnected(id, ID_ENDED);
		break;
	}
	return true;
}
