/* Keeps identifiers and their events. A channel's file is readable while it has any. */
#include "cm/id.h"

#include "base/table.h"
#include "cm/connect.h"
#include "cm/route.h"

enum { DEFAULT_ACK_TIMEOUT = 19 };

struct event {
	TAILQ_ENTRY(event) link;
	struct id *id, *child;
	struct rdma_ucm_event_resp body;
};

static const uint64_t readable;
static struct table ids;

struct id *id_create(struct channel *channel, uint16_t space, bool datagram)
{
	struct id *id = allocate(sizeof(*id));

	id->number = table_add(&ids, id);
	id->channel = channel;
	id->space = space;
	id->datagram = datagram;
	id->psn = random() & 0xffffff;
	id->ack_timeout = DEFAULT_ACK_TIMEOUT;
	LIST_INSERT_HEAD(&channel->ids, id, channel_link);
	return id;
}

struct id *id_find(uint32_t number)
{
	return table_find(&ids, number);
}

static void enqueue(struct channel *channel, struct event *event)
{
	if (TAILQ_EMPTY(&channel->events))
		file_post(channel->file, &readable, sizeof(readable));
	TAILQ_INSERT_TAIL(&channel->events, event, link);
	event->id->events_waiting++;
}

static void dequeue(struct channel *channel, struct event *event)
{
	event->id->events_waiting--;
	TAILQ_REMOVE(&channel->events, event, link);
	if (TAILQ_EMPTY(&channel->events))
		file_withdraw(channel->file, readable, sizeof(readable));
}

static struct event *first_event_of(const struct id *id)
{
	struct event *event = id->events_waiting ? TAILQ_FIRST(&id->channel->events) : NULL;

	while (event && event->id != id)
		event = TAILQ_NEXT(event, link);
	return event;
}

void id_destroy(struct id *id)
{
	struct event *event;

	while ((event = first_event_of(id))) {
		dequeue(id->channel, event);
		if (event->child)
			id_destroy(event->child);
		free(event);
	}
	connect_abandon(id);
	route_unbind(id);
	timer_stop(&id->timer);
	table_remove(&ids, id->number);
	LIST_REMOVE(id, channel_link);
	free(id);
}

static struct rdma_ucm_event_resp *add_event(struct id *id, struct id *child, enum event_type type,
					     int status)
{
	struct event *event = allocate(sizeof(*event));

	event->id = id;
	event->child = child;
	event->body.event = type;
	event->body.status = status;
	enqueue(id->channel, event);
	return &event->body;
}

struct rdma_ucm_event_resp *id_raise(struct id *id, enum event_type type, int status)
{
	static struct rdma_ucm_event_resp unheard;

	/* The kernel drops the events of a request that has not been accepted. */
	return id->user_handle ? add_event(id, NULL, type, status) : &unheard;
}

struct rdma_ucm_event_resp *id_raise_request(struct id *listener, struct id *child)
{
	return add_event(listener, child, EVENT_CONNECT_REQUEST, 0);
}

static void move(struct id *id, struct channel *channel)
{
	LIST_REMOVE(id, channel_link);
	LIST_INSERT_HEAD(&channel->ids, id, channel_link);
	id->channel = channel;
}

void id_migrate(struct id *id, struct channel *channel)
{
	for (unsigned int left = id->events_waiting; left; left--) {
		struct event *event = first_event_of(id);

		dequeue(id->channel, event);
		enqueue(channel, event);
		if (event->child)
			move(event->child, channel);
	}
	move(id, channel);
}

bool channel_take_event(struct channel *channel, struct rdma_ucm_event_resp *taken)
{
	struct event *event = TAILQ_FIRST(&channel->events);

	if (!event)
		return false;
	dequeue(channel, event);
	*taken = event->body;
	taken->uid = event->id->user_handle;
	taken->id = (event->child ?: event->id)->number;
	event->id->events_read++;
	free(event);
	return true;
}
