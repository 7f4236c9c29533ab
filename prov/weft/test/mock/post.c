/* Checks what is posted, and takes all of it, a part of it or none. */
#include "parts.h"

enum { READABLE = 16 };

void mock_refuse_post(int from, int to)
{
	mock_trace("%d: the next post to %d will be refused", from, to);
	mock_network.refusing[from][to] = true;
}

int mock_post_admit(struct mock_channel *own)
{
	struct weft_channel *channel = &own->channel;
	bool *refusing = mock_network.refusing[own->rail->node];

	mock_require(!own->reserved, "a post came between a reserve and its commit");
	if (channel->loop->chain != &own->chain)
		weft_loop_flush(channel->loop);
	if (!weft_channel_up(channel))
		return -FI_ENOTCONN;
	mock_require(own->established && !own->stopping, "a channel that is down says it is up");
	if (!weft_channel_room(channel) || mock_chance(mock.odds.full))
		return -FI_EAGAIN;
	if (own->phantom || !refusing[own->peer_node])
		return 0;
	refusing[own->peer_node] = false;
	return -FI_EIO;
}

struct mock_request *mock_request_alloc(enum mock_post post, size_t len)
{
	struct mock_request *request = mock_alloc(sizeof(*request) + weft_max(len, READABLE));

	request->post = post;
	request->len = len;
	return request;
}

void mock_post_chain(struct weft_work *work)
{
	struct mock_channel *own = weft_container(work, struct mock_channel, chain);

	weft_list_each (&own->requests, struct mock_request, link, request)
		request->chained = false;
	mock_schedule(&own->transmit);
}

void mock_post(struct mock_channel *own, struct mock_request *request, weft_done *done,
	       void *context, uint64_t flags)
{
	const struct mock_traits *traits = &mock.traits[own->rail->kind];
	struct weft_loop *loop = own->channel.loop;

	mock_require(done, "a request has no `done`");
	request->access.flags = flags;
	request->chained = true;
	request->signalled = !traits->lazy || !(flags & WEFT_SILENT) ||
			     ++own->unsignalled > own->channel.depth / 2;
	if (request->signalled)
		own->unsignalled = 0;
	weft_list_append(&own->requests, &request->link);
	weft_channel_take(&own->channel, done, context, flags);
	own->channel.packets += request->post == MOCK_PACKET;
	if (!loop->chain)
		weft_loop_start_chain(loop, &own->chain);
	if (!traits->chains || !(flags & FI_MORE))
		weft_loop_flush(loop);
}

int mock_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t least)
{
	struct mock_channel *own = mock_channel_of(channel);
	int err = mock_post_admit(own);

	mock_require(own->rail->started, "a packet was to go on a rail that isn't started");
	mock_require(least && least <= tx->size && tx->size <= channel->caps.packet_size,
		     "a reserve asks for %zu to %zu bytes", least, tx->size);
	if (err)
		return err;
	if (mock_chance(mock.odds.partial))
		tx->size = mock_chance(10) ? least : least + mock_random(tx->size - least + 1);
	own->reserved = mock_request_alloc(MOCK_PACKET, tx->size);
	tx->start = own->reserved->data;
	tx->shared = own->rail->kind == MOCK_LOCAL;
	return 0;
}

int mock_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done, void *context,
		uint64_t flags)
{
	struct mock_channel *own = mock_channel_of(channel);
	struct mock_request *packet = own->reserved;

	mock_require(packet && tx->start == packet->data && tx->size == packet->len,
		     "a commit is not of what was reserved");
	own->reserved = NULL;
	mock_post(own, packet, done, context, flags);
	return 0;
}

int mock_commit_revoking(struct weft_channel *channel, struct weft_tx *tx, uint32_t key,
			 weft_done *done, void *context, uint64_t flags)
{
	struct mock_request *packet = mock_channel_of(channel)->reserved;

	mock_require(channel->caps.revokes && packet, "a packet that can't end a key was to");
	packet->revokes = true;
	packet->access.key = key;
	return mock_commit(channel, tx, done, context, flags);
}

static void check_buffer(const struct weft_channel *channel, const struct weft_request *request,
			 const struct weft_sge *sge)
{
	const struct weft_region *region = sge->region;

	mock_require(sge->len, "a request has an empty buffer");
	if (!channel->caps.pins)
		return;
	mock_require(region || request->count == 1, "one of several buffers has no region");
	if (!region)
		return;
	mock_require(region->pd == &channel->rail->device->pd &&
			     weft_region_holds(region, (uintptr_t)sge->addr, sge->len),
		     "a buffer lies outside its region");
	mock_require(request->opcode == WEFT_WRITE ||
			     region->access & (FI_RECV | FI_READ | FI_REMOTE_WRITE),
		     "the device is to write to a region that doesn't allow it");
}

/* The packet takes a copy at once, but its buffer counts as covered until it has ended. */
int mock_commit_from(struct weft_channel *channel, struct weft_tx *tx, const struct weft_sge *rest,
		     weft_done *done, void *context, uint64_t flags)
{
	const struct weft_request source = { WEFT_WRITE, rest, .count = 1 };
	struct mock_channel *own = mock_channel_of(channel);
	struct mock_request *header = own->reserved, *packet;

	mock_require(channel->caps.pins && channel->caps.sges >= 2 && header && rest->region &&
			     tx->size + rest->len <= channel->caps.packet_size,
		     "a packet can't go on in that buffer");
	check_buffer(channel, &source, rest);
	own->reserved = NULL;
	if (mock_chance(mock.odds.no_buffers)) {
		mock_free(header);
		return -FI_ENOBUFS;
	}
	packet = mock_request_alloc(MOCK_PACKET, tx->size + rest->len);
	memcpy(mempcpy(packet->data, header->data, tx->size), rest->addr, rest->len);
	mock_free(header);
	packet->sges[0] = *rest;
	packet->access = (struct weft_request){ WEFT_WRITE, packet->sges, .count = 1 };
	mock_post(own, packet, done, context, flags);
	return 0;
}

/* Returns its length. */
static size_t check_access(const struct weft_channel *channel, const struct weft_request *request)
{
	const struct weft_channel_caps *caps = &channel->caps;
	size_t len = 0;

	if (request->opcode > WEFT_READ) {
		mock_require(caps->atomics, "an atomic was posted on a channel that has none");
		mock_require(request->count <= 1 && request->remote % sizeof(uint64_t) == 0,
			     "an atomic is not on one aligned integer");
		return sizeof(uint64_t);
	}
	mock_require(request->count <=
			     (request->opcode == WEFT_READ ? caps->read_sges : caps->sges),
		     "a request has too many buffers");
	for (size_t i = 0; i < request->count; i++) {
		check_buffer(channel, request, &request->sges[i]);
		len += request->sges[i].len;
	}
	return len;
}

static bool needs_buffer(const struct weft_channel *channel, const struct weft_request *request,
			 size_t len)
{
	return channel->caps.pins && request->count && !request->sges[0].region &&
	       (request->opcode == WEFT_READ ||
		(request->opcode == WEFT_WRITE && len > channel->caps.inline_size));
}

/* Unless it is an inject, the buffers are not looked at until it is carried out. */
ssize_t mock_access(struct weft_channel *channel, const struct weft_request *access)
{
	struct mock_channel *own = mock_channel_of(channel);
	bool copies = access->opcode == WEFT_WRITE && access->flags & FI_INJECT;
	size_t len = check_access(channel, access), at = 0;
	int err = mock_post_admit(own);
	struct mock_request *request;

	if (err)
		return err;
	if (needs_buffer(channel, access, len) && mock_chance(mock.odds.no_buffers))
		return -FI_ENOBUFS;
	request = mock_request_alloc(MOCK_ACCESS, copies ? len : 0);
	request->access = *access;
	request->access.sges = request->sges;
	for (size_t i = 0; i < access->count; at += access->sges[i++].len) {
		request->sges[i] = access->sges[i];
		if (copies)
			memcpy(request->data + at, access->sges[i].addr, access->sges[i].len);
	}
	if (copies && len) {
		request->sges[0] = (struct weft_sge){ request->data, len, NULL };
		request->access.count = 1;
	} else if (access->opcode <= WEFT_READ && access->count == 1 &&
		   mock_chance(mock.odds.partial)) {
		len = request->sges[0].len = 1 + mock_random(len);
	}
	request->len = len;
	mock_post(own, request, access->done, access->context, access->flags);
	return (ssize_t)len;
}
