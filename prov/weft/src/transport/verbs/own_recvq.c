/* Keeps a pair's own buffers posted, and takes packets in for an application that is computing. */
#include "transport/verbs/own_recvq.h"
#include "base/settings.h"
#include "mem/cache.h"
#include "transport/verbs/cm/ready.h"
#include "transport/verbs/qp.h"
#include <stdlib.h>

enum { STAGES = 16 }; /* scales the first slab of staging */

/*
 * Nothing says that a pair has run out of buffers. So each tick looks, and for as long as packets
 * keep coming, the service thread polls whenever the application doesn't.
 */
static void on_tick(struct weft_work *tick)
{
	struct weft_engine *engine = weft_container(tick, struct weft_engine, own.tick);
	struct weft_own_recvqs *all = &engine->own;

	weft_staging_sweep(&all->staging);
	weft_engine_drain(engine);
	weft_loop_settle(weft_engine_loop(engine));
	if (all->refills == engine->rail.counts.refills)
		weft_work_cancel(&all->standby);
	else
		weft_loop_park(weft_engine_loop(engine), &all->standby);
	all->refills = engine->rail.counts.refills;
}

static int start(struct weft_engine *engine, weft_deliver *deliver)
{
	struct weft_own_recvqs *all = &engine->own;
	struct weft_pd *pd = &engine->nic->device.pd;
	size_t longest = weft_settings.buffer_size;
	int err = weft_engine_choose_path(engine);

	if (err || all->staging.first)
		return err;
	err = weft_staging_open(&all->staging, pd, STAGES, longest);
	if (err && weft_cache_trim())
		err = weft_staging_open(&all->staging, pd, STAGES, longest);
	if (err) {
		weft_region_explain(pd, err, weft_staging_size(STAGES, longest), "bounce buffers",
				    "FI_WEFT_BUFFER_SIZE");
		return err;
	}
	engine->rail.deliver = deliver;
	engine->rail.counts.low_water = WEFT_OWN_BUFFERS;
	weft_work_init(&all->standby, NULL);
	weft_work_init(&all->tick, on_tick);
	weft_loop_tick(weft_engine_loop(engine), &all->tick);
	return 0;
}

int weft_own_recvqs_start(struct weft_engine *engine, weft_deliver *deliver)
{
	struct weft_lock *lock = weft_engine_loop(engine)->lock;
	int err;

	weft_lock_enter(lock);
	err = start(engine, deliver);
	weft_lock_leave(lock);
	return err;
}

void weft_own_recvqs_close(struct weft_own_recvqs *all)
{
	if (!all->staging.first)
		return;
	weft_work_cancel(&all->tick);
	weft_work_cancel(&all->standby);
	weft_staging_close(&all->staging);
}

static void repost(struct weft_work *work)
{
	struct weft_own_recvq *own = weft_container(work, struct weft_own_recvq, repost);
	struct weft_rail_counts *counts = &own->channel->rail->counts;
	size_t count = own->recvq.chained;

	counts->refills++;
	counts->low_water = weft_min(counts->low_water, WEFT_OWN_BUFFERS - count);
	weft_recvq_flush(&own->recvq);
	/* Those that the device has refused are chained again. */
	weft_channel_reposted(own->channel, count - own->recvq.chained);
}

static void received(struct weft_recv *recv, const struct ibv_wc *wc, int err)
{
	struct weft_own_recvq *own = recv->slot.owner;
	struct weft_channel *channel = own->channel;
	bool refused = err && wc->status == IBV_WC_SUCCESS;

	if (unlikely(err)) {
		if (!refused)
			weft_channel_fail(channel, err);
	} else {
		struct weft_arrival arrival = { recv->slot.context,
						wc->opcode == IBV_WC_RECV ? wc->byte_len : 0,
						channel };

		if (unlikely(weft_qp_of(channel)->iwarp.accepted))
			weft_ready_take(weft_qp_of(channel), &arrival);
		else
			channel->rail->deliver(&arrival, 1);
	}
	/* A pair that has failed may be gone before the buffer could be posted. */
	if (unlikely(channel->error)) {
		weft_recvq_release(&own->recvq, &recv->slot);
		return;
	}
	weft_recvq_recycle(&own->recvq, recv);
	if (unlikely(refused))
		weft_loop_retry(channel->loop, &own->repost);
	else
		weft_loop_defer(channel->loop, &own->repost);
}

int weft_own_recvq_open(struct weft_own_recvq **opened, struct weft_engine *engine)
{
	const size_t bytes = (size_t)WEFT_OWN_BUFFERS * WEFT_OWN_BUFFER_SIZE;
	struct weft_own_recvq *own = calloc(1, sizeof(*own));
	int err;

	if (!own)
		return -FI_ENOMEM;
	weft_work_init(&own->repost, repost);
	err = weft_region_alloc(&own->buffers, &engine->nic->device.pd, bytes);
	if (!err)
		err = weft_recvq_open(&own->recvq, engine, WEFT_OWN_BUFFERS, 1, false, received,
				      own);
	if (err)
		weft_own_recvq_close(own);
	else
		*opened = own;
	/* That is what the kernel says if the locked-memory limit is 0. */
	return err == -FI_EPERM ? -FI_ENOMEM : err;
}

int weft_own_recvq_fill(struct weft_own_recvq *own, struct weft_channel *channel)
{
	own->channel = channel;
	weft_recvq_post_buffers(&own->recvq, &own->buffers, WEFT_OWN_BUFFERS, WEFT_OWN_BUFFER_SIZE);
	if (own->recvq.chained)
		weft_channel_fail(channel, -FI_ENOBUFS);
	return channel->error;
}

void weft_own_recvq_close(struct weft_own_recvq *own)
{
	if (!own)
		return;
	weft_work_cancel(&own->repost);
	weft_recvq_close(&own->recvq);
	weft_region_free(&own->buffers);
	free(own);
}
