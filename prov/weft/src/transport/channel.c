/* What every channel does alike: keeps its slots, ends them in order, and fails. */
#include "base/settings.h"
#include "transport/transport.h"
#include <stdlib.h>

enum { KEEPALIVES_PER_TIMEOUT = 4 };

int weft_channel_init(struct weft_channel *channel, struct weft_rail *rail, size_t depth,
		      const struct weft_channel_attr *attr)
{
	struct weft_slot *slots = calloc(depth + 1, sizeof(*slots));

	*channel = (struct weft_channel){
		.limit = (int64_t)depth,
		.head = slots,
		.tail = slots,
		.loop = rail->poller.loop,
		.user = attr->user,
		.report = attr->report ? attr->report : weft_channel_complete,
		.transport = rail->transport,
		.rail = rail,
		.depth = depth,
		.slots = slots,
		.flush_error = -FI_ECANCELED,
		.on_event = attr->on_event,
	};
	weft_work_init(&channel->on_failure, attr->failed);
	weft_work_init(&channel->on_repost, attr->reposted);
	weft_channel_hold(channel, WEFT_HOLD_DOWN, true);
	if (!slots)
		return -FI_ENOMEM;
	for (size_t i = 0; i <= depth; i++) {
		slots[i].channel = channel;
		slots[i].owner = attr->owner;
		slots[i].next = &slots[i == depth ? 0 : i + 1];
	}
	return 0;
}

void weft_channel_destroy(struct weft_channel *channel)
{
	if (!channel->slots)
		return;
	weft_assert(weft_channel_idle(channel));
	weft_work_cancel(&channel->on_failure);
	weft_work_cancel(&channel->on_repost);
	free(channel->slots);
	channel->slots = NULL;
}

void weft_channel_hold(struct weft_channel *channel, enum weft_hold reason, bool held)
{
	unsigned holds = held ? channel->holds | reason : channel->holds & ~(unsigned)reason;

	channel->limit += ((int64_t)channel->holds - (int64_t)holds) * WEFT_HOLD_UNIT;
	channel->holds = holds;
}

void weft_channel_fail(struct weft_channel *channel, int err)
{
	weft_assert(err < 0);
	if (channel->error)
		return;
	channel->error = err;
	weft_channel_hold(channel, WEFT_HOLD_DOWN, true);
	weft_loop_defer(channel->loop, &channel->on_failure);
}

void weft_channel_give_up(struct weft_channel *channel, int err)
{
	channel->sound |= !channel->error;
	weft_channel_fail(channel, err);
}

void weft_channel_reposted(struct weft_channel *channel, size_t count)
{
	channel->reposted += count;
	weft_loop_defer(channel->loop, &channel->on_repost);
}

void weft_channel_complete(struct weft_channel *channel, size_t count)
{
	weft_assert(count <= weft_channel_in_flight(channel));
	while (count--) {
		struct weft_slot *slot = channel->tail;

		weft_channel_retire(channel, slot->next, 1);
		if (!(slot->flags & WEFT_SILENT))
			slot->done(slot, NULL, 0);
	}
}

void weft_channel_end_oldest(struct weft_channel *channel, const struct weft_status *status,
			     int err)
{
	struct weft_slot *slot = channel->tail;

	weft_assert(!weft_channel_idle(channel));
	weft_channel_retire(channel, slot->next, 1);
	slot->done(slot, status, err);
}

void weft_channel_abandon(struct weft_channel *channel, const struct weft_status *status)
{
	while (!weft_channel_idle(channel))
		weft_channel_end_oldest(channel, status, channel->flush_error);
}

bool weft_channel_owes(const struct weft_channel *channel)
{
	for (const struct weft_slot *slot = channel->tail; slot != channel->head; slot = slot->next)
		if (slot->flags & WEFT_OWED)
			return true;
	return false;
}

bool weft_channel_awaits_read(struct weft_channel *channel)
{
	for (const struct weft_slot *slot = channel->tail; slot != channel->head;
	     slot = slot->next) {
		if (!(slot->flags & FI_READ))
			continue;
		if (slot->flags & WEFT_SILENT)
			channel->transport->keepalive(channel);
		return true;
	}
	return false;
}

void weft_channel_watch(struct weft_channel *channel)
{
	int64_t now = weft_now_ms();

	if (!channel->checked_at)
		channel->checked_at = now;
	if (now - channel->checked_at < weft_peer_timeout_ms() / KEEPALIVES_PER_TIMEOUT)
		return;
	channel->checked_at = now;
	channel->transport->keepalive(channel);
}
