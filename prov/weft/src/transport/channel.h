/*
 * A channel is one reliable, ordered pipe to a peer, on one rail. This is the part that every
 * transport shares: its capabilities, its state, and a ring of slots for the requests in flight.
 * Requests end in the order that they were posted. All under the loop's lock.
 */
#ifndef WEFT_TRANSPORT_CHANNEL_H
#define WEFT_TRANSPORT_CHANNEL_H

#include "loop/loop.h"
#include "transport/slot.h"

struct weft_cm_event;
struct weft_gpu_user;

/* Reasons why a request can't be posted straight away. */
enum weft_hold {
	WEFT_HOLD_DOWN = 1 << 0, /* not connected, or failed */
	WEFT_HOLD_OWNER = 1 << 1, /* the owner has earlier requests waiting in software */
	WEFT_HOLD_CLOSING = 1 << 2, /* the owner starts nothing new on it */
};

#define WEFT_HOLD_UNIT (1LL << 32)

/* The protocol follows these, and never asks which transport it is on. */
struct weft_channel_caps {
	size_t packet_size; /* the longest packet that it can send or receive; at least 8 KiB */
	size_t inline_size; /* the longest packet, or write with FI_INJECT, that needs no buffer */
	size_t copy_size; /* up to this length, copying costs less than registering */
	size_t sges, read_sges; /* the most buffers in one write, and in one read */
	/*
	 * If not 0, it has only this many buffers for packets, a power of two, and a packet that
	 * finds none may end it. Each is handed back through weft_channel_reposted, in the
	 * end even if the application never polls.
	 */
	size_t buffers;
	bool pins; /* it works from registered memory; if not, a request's regions may be NULL */
	bool windows, atomics;
	bool general_only; /* the inlined posts of its transport can't serve it */
	bool revokes; /* a packet can end the key of one of its receiver's windows */
};

struct weft_post_counts {
	uint64_t posts, requests, longest_chain; /* on a device */
	uint64_t shm_channels, shm_requests, shm_bytes;
};

struct weft_channel_attr {
	void *owner; /* for its slots */
	void *user;
	/* Ends the `count` oldest slots as successes, just as weft_channel_complete does. */
	void (*report)(struct weft_channel *channel, size_t count);
	/* Deferred, once, when it fails. It should stop the channel. */
	void (*failed)(struct weft_work *on_failure);
	/* With caps.buffers: deferred whenever the channel's `reposted` has grown. */
	void (*reposted)(struct weft_work *on_repost);
	/* Tells how connecting went, and that the peer has hung up. Perhaps from a poll. */
	void (*on_event)(struct weft_channel *channel, const struct weft_cm_event *event);
	int tclass; /* the traffic class byte, or -1 */
};

struct weft_channel {
	int64_t posted; /* slots ever taken */
	int64_t limit; /* what `posted` may reach, less WEFT_HOLD_UNIT times `holds` */
	struct weft_slot *head, *tail; /* the next to use, and the oldest in use */
	struct weft_loop *loop;
	void *user;
	void (*report)(struct weft_channel *channel, size_t count);
	const struct weft_transport *transport;
	struct weft_rail *rail;
	struct weft_channel_caps caps;
	unsigned holds;
	size_t depth;
	struct weft_slot *slots;
	int error; /* why it failed, or 0 */
	int flush_error; /* for the requests that a failure sweeps away */
	bool live; /* packets may have arrived on it, so it can't be asked to connect again */
	bool spent; /* it was asked to connect, and can now neither ask again nor accept */
	bool sound; /* it has failed, but not in the transport, which can finish what it has */
	struct weft_gpu_user *gpu; /* its owner's, for the accesses that our CPU serves */
	size_t loans; /* keys that the application has lent through it */
	int64_t fence_at; /* FI_FENCE may give -FI_EAGAIN until so many requests have ended */
	int64_t checked_at; /* for weft_channel_watch */
	int64_t packets; /* ever committed through the table of a transport with caps.buffers */
	size_t reposted; /* buffers that have been posted again since its owner last zeroed this */
	struct weft_work on_failure, on_repost;
	void (*on_event)(struct weft_channel *channel, const struct weft_cm_event *event);
};

/*
 * For transports. It starts down, with `depth` slots and one spare, and with its caps to be set.
 * Destroying cancels its deferred work, and is harmless on a zeroed one.
 */
int weft_channel_init(struct weft_channel *channel, struct weft_rail *rail, size_t depth,
		      const struct weft_channel_attr *attr);
void weft_channel_destroy(struct weft_channel *channel);

/* Refuses further posts and defers `failed`. Only the first reason is kept. */
void weft_channel_fail(struct weft_channel *channel, int err);

/* The same, over a request that was refused: those that were taken get time to complete. */
void weft_channel_give_up(struct weft_channel *channel, int err);

void weft_channel_hold(struct weft_channel *channel, enum weft_hold reason, bool held);

/* For transports with caps.buffers: so many more can take packets again. */
void weft_channel_reposted(struct weft_channel *channel, size_t count);

/* Ends the `count` oldest requests as successes. */
void weft_channel_complete(struct weft_channel *channel, size_t count);

/* Ends the oldest request in an error. */
void weft_channel_end_oldest(struct weft_channel *channel, const struct weft_status *status,
			     int err);

/* Ends every request that is left, with `flush_error`. */
void weft_channel_abandon(struct weft_channel *channel, const struct weft_status *status);

/* Whether a request with WEFT_OWED has not ended. */
bool weft_channel_owes(const struct weft_channel *channel);

/* Whether a request with FI_READ has not ended. If so, its end will be seen. */
bool weft_channel_awaits_read(struct weft_channel *channel);

/* Call at each tick while waiting on the peer: sends a keepalive now and then. */
void weft_channel_watch(struct weft_channel *channel);

static inline size_t weft_channel_room(const struct weft_channel *channel)
{
	return (size_t)(channel->limit + channel->holds * WEFT_HOLD_UNIT - channel->posted);
}

static inline size_t weft_channel_in_flight(const struct weft_channel *channel)
{
	return channel->depth - weft_channel_room(channel);
}

static inline int64_t weft_channel_ended(const struct weft_channel *channel)
{
	return channel->posted - (int64_t)weft_channel_in_flight(channel);
}

static inline bool weft_channel_idle(const struct weft_channel *channel)
{
	return !weft_channel_in_flight(channel);
}

static inline bool weft_channel_up(const struct weft_channel *channel)
{
	return !(channel->holds & WEFT_HOLD_DOWN);
}

/* For one that has never been live: whether it can connect or accept on this rail. */
static inline bool weft_channel_is_fresh_on(const struct weft_channel *channel,
					    const struct weft_rail *rail)
{
	return channel->rail == rail && !channel->spent;
}

/* For transports: 0 if a post may take a slot, and else that post's error. */
static inline int weft_channel_check_room(const struct weft_channel *channel)
{
	if (unlikely(!weft_channel_up(channel)))
		return -FI_ENOTCONN;
	return likely(weft_channel_room(channel)) ? 0 : -FI_EAGAIN;
}

/* Whether it is up, has a free slot, and has nothing waiting before it in its owner's queues. */
WEFT_INLINE bool weft_channel_clear(const struct weft_channel *channel)
{
	return channel->posted < channel->limit;
}

/* For transports: claims the next slot, which must be free. */
WEFT_INLINE struct weft_slot *weft_channel_take(struct weft_channel *channel, weft_done *done,
						void *context, uint64_t flags)
{
	struct weft_slot *slot = channel->head;

	slot->done = done;
	slot->context = context;
	slot->flags = flags;
	channel->head = slot->next;
	channel->posted++;
	return slot;
}

/* Frees the `count` oldest slots, which end before `next`, without calling their `done`. */
WEFT_INLINE void weft_channel_retire(struct weft_channel *channel, struct weft_slot *next,
				     size_t count)
{
	channel->tail = next;
	channel->limit += (int64_t)count;
}

#endif
