/*
 * The rail of an RDMA device: hardware CQs, the queue pairs that complete on them, and their
 * connection events. Everything on an engine is touched only under its loop's lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_ENGINE_H
#define WEFT_TRANSPORT_VERBS_ENGINE_H

#include "transport/verbs/cm/router.h"
#include "transport/verbs/hwcq.h"
#include "transport/verbs/nic.h"
#include "transport/verbs/own_recvq.h"
#include "transport/verbs/packets.h"
#include "transport/verbs/supply.h"
#include "transport/verbs/window.h"

enum { WEFT_POLL_BATCH = 32 };

struct weft_engine {
	struct weft_rail rail;
	struct weft_hwcq hwcq; /* more follow only when the device can't make this one larger */
	struct weft_hash qps; /* by number */
	size_t deep_pairs; /* see weft_qp_open_peer */
	bool was_short; /* of pinned memory for a pair, and has said so */
	struct weft_windows windows;
	struct weft_chain *chain;
	struct weft_mlx5_doorbell doorbell; /* open if it is direct */
	bool path_chosen;
	struct weft_nic *nic;
	size_t srq_depth; /* of the one shared receive queue that it was opened for, if any */
	struct ibv_comp_channel *events;
	bool slept_on; /* its CQs are armed for every completion, and not just solicited ones */
	struct weft_work tick;
	struct weft_watch alarm;
	atomic_int_least64_t alarm_at; /* by weft_now_ms; INT64_MAX if it is not set */
	struct weft_cm_channel cm;
	struct weft_router router;
	struct weft_list broken; /* pairs in the error state; under the device's event_lock */
	struct weft_list accepted; /* identifiers that await ESTABLISHED */
	struct weft_list dials; /* see cm/dial.h */
	struct weft_packets packets; /* once it has been started */
	struct weft_supply supply; /* likewise */
	struct weft_own_recvqs own; /* in place of those two, on a device with no SRQ */
	struct weft_recvq
		unused_recvq; /* of pairs that carry no packets; nothing is posted to it */
	struct ibv_wc batch[WEFT_POLL_BATCH]; /* being handled; polls never nest */
};

/* For struct weft_transport. Endpoints with receive queues of their own don't start it. */
int weft_engine_open(struct weft_rail **rail, struct weft_device *device, struct weft_loop *loop,
		     size_t srq_depth);
int weft_engine_start(struct weft_rail *rail);

/*
 * For an engine of RC pairs, before it gets each receive queue. The first call makes it direct if
 * it can be: weft then writes and reads all of its rings itself, through transport/verbs/mlx5/.
 */
int weft_engine_choose_path(struct weft_engine *engine);

/*
 * Has the service thread attend to the engine at this weft_now_ms, or sooner. It takes no lock, so
 * it serves for a device's events, which may be read under any loop's.
 */
void weft_engine_set_alarm(struct weft_engine *engine, int64_t at);

/* For its poller: with one hardware CQ, and with several. */
int weft_engine_poll(struct weft_poller *poller);
int weft_engine_poll_all(struct weft_poller *poller);
void weft_engine_arm(struct weft_poller *poller);
void weft_engine_on_tick(struct weft_work *tick);

/* Hands one or more completions to their queues, and returns `count`. */
int weft_engine_dispatch(struct weft_engine *engine, const struct ibv_wc *wc, int count);

/* Hands over every completion that is ready, and runs no work. Not from a `done`. */
void weft_engine_drain(struct weft_engine *engine);

static inline struct weft_engine *weft_engine_of(struct weft_rail *rail)
{
	return weft_container(rail, struct weft_engine, rail);
}

static inline bool weft_engine_is_direct(const struct weft_engine *engine)
{
	return engine->doorbell.pd;
}

/* For a loop of a device's domain. */
static inline struct weft_engine *weft_engine_on(struct weft_loop *loop)
{
	return weft_engine_of(weft_loop_rail(loop));
}

static inline struct weft_loop *weft_engine_loop(const struct weft_engine *engine)
{
	return engine->rail.poller.loop;
}

#endif
