/* Opens and closes an engine, and attends to it from the service thread. */
#include "transport/verbs/engine.h"
#include "base/log.h"
#include "transport/verbs/chain.h"
#include "transport/verbs/cm/dial.h"
#include "transport/verbs/cm/early.h"
#include "transport/verbs/cm/tcp.h"
#include "transport/verbs/footprint.h"
#include "transport/verbs/mlx5/poll.h"
#include "transport/verbs/packet_qp.h"
#include "transport/verbs/status.h"
#include <fcntl.h>
#include <stdlib.h>

static int open_cq(struct weft_engine *engine)
{
	int err = weft_hwcq_open(engine, 0);

	if (err)
		weft_hwcq_explain(engine, engine->srq_depth, err);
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
		/* Once libmlx5 has shown a ring, it no longer looks after it. */
		err = open_cq(engine);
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

static void on_tick(struct weft_work *tick)
{
	struct weft_engine *engine = weft_container(tick, struct weft_engine, tick);

	weft_engine_on_tick(tick);
	weft_supply_on_tick(engine);
	weft_router_on_tick(&engine->router);
	weft_tcp_on_tick(&engine->cm);
	weft_hwcq_trim(engine);
}

void weft_engine_set_alarm(struct weft_engine *engine, int64_t at)
{
	int_least64_t set = engine->alarm_at;

	while (at < set) {
		if (atomic_compare_exchange_weak(&engine->alarm_at, &set, at)) {
			weft_service_hurry();
			return;
		}
	}
}

static int check_alarm(struct weft_watch *watch)
{
	struct weft_engine *engine = weft_container(watch, struct weft_engine, alarm);
	int64_t at = engine->alarm_at, now = weft_now_ms();

	if (at > now)
		return at == INT64_MAX ? 0 : (int)(at - now);
	engine->alarm_at = INT64_MAX;
	weft_loop_seize(weft_engine_loop(engine));
	weft_supply_attend(engine);
	weft_early_attend(engine);
	weft_dials_attend(engine);
	weft_qp_fail_broken(engine);
	weft_loop_release(weft_engine_loop(engine));
	return 0;
}

/* The engine's own tick comes through its loop. */
static void ignore_tick(struct weft_watch *watch)
{
}

static void close_engine(struct weft_poller *poller)
{
	struct weft_engine *engine = weft_engine_of(weft_rail_of(poller));

	weft_service_unwatch(&engine->alarm);
	weft_dials_close(engine);
	/* The service thread may still be reading the events of a query. */
	weft_lock_enter(poller->loop->lock);
	weft_router_close(&engine->router);
	weft_lock_leave(poller->loop->lock);
	weft_cm_channel_close(&engine->cm);
	weft_packets_close(&engine->packets);
	weft_supply_close(&engine->supply);
	weft_recvq_close(&engine->unused_recvq);
	weft_own_recvqs_close(&engine->own);
	weft_work_cancel(&engine->tick);
	weft_hwcq_close_all(engine);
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
	err = open_cq(engine);
	engine->cm.settle = after_cm_events;
	engine->alarm_at = INT64_MAX;
	engine->alarm.look_in = check_alarm;
	if (!err)
		err = weft_service_watch(&engine->alarm, -1, ignore_tick);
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
	weft_list_init(&engine->accepted);
	weft_list_init(&engine->dials);
	weft_list_init(&engine->cm.tcp_knocks);
	engine->cm.iwarp = device->port.limits.iwarp;
	weft_list_init(&engine->broken);
	if (!device->port.ethernet)
		weft_router_open(&engine->router, &engine->cm, &engine->nic->paths);
	weft_windows_init(&engine->windows);
	weft_work_init(&engine->tick, on_tick);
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

	rail->channel_bytes = weft_qp_peer_footprint(engine->nic);
	rail->pin_limit = weft_footprint_limit();
	if (!weft_nic_limits(engine->nic)->max_srq_wr)
		return weft_own_recvqs_start(engine, rail->deliver);
	engine->packets.deliver = rail->deliver;
	engine->packets.counts = &rail->counts;
	return weft_packets_open(&engine->packets, engine, engine->srq_depth);
}
