/* Tells a channel, late but in order, how connecting went and that its peer has gone. */
#include "parts.h"

struct event {
	struct weft_list link;
	struct weft_cm_event event;
	uint8_t data[WEFT_CM_DATA_MAX];
};

void mock_event_add(struct mock_channel *channel, enum weft_cm_kind kind, int err, const void *data,
		    size_t len)
{
	struct event *event = mock_alloc(sizeof(*event));

	mock_require(len <= sizeof(event->data), "an answer has too much private data");
	if (len)
		memcpy(event->data, data, len);
	event->event = (struct weft_cm_event){
		.kind = kind, .err = err, .data = event->data, .len = len ? sizeof(event->data) : 0
	};
	weft_list_append(&channel->events, &event->link);
	mock_schedule(&channel->notify);
}

/* The end that asked is up first, and may send before the other end knows of that. */
static void establish(struct mock_channel *own)
{
	if (!own->channel.live && own->peer)
		mock_event_add(own->peer, WEFT_CM_CONNECTED, 0, NULL, 0);
	own->established = own->channel.live = true;
	weft_channel_hold(&own->channel, WEFT_HOLD_DOWN, false);
}

void mock_event_notify(struct weft_work *work)
{
	static const char *const names[] = { [WEFT_CM_CONNECTED] = "connected",
					     [WEFT_CM_REJECTED] = "rejected",
					     [WEFT_CM_FAILED] = "failed",
					     [WEFT_CM_CLOSED] = "closed",
					     [WEFT_CM_HOST_ALIVE] = "host alive" };
	struct mock_channel *own = weft_container(work, struct mock_channel, notify);
	struct event *event = weft_list_first(&own->events, struct event, link);
	struct weft_channel *channel = &own->channel;
	struct weft_loop *loop = channel->loop;

	if (mock_chance(mock.odds.late) || mock.stopped[own->rail->node]) {
		mock_schedule(work);
		return;
	}
	weft_list_unlink(&event->link);
	if (!weft_list_empty(&own->events))
		mock_schedule(work);
	if (event->event.kind == WEFT_CM_CLOSED && !own->established)
		event->event.kind = WEFT_CM_FAILED;
	if (!channel->error) {
		mock_trace("%d: the channel to %d: %s", own->rail->node, own->peer_node,
			   names[event->event.kind]);
		weft_loop_seize(loop);
		if (event->event.kind == WEFT_CM_CONNECTED)
			establish(own);
		channel->on_event(channel, &event->event);
		weft_loop_release(loop);
	}
	mock_free(event);
}

static void tell_closed(struct mock_channel *channel)
{
	channel->untold = false;
	mock_event_add(channel, WEFT_CM_CLOSED, -FI_ECONNRESET, NULL, 0);
}

static void drop_events(struct mock_channel *channel)
{
	mock_unschedule(&channel->notify);
	weft_list_each (&channel->events, struct event, link, event)
		mock_free(event);
	weft_list_init(&channel->events);
}

void mock_hang_up(struct mock_channel *channel)
{
	mock_withdraw(channel);
	drop_events(channel);
	if (!channel->peer)
		return;
	channel->peer->peer = NULL;
	tell_closed(channel->peer);
	channel->peer = NULL;
}

static void lose_peer(struct mock_channel *channel)
{
	channel->peer = NULL;
	if (!channel->established && mock_chance(50))
		drop_events(channel);
	if (channel->established && mock_chance(50))
		channel->untold = true;
	else
		tell_closed(channel);
}

void mock_cut(int a, int b)
{
	mock_trace("the link between %d and %d is cut", a, b);
	weft_list_each (&mock_network.channels, struct mock_channel, link, channel) {
		if (channel->peer && channel->rail->node == a && channel->peer_node == b) {
			lose_peer(channel->peer);
			lose_peer(channel);
		}
	}
}

void mock_cut_further(int node)
{
	mock_trace("the further links of %d are cut", node);
	weft_list_each (&mock_network.channels, struct mock_channel, link, channel) {
		if (channel->peer && channel->rail->node == node &&
		    mock_is_further(&channel->rail->rail)) {
			lose_peer(channel->peer);
			lose_peer(channel);
		}
	}
}

void mock_heal(void)
{
	memset(mock_network.refusing, 0, sizeof(mock_network.refusing));
	weft_list_each (&mock_network.channels, struct mock_channel, link, channel)
		if (channel->untold)
			tell_closed(channel);
}
