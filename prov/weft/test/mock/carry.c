/* Carries out a channel's requests on its peer's memory, in the loosest order that is allowed. */
#include "parts.h"

enum { STALL_TURNS = 40, BURST = 6 };

static bool is_read(const struct mock_request *request)
{
	return request->post == MOCK_ACCESS && request->access.opcode == WEFT_READ;
}

static bool passes_reads(const struct mock_request *request)
{
	return !(request->access.flags & FI_FENCE) &&
	       (request->post == MOCK_PACKET ||
		(request->post == MOCK_ACCESS && request->access.opcode == WEFT_WRITE));
}

static struct mock_request *next_request(struct mock_channel *channel)
{
	struct mock_request *read = NULL;

	weft_list_each (&channel->requests, struct mock_request, link, request) {
		if (request->carried_out)
			continue;
		if (request->chained)
			return read;
		if (!is_read(request))
			return !read || (passes_reads(request) && mock_chance(50)) ? request : read;
		read = read ? read : request;
	}
	return read;
}

static bool granted(const struct mock_channel *peer, const struct mock_request *request)
{
	const struct mock_grant *grant = mock_grant_find(request->access.key);
	enum weft_opcode opcode = request->access.opcode;
	uint64_t needs = opcode == WEFT_READ || opcode == WEFT_ATOMIC_READ ? FI_REMOTE_READ :
									     FI_REMOTE_WRITE;
	uint64_t start = request->access.remote;

	return grant && grant->active && grant->device == peer->rail->rail.device &&
	       (!grant->channel || grant->channel == peer) && grant->access & needs &&
	       start >= grant->start && start + request->len <= grant->start + grant->len;
}

static int access_memory(struct mock_channel *peer, const struct mock_request *request)
{
	const struct weft_request *access = &request->access;
	uint8_t *remote = (uint8_t *)(uintptr_t)access->remote;
	uint64_t old;

	if (request->len && !granted(peer, request))
		return -FI_EACCES;
	if (access->opcode > WEFT_READ) {
		mock_local_atomic(peer->rail->rail.device, access, &old);
		if (access->count && access->sges[0].addr)
			memcpy(access->sges[0].addr, &old, sizeof(old));
		return 0;
	}
	for (size_t i = 0; i < access->count; remote += access->sges[i++].len) {
		if (access->opcode == WEFT_READ)
			memcpy(access->sges[i].addr, remote, access->sges[i].len);
		else
			memcpy(remote, access->sges[i].addr, access->sges[i].len);
	}
	return 0;
}

static struct mock_request *send_packet(struct mock_channel *peer, const void *data, size_t len,
					uint64_t flags)
{
	struct mock_request *packet = mock_request_alloc(MOCK_PACKET, len);

	memcpy(packet->data, data, len);
	weft_list_append(&peer->inbox, &packet->link);
	mock_rail_news(peer, flags & WEFT_URGENT);
	return packet;
}

void mock_forge(int from, int to, const void *data, size_t len)
{
	weft_list_each (&mock_network.channels, struct mock_channel, link, channel) {
		if (channel->rail->node == to && channel->peer_node == from && channel->peer &&
		    channel->rail->started && channel->peer->established && channel->channel.live &&
		    !channel->stopped) {
			mock_trace("%d: is sent a forged packet, as from %d", to, from);
			send_packet(channel, data, len, 0)->forged = true;
			return;
		}
	}
}

static bool reaches_peer(const struct mock_channel *channel)
{
	return channel->phantom || (channel->peer && !channel->peer->stopped);
}

static int carry_out(struct mock_channel *channel, const struct mock_request *request)
{
	if (request->post == MOCK_BIND || request->post == MOCK_REVOKE) {
		mock_window_carry_out(request);
		return 0;
	}
	if (!reaches_peer(channel))
		return -FI_ETIMEDOUT;
	if (channel->phantom)
		return 0;
	mock.requests[channel->rail->kind][channel->rail->node][channel->peer_node]++;
	mock.bytes_read[channel->rail->node][channel->peer_node] +=
		is_read(request) ? request->len : 0;
	if (request->post == MOCK_ACCESS)
		return access_memory(channel->peer, request);
	if (request->revokes)
		mock_window_revoke_from_afar(channel->peer, (uint32_t)request->access.key);
	mock_require(!channel->peer->channel.caps.buffers ||
			     channel->peer->filled++ < channel->peer->channel.caps.buffers,
		     "a packet found no buffer");
	send_packet(channel->peer, request->data, request->len, request->access.flags);
	return 0;
}

/* The oldest request that is not carried out takes the blame, as a read that was passed may. */
static void break_at(struct mock_channel *channel, struct mock_request *culprit, int err)
{
	channel->broken = true;
	weft_list_each (&channel->requests, struct mock_request, link, request) {
		if (!request->carried_out) {
			request->carried_out = true;
			request->err = request == culprit ? err : -FI_ECONNABORTED;
			return;
		}
	}
}

static void probe(struct mock_channel *channel)
{
	struct weft_loop *loop = channel->channel.loop;

	channel->probing = false;
	if (!reaches_peer(channel)) {
		weft_loop_seize(loop);
		weft_channel_fail(&channel->channel, -FI_ETIMEDOUT);
		weft_loop_release(loop);
		return;
	}
	weft_list_each (&channel->requests, struct mock_request, link, request)
		request->signalled |= request->carried_out;
	mock_rail_news(channel, false);
}

void mock_carry(struct weft_work *work)
{
	struct mock_channel *channel = weft_container(work, struct mock_channel, transmit);

	if (!channel->stalled && mock_chance(mock.odds.stall))
		channel->stalled = 1 + (unsigned)mock_random(STALL_TURNS);
	if (channel->stalled) {
		channel->stalled--;
		mock_schedule(work);
		return;
	}
	for (size_t left = MOCK_PICK(1, 1, BURST); left && !channel->broken; left--) {
		struct mock_request *request = next_request(channel);
		int err;

		if (!request) {
			if (channel->probing)
				probe(channel);
			return;
		}
		err = carry_out(channel, request);
		if (err)
			break_at(channel, request, err);
		else
			request->carried_out = true;
		mock_rail_news(channel, false);
	}
	if (!channel->broken)
		mock_schedule(work);
}
