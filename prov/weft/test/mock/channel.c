/* A channel's life: opened, kept alive, stopped over several polls, and closed. */
#include "parts.h"

int mock_open(struct weft_channel **opened, struct weft_rail *rail,
	      const struct weft_channel_attr *attr)
{
	struct mock_rail *own = weft_container(rail, struct mock_rail, rail);
	size_t most = own->kind == MOCK_DEVICE ? mock.most_pairs[own->node] : 0;
	const struct mock_traits *traits;
	struct mock_channel *channel;

	if (mock.no_pairs[own->node] || (most && own->channels >= most))
		return -FI_ENOMEM;
	channel = mock_alloc(sizeof(*channel));
	channel->rail = own;
	traits = &mock.traits[channel->rail->kind];
	mock_require(channel->rail->started || mock_is_further(rail),
		     "a channel was opened on a rail that isn't started");
	mock_require(!weft_channel_init(&channel->channel, rail, traits->depth, attr),
		     "out of memory");
	channel->channel.caps = traits->caps;
	channel->channel.caps.buffers *= own->started;
	channel->peer_node = -1;
	channel->stops_left = MOCK_PICK(0, 0, 1, 6, 60);
	channel->hoards = mock_chance(50);
	weft_list_init(&channel->news_link);
	weft_list_init(&channel->requests);
	weft_list_init(&channel->inbox);
	weft_list_init(&channel->windows);
	weft_list_init(&channel->events);
	weft_work_init(&channel->transmit, mock_carry);
	weft_work_init(&channel->notify, mock_event_notify);
	weft_work_init(&channel->chain, mock_post_chain);
	weft_list_append(&mock_network.channels, &channel->link);
	channel->rail->channels++;
	*opened = &channel->channel;
	return 0;
}

/* Until it returns true, its requests go on being carried out, and so do its peer's. */
bool mock_stop(struct weft_channel *channel)
{
	struct mock_channel *own = mock_channel_of(channel);

	mock_require(channel->error || !channel->live, "a live channel was stopped with no reason");
	mock_require(!own->rail->polling, "a stop came from within a poll");
	if (own->stopped)
		return true;
	if (channel->loop->chain == &own->chain)
		weft_loop_flush(channel->loop);
	own->stopping = true;
	if (channel->live && own->stops_left) {
		own->stops_left--;
		return false;
	}
	mock_trace("%d: the channel to %d stops: %s", own->rail->node, own->peer_node,
		   fi_strerror(-channel->error));
	own->stopped = true;
	mock_unschedule(&own->transmit);
	mock_windows_end(own);
	mock_rail_drain(own);
	weft_list_each (&own->requests, struct mock_request, link, request)
		mock_free(request);
	weft_list_init(&own->requests);
	weft_channel_abandon(channel, NULL);
	return true;
}

void mock_close(struct weft_channel *channel)
{
	struct mock_channel *own = mock_channel_of(channel);

	mock_require(own->stopped || !channel->live, "a live channel was closed without a stop");
	mock_require(weft_list_empty(&own->windows), "a window was never given back");
	mock_require(!own->reserved, "a reserve was never committed");
	mock_hang_up(own);
	weft_list_unlink(&own->link);
	own->rail->channels--;
	weft_channel_destroy(channel);
	mock_free(own);
}

void mock_keepalive(struct weft_channel *channel)
{
	struct mock_channel *own = mock_channel_of(channel);

	if (!weft_channel_up(channel))
		return;
	mock.keepalives++;
	weft_loop_flush(channel->loop);
	own->probing = true;
	mock_schedule(&own->transmit);
}

enum weft_unacked mock_unacked(struct weft_channel *channel)
{
	if (channel->error || weft_channel_idle(channel))
		return WEFT_UNACKED_NONE;
	mock_keepalive(channel);
	return weft_channel_owes(channel) ? WEFT_UNACKED_PROMISED : WEFT_UNACKED_OPTIONAL;
}

void mock_count(const struct weft_channel *channel, struct weft_post_counts *sum)
{
	sum->requests += (uint64_t)channel->posted;
}
