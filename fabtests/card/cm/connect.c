/*
 * What an identifier sends when its process acts. arrive.c has what it does when a
 * message comes.
 */
#include "cm/connect.h"

#include "base/settings.h"
#include "cm/arrive.h"

static struct message message_from(const struct id *id, enum message_type type)
{
	return (struct message){ .type = type,
				 .from = id->number,
				 .to = id->peer,
				 .from_port = id->port,
				 .to_port = id->peer_port,
				 .tries_left = MESSAGE_TRIES,
				 .space = id->space,
				 .datagram = id->datagram,
				 .source = id->source,
				 .destination = id->destination,
				 .psn = id->psn,
				 .service_level = id->service_level,
				 .ece = id->ece,
				 .arrive = arrive };
}

static void send_bare(const struct id *id, enum message_type type, int reason, unsigned int tries)
{
	struct message message = message_from(id, type);

	message.reason = reason;
	message.tries_left = tries;
	message_send(&message);
}

static int send_with(const struct id *id, enum message_type type, int reason,
		     const struct rdma_ucm_conn_param *parameters)
{
	struct message message = message_from(id, type);

	if (parameters->private_data_len > arrive_data_size(&message))
		return EINVAL;
	message.reason = reason;
	message.parameters = *parameters;
	memset(message.parameters.private_data + parameters->private_data_len, 0,
	       sizeof(parameters->private_data) - parameters->private_data_len);
	message_send(&message);
	return 0;
}

static void give_up(struct timer *timer)
{
	struct id *id = CONTAINER(timer, struct id, timer);

	id_raise(id, id->state == ID_DREQ_SENT ? EVENT_DISCONNECTED : EVENT_UNREACHABLE,
		 -ETIMEDOUT);
	id->state = ID_ENDED;
}

static void await_answer(struct id *id, enum id_state state)
{
	id->state = state;
	timer_start(&id->timer, MESSAGE_TRIES * settings.resend_ms * MILLISECOND, give_up);
}

int connect_request(struct id *id, const struct rdma_ucm_conn_param *parameters)
{
	int err = id->state == ID_ROUTE_RESOLVED ? send_with(id, REQ, 0, parameters) : EINVAL;

	if (err)
		return err;
	id->retries = MIN(parameters->retry_count, 7);
	await_answer(id, ID_REQ_SENT);
	return 0;
}

int connect_accept(struct id *id, const struct rdma_ucm_conn_param *parameters)
{
	int err = id->state == ID_REQ_RECEIVED ? send_with(id, REP, 0, parameters) : EINVAL;

	if (err)
		return err;
	id->reads_in = parameters->responder_resources;
	id->reads_out = parameters->initiator_depth;
	if (id->datagram)
		id->state = ID_ENDED;
	else
		await_answer(id, ID_REP_SENT);
	return 0;
}

static int refusal(const struct id *id)
{
	return id->datagram ? DATAGRAM_REJECTED : REJECTED_BY_CONSUMER;
}

int connect_reject(struct id *id, const struct rdma_ucm_reject *rejection)
{
	struct rdma_ucm_conn_param parameters = { .private_data_len = rejection->private_data_len };
	int err;

	if (id->state < ID_REQ_SENT || id->state > ID_REP_RECEIVED)
		return EINVAL;
	memcpy(parameters.private_data, rejection->private_data, parameters.private_data_len);
	err = send_with(id, REJ, refusal(id), &parameters);
	if (err)
		return err;
	timer_stop(&id->timer);
	id->state = ID_ENDED;
	return 0;
}

int connect_establish(struct id *id)
{
	struct id *peer = id_find(id->peer);

	if (id->state != ID_REP_RECEIVED)
		return EINVAL;
	/* Its wait stood still while our process had the reply. */
	if (peer && peer->state == ID_REP_SENT)
		await_answer(peer, ID_REP_SENT);
	send_bare(id, RTU, 0, MESSAGE_TRIES);
	id->state = ID_ESTABLISHED;
	return 0;
}

int connect_notify(struct id *id)
{
	if (id->state != ID_REP_SENT)
		return id->state == ID_ESTABLISHED ? EISCONN : EINVAL;
	arrive_established(id);
	return 0;
}

int connect_disconnect(struct id *id)
{
	if (id->state < ID_REQ_SENT)
		return EINVAL;
	if (id->state == ID_ESTABLISHED) {
		send_bare(id, DREQ, 0, MESSAGE_TRIES);
		await_answer(id, ID_DREQ_SENT);
	} else if (id->state == ID_DREQ_RECEIVED) {
		send_bare(id, DREP, 0, MESSAGE_TRIES);
		id->state = ID_ENDED;
	}
	return 0;
}

/* Nothing is left to repeat these. A peer that awaits an answer asks again, and so gets one. */
void connect_abandon(struct id *id)
{
	switch (id->state) {
	case ID_REQ_SENT:
		if (!id->datagram)
			send_bare(id, REJ, REJECTED_AFTER_TIMEOUT, 1);
		break;
	case ID_REQ_RECEIVED:
	case ID_REP_RECEIVED:
		send_bare(id, REJ, refusal(id), MESSAGE_TRIES);
		break;
	case ID_REP_SENT:
		send_bare(id, REJ, refusal(id), 1);
		break;
	case ID_ESTABLISHED:
		send_bare(id, DREQ, 0, 1);
		break;
	case ID_DREQ_RECEIVED:
		send_bare(id, DREP, 0, MESSAGE_TRIES);
		break;
	default:
		break;
	}
}
