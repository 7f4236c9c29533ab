/* A rail's polling: hands up packets and completions, late and in batches, but in order. */
#include "parts.h"
#include <limits.h>

enum { BATCH = 16 };

static struct mock_rail *rail_of(struct weft_poller *poller)
{
	return weft_container(poller, struct mock_rail, rail.poller);
}

static struct mock_request *take_first(struct weft_list *list)
{
	struct mock_request *request = weft_list_first(list, struct mock_request, link);

	weft_list_unlink_next(list);
	return request;
}

/* How many of the oldest requests are known to have succeeded. *err is of the one after them. */
static size_t successes(struct mock_channel *channel, int *err)
{
	size_t known = 0, seen = 0;

	*err = 0;
	weft_list_each (&channel->requests, struct mock_request, link, request) {
		if (!request->carried_out)
			return known;
		*err = request->err;
		if (*err)
			return seen;
		seen++;
		if (request->signalled || channel->stopping)
			known = seen;
	}
	return known;
}

static size_t report(struct mock_channel *own, size_t most)
{
	static const struct weft_status status = { .code = 1 };
	struct weft_channel *channel = &own->channel;
	int err;
	size_t known = successes(own, &err), count = weft_min(known, most);

	for (size_t i = 0; i < count; i++)
		mock_free(take_first(&own->requests));
	if (count)
		channel->report(channel, count);
	if (!err || count < known)
		return count;
	mock_free(take_first(&own->requests));
	weft_channel_fail(channel, err);
	weft_channel_end_oldest(channel, &status, err);
	return count + 1;
}

struct batch {
	struct weft_arrival arrivals[BATCH];
	struct mock_request *packets[BATCH];
	size_t count;
};

static void collect(struct batch *batch, struct mock_channel *channel, size_t most)
{
	for (; most && batch->count < BATCH && !weft_list_empty(&channel->inbox); most--) {
		struct mock_request *packet = take_first(&channel->inbox);

		batch->packets[batch->count] = packet;
		batch->arrivals[batch->count++] =
			(struct weft_arrival){ packet->data, packet->len, &channel->channel };
		mock_network.forgeries += packet->forged && !channel->garbled;
		channel->garbled |= packet->forged;
		if (mock.on_packet && !channel->garbled)
			mock.on_packet(channel->peer_node, channel->rail->node, packet->data,
				       packet->len);
	}
}

static size_t deliver(struct mock_rail *rail, struct batch *batch)
{
	if (batch->count)
		rail->rail.deliver(batch->arrivals, batch->count);
	for (size_t i = 0; i < batch->count; i++) {
		struct weft_channel *channel = batch->arrivals[i].channel;

		if (channel->caps.buffers && !batch->packets[i]->forged) {
			mock_channel_of(channel)->filled--;
			weft_channel_reposted(channel, 1);
		}
		mock_free(batch->packets[i]);
	}
	mock_require(!mock_network.forgeries, "a forged packet was taken for a sound one");
	return batch->count;
}

static void enter(struct mock_rail *rail)
{
	mock_require(!rail->polling, "a poll or a stop came from within a poll");
	rail->polling = true;
}

static size_t portion(bool thorough)
{
	if (thorough)
		return SIZE_MAX;
	return mock_chance(mock.odds.late) ? mock_random(2) : 1 + mock_random(BATCH);
}

static int poll_some(struct mock_rail *rail, bool thorough)
{
	struct batch batch = { .count = 0 };
	size_t count = 0;

	if (mock.frozen[rail->node])
		return 0;
	enter(rail);
	weft_list_each (&rail->news, struct mock_channel, news_link, channel) {
		int err;

		count += report(channel, portion(thorough));
		if (!channel->hoards || !channel->channel.error)
			collect(&batch, channel, portion(thorough));
		if (weft_list_empty(&channel->inbox) && !successes(channel, &err) && !err)
			weft_list_remove(&channel->news_link);
	}
	count += deliver(rail, &batch);
	rail->polling = false;
	return (int)count;
}

void mock_rail_drain(struct mock_channel *channel)
{
	enter(channel->rail);
	report(channel, SIZE_MAX);
	while (!weft_list_empty(&channel->inbox)) {
		struct batch batch = { .count = 0 };

		collect(&batch, channel, BATCH);
		deliver(channel->rail, &batch);
	}
	weft_list_remove(&channel->news_link);
	channel->rail->polling = false;
}

static int poll_rail(struct weft_poller *poller)
{
	return poll_some(rail_of(poller), false);
}

static void arm_rail(struct weft_poller *poller)
{
	while (poll_some(rail_of(poller), true))
		;
}

static void wake(struct weft_work *work)
{
	struct weft_poller *poller = &weft_container(work, struct mock_rail, wake)->rail.poller;

	if (poller->watch.generation) {
		poller->watch.ready(&poller->watch);
		return;
	}
	weft_loop_seize(poller->loop);
	arm_rail(poller);
	weft_loop_release(poller->loop);
}

void mock_rail_news(struct mock_channel *channel, bool urgent)
{
	struct mock_rail *rail = channel->rail;

	if (weft_list_empty(&channel->news_link))
		weft_list_append(&rail->news, &channel->news_link);
	if (urgent || rail->rail.poller.loop->automatic || channel->filled)
		mock_schedule(&rail->wake);
}

static void close_rail(struct weft_poller *poller)
{
	struct mock_rail *rail = rail_of(poller);

	mock_require(!rail->channels, "a rail was closed before its channels");
	mock_unschedule(&rail->wake);
	mock_free(rail);
}

int mock_open_rail(enum mock_kind kind, struct weft_rail **opened, struct weft_device *device,
		   struct weft_loop *loop)
{
	struct mock_rail *rail = mock_alloc(sizeof(*rail));

	rail->kind = kind;
	rail->node = weft_container(device, struct mock_device, device)->node;
	rail->rail.transport = &mock_transports[kind];
	rail->rail.device = device;
	/* Nobody sleeps on the descriptor: `wake` does what its being readable would. */
	rail->rail.poller = (struct weft_poller){
		.poll = poll_rail, .arm = arm_rail, .close = close_rail, .fd = INT_MAX
	};
	weft_list_init(&rail->news);
	weft_work_init(&rail->wake, wake);
	weft_loop_add(loop, &rail->rail.poller);
	*opened = &rail->rail;
	return 0;
}

int mock_start_rail(struct weft_rail *rail)
{
	struct weft_lock *lock = rail->poller.loop->lock;

	mock_require(rail->deliver, "a rail was started with nobody to deliver to");
	rail_of(&rail->poller)->started = true;
	weft_lock_enter(lock);
	weft_loop_set_polled(&rail->poller, true);
	weft_lock_leave(lock);
	return 0;
}
