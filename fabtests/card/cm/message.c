/* Carries connection messages, and loses those that the settings say. */
#include "cm/message.h"

#include "base/report.h"
#include "base/settings.h"

static bool is_lost(const struct message *message)
{
	if (message->type == RTU && MESSAGE_TRIES - message->tries_left < settings.lost_rtus)
		return true;
	if (!port_reaches(message->from_port, message->to_port) ||
	    (message->type == REQ && message->service_level != message->to_port->service_level))
		return true;
	return chance(settings.lose_percent);
}

static void transmit(struct timer *timer)
{
	struct message *message = CONTAINER(timer, struct message, timer);
	bool lost = is_lost(message);

	counts.connection_messages++;
	counts.lost_messages += lost;
	if ((lost || !message->arrive(message)) && --message->tries_left)
		timer_start(timer, settings.resend_ms * MILLISECOND, transmit);
	else
		free(message);
}

void message_send(const struct message *message)
{
	struct message *copy = allocate(sizeof(*copy));

	*copy = *message;
	timer_start(&copy->timer, 0, transmit);
}
