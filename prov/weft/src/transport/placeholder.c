/* The little that can be done to a channel that leads nowhere. */
#include "transport/placeholder.h"

static bool stop(struct weft_channel *channel)
{
	return true;
}

static void close_placeholder(struct weft_channel *channel)
{
	weft_work_cancel(&channel->on_failure);
}

static enum weft_unacked unacked(struct weft_channel *channel)
{
	return WEFT_UNACKED_NONE;
}

static void count(const struct weft_channel *channel, struct weft_post_counts *sum)
{
}

static const struct weft_transport nowhere = {
	.name = "nowhere",
	.path = WEFT_PATH_GENERAL,
	.stop = stop,
	.close = close_placeholder,
	.unacked = unacked,
	.count = count,
};

void weft_placeholder_init(struct weft_channel *channel, struct weft_loop *loop,
			   const struct weft_channel_attr *attr)
{
	*channel = (struct weft_channel){ .loop = loop, .user = attr->user, .transport = &nowhere };
	weft_work_init(&channel->on_failure, attr->failed);
	weft_channel_hold(channel, WEFT_HOLD_DOWN, true);
}
