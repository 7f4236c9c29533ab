/* A channel's life: opening, gaining its rings, stopping and closing. */
#include "base/log.h"
#include "transport/shm/memory.h"
#include "transport/shm/poll.h"
#include "transport/shm/read.h"
#include "transport/shm/send.h"
#include "transport/shm/window.h"
#include <stdlib.h>
#include <string.h>

enum { BITS_FIRST = 64 };

int weft_shm_open(struct weft_channel **channel, struct weft_rail *rail,
		  const struct weft_channel_attr *attr)
{
	struct weft_shm_channel *shm = calloc(1, sizeof(*shm));

	if (!shm || weft_channel_init(&shm->channel, rail, WEFT_RING_REQUESTS, attr)) {
		free(shm);
		return -FI_ENOMEM;
	}
	shm->channel.caps = (struct weft_channel_caps){
		.packet_size = WEFT_RING_PACKET,
		.inline_size = WEFT_RING_PACKET,
		.copy_size = SIZE_MAX,
		.sges = WEFT_SEND_SGES,
		.read_sges = WEFT_SEND_SGES,
		.windows = true,
		.atomics = rail->device->port.limits.atomics,
	};
	shm->rail = weft_shm_rail_of(rail);
	weft_list_init(&shm->jobs);
	weft_list_init(&shm->fetches);
	weft_list_init(&shm->busy_link);
	weft_list_init(&shm->windows);
	*channel = &shm->channel;
	return 0;
}

static int find_free_bit(struct weft_shm_rail *rail)
{
	size_t used = rail->bits, bits = used ? 2 * used : BITS_FIRST;
	struct weft_shm_channel **by_bit;

	for (size_t bit = 0; bit < used; bit++)
		if (!rail->by_bit[bit])
			return (int)bit;
	if (bits > WEFT_BELL_BITS)
		return -FI_ENOSPC;
	by_bit = reallocarray(rail->by_bit, bits, sizeof(void *));
	if (!by_bit)
		return -FI_ENOMEM;
	memset(by_bit + used, 0, (bits - used) * sizeof(void *));
	rail->by_bit = by_bit;
	rail->bits = bits;
	return (int)used;
}

int weft_shm_make_ring(struct weft_shm_channel *shm)
{
	int fd, bit = find_free_bit(shm->rail);

	if (bit < 0)
		return bit;
	fd = weft_shm_create(&shm->in_memory, "weft-ring", sizeof(struct weft_ring));
	if (fd < 0)
		return fd;
	weft_cursor_start(&shm->in, shm->in_memory.map);
	shm->in.ring->attention = WEFT_ATTENTION_BELL;
	/* The bit's last writer may have died with it set, but not the summary's. */
	atomic_fetch_and(&shm->rail->bell->words[bit / 64], ~(1ULL << bit % 64));
	shm->own_bit = (unsigned)bit;
	shm->rail->by_bit[bit] = shm;
	return fd;
}

int weft_shm_join(struct weft_shm_channel *shm, const int fds[2], unsigned bit)
{
	int err = bit < WEFT_BELL_BITS ? 0 : -FI_EIO;

	if (!err)
		err = weft_shm_attach(&shm->out_memory, fds[0], sizeof(struct weft_ring));
	if (!err)
		err = weft_shm_attach(&shm->bell_memory, fds[1], sizeof(struct weft_bell));
	if (err)
		return err;
	weft_cursor_start(&shm->out.at, shm->out_memory.map);
	shm->bell = shm->bell_memory.map;
	shm->bit = bit;
	shm->channel.live = true;
	if (!shm->rail->live_count++)
		weft_loop_set_polled(&shm->rail->rail.poller, true);
	return 0;
}

void weft_shm_detach(struct weft_shm_channel *shm)
{
	struct weft_shm_rail *rail = shm->rail;

	weft_shm_rail_drop(rail, &shm->source);
	weft_shm_forget(shm);
	if (shm->in_memory.held)
		rail->by_bit[shm->own_bit] = NULL;
	if (shm->bell && !--rail->live_count) {
		weft_loop_set_polled(&rail->rail.poller, false);
		weft_work_cancel(&rail->parked);
	}
	weft_private_drop(&shm->in_memory);
	weft_private_drop(&shm->out_memory);
	weft_private_drop(&shm->bell_memory);
	shm->bell = NULL;
	shm->state = WEFT_SHM_IDLE;
}

void weft_shm_nonsense(struct weft_shm_channel *shm, const char *fault)
{
	if (!shm->deaf)
		weft_warn("dropping a peer on this host, which wrote %s in shared memory; check "
			  "that it runs a sound weft, and for stray writes in its program",
			  fault);
	shm->deaf = shm->gone = true;
	weft_channel_fail(&shm->channel, -FI_EIO);
}

bool weft_shm_stop(struct weft_channel *channel)
{
	struct weft_shm_channel *shm = weft_shm_channel_of(channel);

	if (shm->stopped)
		return true;
	if (!channel->error)
		channel->error = -FI_ECANCELED;
	weft_channel_hold(channel, WEFT_HOLD_DOWN, true);
	if (shm->bell) {
		weft_shm_shut(shm);
		weft_shm_drain(shm);
		weft_shm_reap(shm);
	}
	shm->stopped = shm->deaf = true;
	weft_shm_forget(shm);
	weft_shm_drop_jobs(shm);
	weft_shm_window_stop_all(shm);
	weft_channel_abandon(channel, NULL);
	return true;
}

void weft_shm_close(struct weft_channel *channel)
{
	struct weft_shm_channel *shm = weft_shm_channel_of(channel);

	weft_assert(shm->stopped);
	weft_shm_detach(shm);
	weft_shm_window_free_all(shm);
	weft_channel_destroy(channel);
	free(shm->answers);
	free(shm);
}

/* Every slot ends without being asked, and the socket tells of a peer that has gone. */
void weft_shm_keepalive(struct weft_channel *channel)
{
}

/* What is in the peer's ring stays there when we have gone. */
enum weft_unacked weft_shm_unacked(struct weft_channel *channel)
{
	if (channel->error || !channel->live)
		return WEFT_UNACKED_NONE;
	if (weft_channel_owes(channel))
		return WEFT_UNACKED_PROMISED;
	return weft_channel_idle(channel) && !weft_shm_channel_of(channel)->answer_count ?
		       WEFT_UNACKED_NONE :
		       WEFT_UNACKED_OPTIONAL;
}

void weft_shm_count(const struct weft_channel *channel, struct weft_post_counts *sum)
{
	const struct weft_shm_channel *shm = weft_shm_channel_of((struct weft_channel *)channel);

	sum->shm_channels += shm->was_connected;
	sum->shm_requests += shm->tally[0];
	sum->shm_bytes += shm->tally[1];
}
