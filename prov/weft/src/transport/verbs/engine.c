/* Opens and closes an engine, and sizes its hardware CQs. */
#include "transport/verbs/engine.h"
#include "base/log.h"
#include "transport/verbs/chain.h"
#include "transport/verbs/mlx5/poll.h"
#include "transport/verbs/status.h"
#include <fcntl.h>
#include <stdlib.h>

enum { FIRST_CQ_SIZE = 1023, CQ_ENTRY_BYTES = 64 };

static int create_cq(struct weft_engine *engine, struct weft_hwcq *hwcq, size_t entries)
{
	size_t most = weft_nic_limits(engine->nic)->max_cqe;

	/* Any queue pair on this CQ may use up the whole shared receive queue. */
	hwcq->reserved = engine->srq_depth;
	hwcq->size = weft_min(weft_max(hwcq->reserved + entries, FIRST_CQ_SIZE), most);
	if (hwcq->reserved + entries > most) {
		weft_warn("queues of %zu entries don't fit %s's CQs of %zu; ask for smaller ones",
			  hwcq->reserved + entries, weft_nic_name(engine->nic), most);
		return -FI_EINVAL;
	}
	hwcq->cq = ibv_create_cq(engine->nic->context, (int)hwcq->size, hwcq, engine->events, 0);
	if (!hwcq->cq) {
		int err = weft_errno();

		/* Most devices pin their queues. */
		if (err == -FI_ENOMEM && !weft_nic_limits(engine->nic)->soft_roce)
			weft_region_explain(&engine->nic->device.pd, err,
					    hwcq->size * CQ_ENTRY_BYTES, "a completion queue",
					    NULL);
		else
			weft_warn("cannot create a CQ of %zu entries on %s: %s; check ulimit -l",
				  hwcq->size, weft_nic_name(engine->nic), fi_strerror(-err));
		return err;
	}
	/* A thread may be asleep on the engine already. */
	ibv_req_notify_cq(hwcq->cq, !engine->slept_on);
	return 0;
}

static bool make_room(struct weft_engine *engine, struct weft_hwcq *hwcq, size_t entries)
{
	size_t need = hwcq->reserved + entries, most = weft_nic_limits(engine->nic)->max_cqe;
	size_t size = weft_min(weft_max(need, 2 * hwcq->size + 1), most);

	if (need <= hwcq->size)
		return true;
	if (need > most || !weft_nic_limits(engine->nic)->resizes_cqs ||
	    weft_engine_is_direct(engine) || ibv_resize_cq(hwcq->cq, (int)size))
		return false;
	hwcq->size = size;
	return true;
}

static int add_cq(struct weft_engine *engine, struct weft_hwcq *last, size_t entries)
{
	size_t spare = weft_nic_limits(engine->nic)->max_cqe - engine->srq_depth;
	size_t size = weft_max(entries, weft_min(4 * last->size, spare));
	struct weft_hwcq *extra = calloc(1, sizeof(*extra));
	bool direct = weft_engine_is_direct(engine);
	int err = extra ? create_cq(engine, extra, size) : -FI_ENOMEM;

	if (!err && direct && weft_mlx5_cq_open(&extra->ring, extra->cq)) {
		weft_warn("%s now makes CQs unlike those of the self-check; set FI_WEFT_MLX5=no",
			  weft_nic_name(engine->nic));
		ibv_destroy_cq(extra->cq);
		err = -FI_EOPNOTSUPP;
	}
	if (err) {
		free(extra);
		return err;
	}
	last->next = extra;
	engine->rail.poller.poll = direct ? weft_mlx5_poll_all : weft_engine_poll_all;
	return 0;
}

int weft_engine_reserve(struct weft_engine *engine, size_t entries, struct weft_hwcq **found)
{
	struct weft_hwcq *hwcq = &engine->hwcq;

	while (!make_room(engine, hwcq, entries)) {
		int err = hwcq->next ? 0 : add_cq(engine, hwcq, entries);

		if (err)
			return err;
		hwcq = hwcq->next;
	}
	hwcq->reserved += entries;
	*found = hwcq;
	return 0;
}

/* Once libmlx5 has shown a ring, it no longer looks after it, so verbs need a new one. */
static int replace_cq(struct weft_engine *engine)
{
	struct weft_hwcq old = engine->hwcq;
	int err = create_cq(engine, &engine->hwcq, 0);

	if (err)
		engine->hwcq = old;
	else
		ibv_destroy_cq(old.cq);
	return err;
}

static void stay_portable(struct weft_engine *engine, const char *reason)
{
	weft_warn("%s %s; libmlx5 writes this endpoint's queues, which is slower",
		  weft_nic_name(engine->nic), reason);
	weft_mlx5_doorbell_close(&engine->doorbell);
}

int weft_engine_choose_path(struct weft_engine *engine)
{
	int err = 0;

	if (engine->path_chosen || !weft_nic_limits(engine->nic)->direct_queues)
		return 0;
	/* libmlx5's other registers are shared, under a lock that we can't take. */
	if (weft_mlx5_doorbell_open(&engine->doorbell, engine->nic->pd)) {
		stay_portable(engine, "has no doorbell register to spare");
	} else if (weft_mlx5_cq_open(&engine->hwcq.ring, engine->hwcq.cq)) {
		stay_portable(engine, "now makes CQs unlike those of the self-check");
		err = replace_cq(engine);
	} else {
		engine->rail.poller.poll = weft_mlx5_poll;
	}
	engine->path_chosen = !err;
	return err;
}

static void after_cm_events(struct weft_cm_channel *channel)
{
	weft_loop_settle(weft_engine_loop(weft_container(channel, struct weft_engine, cm)));
}

static void close_engine(struct weft_poller *poller)
{
	struct weft_engine *engine = weft_engine_of(weft_rail_of(poller));

	weft_cm_channel_close(&engine->cm);
	weft_packets_close(&engine->packets);
	weft_work_cancel(&engine->tick);
	while (engine->hwcq.next) {
		struct weft_hwcq *extra = engine->hwcq.next;

		engine->hwcq.next = extra->next;
		ibv_destroy_cq(extra->cq);
		free(extra);
	}
	if (engine->hwcq.cq)
		ibv_destroy_cq(engine->hwcq.cq);
	if (engine->events)
		ibv_destroy_comp_channel(engine->events);
	weft_mlx5_doorbell_close(&engine->doorbell);
	weft_windows_destroy(&engine->windows);
	weft_hash_destroy(&engine->qps);
	free(engine->chain);
	free(engine);
}

static int set_up(struct weft_engine *engine)
{
	int err;

	engine->chain = weft_chain_alloc();
	if (!engine->chain)
		return -FI_ENOMEM;
	engine->events = ibv_create_comp_channel(engine->nic->context);
	if (!engine->events) {
		err = weft_errno();
		weft_warn("cannot create a completion channel: %s; check ulimit -n",
			  fi_strerror(-err));
		return err;
	}
	engine->rail.poller.fd = engine->events->fd;
	fcntl(engine->events->fd, F_SETFL, O_NONBLOCK);
	err = create_cq(engine, &engine->hwcq, 0);
	engine->cm.settle = after_cm_events;
	return err ? err : weft_cm_channel_open(&engine->cm, weft_engine_loop(engine)->lock);
}

int weft_engine_open(struct weft_rail **rail, struct weft_device *device, struct weft_loop *loop,
		     size_t srq_depth)
{
	struct weft_engine *engine = calloc(1, sizeof(*engine));
	int err;

	if (!engine)
		return -FI_ENOMEM;
	engine->rail = (struct weft_rail){
		.poller = { .poll = weft_engine_poll,
			    .arm = weft_engine_arm,
			    .close = close_engine,
			    .loop = loop },
		.transport = device->transport,
		.device = device,
	};
	engine->nic = weft_nic_of(device);
	engine->srq_depth = weft_min(srq_depth, device->port.limits.max_srq_wr);
	weft_hash_init(&engine->qps);
	weft_windows_init(&engine->windows);
	weft_work_init(&engine->tick, weft_engine_on_tick);
	err = set_up(engine);
	if (err) {
		close_engine(&engine->rail.poller);
		return err;
	}
	weft_lock_enter(loop->lock);
	weft_loop_add(loop, &engine->rail.poller);
	weft_loop_tick(loop, &engine->tick);
	weft_lock_leave(loop->lock);
	*rail = &engine->rail;
	return 0;
}

int weft_engine_start(struct weft_rail *rail)
{
	struct weft_engine *engine = weft_engine_of(rail);

	engine->packets.deliver = rail->deliver;
	engine->packets.counts = &rail->counts;
	return weft_packets_open(&engine->packets, engine, engine->srq_depth);
}
