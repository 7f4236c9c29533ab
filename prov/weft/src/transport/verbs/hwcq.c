/* Makes, grows, adds and drops an engine's hardware CQs. */
#include "base/log.h"
#include "transport/verbs/engine.h"
#include "transport/verbs/footprint.h"
#include "transport/verbs/mlx5/poll.h"
#include <stdlib.h>

enum { LEAST_SIZE = 1023 };

/* Drivers take a power of two, and keep one entry back. */
static size_t size_for(const struct weft_engine *engine, size_t entries)
{
	size_t size = weft_round_up_to_power(entries + 1) - 1;

	return weft_min(weft_max(size, LEAST_SIZE), weft_nic_limits(engine->nic)->max_cqe);
}

static int create(struct weft_engine *engine, struct weft_hwcq *hwcq, size_t entries)
{
	hwcq->size = size_for(engine, entries);
	if (entries > hwcq->size)
		return -FI_EINVAL;
	hwcq->cq = ibv_create_cq(engine->nic->context, (int)hwcq->size, hwcq, engine->events, 0);
	if (!hwcq->cq)
		return weft_errno();
	weft_footprint_add(engine->nic, weft_footprint_cq(engine->nic, hwcq->size));
	/* A thread may be asleep on the engine already. */
	ibv_req_notify_cq(hwcq->cq, !engine->slept_on);
	return 0;
}

static void destroy(struct weft_engine *engine, const struct weft_hwcq *hwcq)
{
	if (!hwcq->cq)
		return;
	ibv_destroy_cq(hwcq->cq);
	weft_footprint_remove(engine->nic, weft_footprint_cq(engine->nic, hwcq->size));
}

void weft_hwcq_explain(struct weft_engine *engine, size_t entries, int err)
{
	size_t size = size_for(engine, entries), bytes = weft_footprint_cq(engine->nic, size);

	if (entries > size)
		weft_warn("queues of %zu entries don't fit %s's CQs of %zu; ask for smaller ones",
			  entries, weft_nic_name(engine->nic), size);
	else if (err == -FI_ENOMEM && bytes)
		weft_region_explain(&engine->nic->device.pd, err, bytes, "a completion queue",
				    NULL);
	else
		weft_warn("cannot create a CQ of %zu entries on %s: %s; check ulimit -l", size,
			  weft_nic_name(engine->nic), fi_strerror(-err));
}

int weft_hwcq_open(struct weft_engine *engine, size_t entries)
{
	struct weft_hwcq old = engine->hwcq;
	int err = create(engine, &engine->hwcq, engine->srq_depth + entries);

	if (err) {
		engine->hwcq = old;
		return err;
	}
	engine->hwcq.reserved = engine->srq_depth;
	destroy(engine, &old);
	return 0;
}

static void choose_poll(struct weft_engine *engine)
{
	struct weft_poller *poller = &engine->rail.poller;

	if (weft_engine_is_direct(engine))
		poller->poll = engine->hwcq.next ? weft_mlx5_poll_all : weft_mlx5_poll;
	else
		poller->poll = engine->hwcq.next ? weft_engine_poll_all : weft_engine_poll;
}

static void drop_next(struct weft_engine *engine, struct weft_hwcq *before)
{
	struct weft_hwcq *extra = before->next;

	before->next = extra->next;
	destroy(engine, extra);
	free(extra);
	choose_poll(engine);
}

void weft_hwcq_close_all(struct weft_engine *engine)
{
	while (engine->hwcq.next)
		drop_next(engine, &engine->hwcq);
	destroy(engine, &engine->hwcq);
}

void weft_hwcq_trim(struct weft_engine *engine)
{
	for (struct weft_hwcq *hwcq = &engine->hwcq; hwcq->next;) {
		if (!hwcq->next->reserved)
			drop_next(engine, hwcq);
		else
			hwcq = hwcq->next;
	}
}

static bool make_room(struct weft_engine *engine, struct weft_hwcq *hwcq, size_t entries)
{
	size_t need = hwcq->reserved + entries, size = size_for(engine, need);
	struct weft_nic *nic = engine->nic;

	if (need <= hwcq->size)
		return true;
	if (need > size || !weft_nic_limits(nic)->resizes_cqs || weft_engine_is_direct(engine) ||
	    ibv_resize_cq(hwcq->cq, (int)size))
		return false;
	weft_footprint_add(nic, weft_footprint_cq(nic, size) - weft_footprint_cq(nic, hwcq->size));
	hwcq->size = size;
	return true;
}

/* Each is twice the last, so that a poll has few to look at; or smaller, if memory is short. */
static int add(struct weft_engine *engine, struct weft_hwcq *last, size_t entries)
{
	size_t most = weft_min(2 * last->size, weft_nic_limits(engine->nic)->max_cqe);
	size_t room = weft_max(entries, most);
	struct weft_hwcq *extra = calloc(1, sizeof(*extra));
	int err = extra ? create(engine, extra, room) : -FI_ENOMEM;

	while (extra && err == -FI_ENOMEM && room / 4 >= entries) {
		room /= 4;
		err = create(engine, extra, room);
	}
	if (err && err != -FI_ENOMEM)
		weft_hwcq_explain(engine, room, err);
	if (!err && weft_engine_is_direct(engine) && weft_mlx5_cq_open(&extra->ring, extra->cq)) {
		weft_warn("%s now makes CQs unlike those of the self-check; set FI_WEFT_MLX5=no",
			  weft_nic_name(engine->nic));
		destroy(engine, extra);
		err = -FI_EOPNOTSUPP;
	}
	if (err) {
		free(extra);
		return err;
	}
	last->next = extra;
	choose_poll(engine);
	return 0;
}

int weft_hwcq_reserve(struct weft_engine *engine, size_t entries, struct weft_hwcq **found)
{
	struct weft_hwcq *hwcq = &engine->hwcq;

	while (!make_room(engine, hwcq, entries)) {
		int err = hwcq->next ? 0 : add(engine, hwcq, entries);

		if (err)
			return err;
		hwcq = hwcq->next;
	}
	hwcq->reserved += entries;
	*found = hwcq;
	return 0;
}
