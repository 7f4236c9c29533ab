/* Answers the SRQ's limit event, and adds receive buffers with demand. */
#include "base/log.h"
#include "base/settings.h"
#include "transport/verbs/engine.h"
#include "transport/verbs/footprint.h"
#include <stdlib.h>

enum {
	DEPTH_PER_BUFFER = 4, /* at least */
	CQ_PER_DEPTH = 3, /* entries for sends: those of some 80 pairs, by default */
	BUFFERS_PER_SLAB = 5, /* a slab is this fraction of the first buffers */
	BUFFERS_PER_LIMIT = 4,
	SPARE_BYTES = 1 << 20, /* left for queue pairs, before the deeper queues take any */
};

struct weft_supply_slab {
	struct weft_region buffers;
	struct weft_supply_slab *next;
};

size_t weft_supply_deepen(struct weft_engine *engine, size_t count)
{
	const struct weft_limits *limits = weft_nic_limits(engine->nic);
	size_t depth =
		weft_min(weft_round_up_to_power(DEPTH_PER_BUFFER * count) - 1, limits->max_srq_wr);
	/* A CQ that weft reads itself can't be resized, and each further one is more to poll. */
	size_t sends = weft_min(limits->direct_queues ? CQ_PER_DEPTH * depth : depth,
				limits->max_cqe - depth);

	if (count < engine->srq_depth ||
	    weft_footprint_total() + SPARE_BYTES > weft_footprint_limit())
		return count;
	engine->srq_depth = depth;
	if (depth + sends <= engine->hwcq.size)
		engine->hwcq.reserved = depth;
	else if (weft_hwcq_open(engine, sends))
		engine->srq_depth = count;
	return engine->srq_depth;
}

static void arm(struct weft_engine *engine)
{
	struct weft_recvq *queue = &engine->packets.recvq;
	struct ibv_srq_attr attr = { .srq_limit = (uint32_t)(queue->depth / BUFFERS_PER_LIMIT) };

	engine->supply.armed = !ibv_modify_srq(queue->srq, &attr, IBV_SRQ_LIMIT);
}

void weft_supply_start(struct weft_engine *engine)
{
	struct weft_supply *supply = &engine->supply;

	supply->first = engine->packets.recvq.depth;
	weft_work_init(&supply->standby, NULL);
	arm(engine);
	if (!supply->armed)
		weft_info("%s won't tell when an SRQ runs low, so bursts are taken in at each tick",
			  weft_nic_name(engine->nic));
}

/*
 * One sender gains little from more buffers, so each further pair allows one slab. A posted buffer
 * can't be taken back, so they leave half of the limit to queue pairs and the application.
 */
static void grow(struct weft_engine *engine)
{
	struct weft_supply *supply = &engine->supply;
	struct weft_recvq *queue = &engine->packets.recvq;
	size_t step = supply->first / BUFFERS_PER_SLAB;
	size_t further = engine->qps.count ? engine->qps.count - 1 : 0;
	size_t most = weft_min(queue->capacity, supply->first + step * further);
	size_t count = most > queue->depth ? weft_min(step, most - queue->depth) : 0;
	size_t bytes = count * weft_settings.buffer_size;
	struct weft_supply_slab *slab;

	if (!count || weft_footprint_total() + bytes > weft_footprint_limit() / 2)
		return;
	slab = calloc(1, sizeof(*slab));
	if (!slab || weft_region_alloc(&slab->buffers, &engine->nic->device.pd, bytes)) {
		free(slab);
		return;
	}
	slab->next = supply->slabs;
	supply->slabs = slab;
	weft_recvq_extend(queue, count);
	weft_recvq_post_buffers(queue, &slab->buffers, count, weft_settings.buffer_size);
}

static void take_in(struct weft_engine *engine)
{
	weft_engine_drain(engine);
	weft_recvq_flush(&engine->packets.recvq);
	engine->supply.refills = engine->rail.counts.refills;
}

/* A device raises the event only as it takes a buffer, so none may be left unposted after this. */
static void watch_again(struct weft_engine *engine)
{
	weft_work_cancel(&engine->supply.standby);
	arm(engine);
	take_in(engine);
}

void weft_supply_attend(struct weft_engine *engine)
{
	struct weft_supply *supply = &engine->supply;
	bool application_polls = supply->refills != engine->rail.counts.refills;

	if (!atomic_exchange(&supply->low, false))
		return;
	supply->armed = false;
	take_in(engine);
	grow(engine);
	/*
	 * An application that is merely slower than its senders would lose its lock at
	 * every lap.
	 */
	if (application_polls && supply->armed_lately) {
		weft_loop_park(weft_engine_loop(engine), &supply->standby);
		return;
	}
	supply->armed_lately = true;
	watch_again(engine);
}

void weft_supply_on_tick(struct weft_engine *engine)
{
	engine->supply.armed_lately = false;
	if (engine->supply.first && !engine->supply.armed)
		watch_again(engine);
}

void weft_supply_close(struct weft_supply *supply)
{
	if (supply->first)
		weft_work_cancel(&supply->standby);
	while (supply->slabs) {
		struct weft_supply_slab *slab = supply->slabs;

		supply->slabs = slab->next;
		weft_region_free(&slab->buffers);
		free(slab);
	}
}
