/* Takes a queue pair down, a stage at each call, so that nobody sleeps under the lock. */
#include "base/log.h"
#include "transport/verbs/cm/dial.h"
#include "transport/verbs/footprint.h"
#include "transport/verbs/sendq.h"
#include "transport/verbs/swallowed.h"
#include "transport/verbs/window.h"

enum {
	STAGE_MS = 2000,
	DOUBT_MS = 100, /* until a device has shown whether it raises the last-request event */
	QUIET_MS = 10, /* on a device that never says when a pair is done with its receives */
};

/*
 * The keepalive also gives the device time to acknowledge what it has received. On iWARP its answer
 * can pass the read by which the peer asks for that, so a second follows.
 */
enum weft_unacked weft_qp_unacked(struct weft_channel *channel)
{
	struct weft_qp *qp = weft_qp_of(channel);

	if (channel->error || !channel->live)
		return WEFT_UNACKED_NONE;
	if (!qp->lingering || !weft_channel_idle(channel)) {
		weft_sendq_keepalive(channel);
		qp->lingering = qp->keepalive_out;
	} else if (qp->is_iwarp && !qp->iwarp.said_farewell) {
		weft_sendq_keepalive(channel);
		qp->iwarp.said_farewell = true;
	}
	if (weft_channel_owes(channel))
		return WEFT_UNACKED_PROMISED;
	return weft_channel_idle(channel) ? WEFT_UNACKED_NONE : WEFT_UNACKED_OPTIONAL;
}

static struct weft_qp *take_broken(struct weft_engine *engine)
{
	struct weft_qp *qp = NULL;

	pthread_mutex_lock(&engine->nic->event_lock);
	if (!weft_list_empty(&engine->broken)) {
		qp = weft_list_first(&engine->broken, struct weft_qp, broken_link);
		weft_list_remove(&qp->broken_link);
	}
	pthread_mutex_unlock(&engine->nic->event_lock);
	return qp;
}

/* A completion that is waiting may give a better reason. */
void weft_qp_fail_broken(struct weft_engine *engine)
{
	struct weft_qp *qp;

	while ((qp = take_broken(engine))) {
		if (!qp->staging)
			continue;
		weft_engine_drain(engine);
		weft_channel_fail(&qp->channel, -FI_ECONNABORTED);
	}
}

static void enter(struct weft_qp *qp, enum weft_qp_stage stage)
{
	qp->stage = stage;
	qp->stage_start = weft_now_ms();
}

static void start_finishing(struct weft_qp *qp)
{
	qp->leaving = true;
	if (!qp->channel.error)
		qp->channel.error = -FI_ECANCELED;
	weft_loop_flush(qp->channel.loop);
	weft_recvq_flush(qp->recvq);
	weft_channel_hold(&qp->channel, WEFT_HOLD_DOWN, true);
	enter(qp, WEFT_QP_FINISHING);
}

static bool has_finished(struct weft_qp *qp)
{
	if (!qp->channel.sound)
		return true;
	weft_engine_drain(qp->engine);
	if (weft_channel_idle(&qp->channel) || weft_now_ms() - qp->stage_start >= STAGE_MS)
		return true;
	if (!qp->keepalive_out && weft_channel_room(&qp->channel))
		weft_sendq_post_last(qp);
	return false;
}

/* Returns whether there is a flush to wait for. */
static bool start_flushing(struct weft_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	if (!qp->channel.live || weft_qp_modify(qp, &attr, 0))
		return false;
	enter(qp, WEFT_QP_FLUSHING);
	qp->marked = !qp->is_iwarp && weft_sendq_post_last(qp);
	return true;
}

/* How long to wait for the last-request event. Broadcom's cards may never raise it. */
static int64_t patience(const struct weft_nic *nic)
{
	if (nic->has_told)
		return STAGE_MS;
	return nic->has_kept_quiet ? QUIET_MS : DOUBT_MS;
}

/* Some devices erase a destroyed pair's completions, so collect them first. */
static bool has_flushed(struct weft_qp *qp)
{
	struct weft_nic *nic = qp->engine->nic;
	int64_t waited = weft_now_ms() - qp->stage_start;
	bool emptied;

	if (qp->recvq->srq && !qp->emptied)
		weft_nic_read_events(nic);
	emptied = !qp->recvq->srq || qp->emptied;
	weft_engine_drain(qp->engine);
	/* What is posted to a failed iWARP pair may never be flushed. */
	if (qp->is_iwarp)
		return qp->recvq->posted == qp->recvq->ended || waited >= QUIET_MS;
	if (qp->marked && !weft_channel_idle(&qp->channel) && waited < STAGE_MS)
		return false;
	if (emptied || waited < patience(nic))
		return emptied;
	nic->has_kept_quiet = !atomic_exchange(&nic->has_told, false);
	return true;
}

static void destroy(struct weft_qp *qp)
{
	struct weft_engine *engine = qp->engine;

	/* A bound window holds on to its pair. */
	weft_window_stop_all(qp);
	weft_work_cancel(&qp->iwarp.watch);
	if (qp->iwarp.dial)
		weft_dial_abandon(qp->iwarp.dial);
	else if (ibv_destroy_qp(qp->qp))
		weft_warn("%s cannot destroy a queue pair; see the kernel's log",
			  weft_nic_name(engine->nic));
	qp->qp = NULL;
	pthread_mutex_lock(&engine->nic->event_lock);
	weft_list_remove(&qp->broken_link);
	pthread_mutex_unlock(&engine->nic->event_lock);
	weft_footprint_remove(engine->nic, qp->pinned);
	engine->deep_pairs -= qp->deep;
	if (qp->channel.live)
		weft_engine_drain(engine);
	weft_hash_remove(&engine->qps, &qp->node);
	if (qp->packets)
		weft_packets_forget(qp->packets, (uint32_t)qp->node.key);
	weft_loop_set_polled(&engine->rail.poller, engine->qps.count);
	weft_sendq_abandon(qp);
	if (!qp->recvq->srq) {
		qp->recvq->qp = NULL;
		weft_recvq_abandon(qp->recvq);
		return;
	}
	weft_list_unlink(&qp->sharing);
	if (qp->channel.live && !qp->datagram)
		weft_swallowed_suspect(qp->recvq);
}

bool weft_qp_stop(struct weft_channel *channel)
{
	struct weft_qp *qp = weft_qp_of(channel);

	if (qp->qp) {
		if (qp->stage == WEFT_QP_RUNNING)
			start_finishing(qp);
		if (qp->stage == WEFT_QP_FINISHING && !has_finished(qp))
			return false;
		if ((qp->stage == WEFT_QP_FLUSHING || start_flushing(qp)) && !has_flushed(qp))
			return false;
		destroy(qp);
	}
	if (qp->hwcq)
		qp->hwcq->reserved -= qp->reserved;
	qp->hwcq = NULL;
	return true;
}

static bool stops(void *channel)
{
	return weft_qp_stop(channel);
}

void weft_qp_await_stop(struct weft_qp *qp)
{
	if (qp->engine)
		weft_loop_await(qp->channel.loop, stops, &qp->channel);
}

void weft_qp_close(struct weft_qp *qp)
{
	if (!qp->channel.slots)
		return;
	if (!weft_qp_stop(&qp->channel))
		weft_assert(!"closed while still stopping");
	weft_window_free_all(qp);
	weft_own_recvq_close(qp->own_recvq);
	weft_channel_destroy(&qp->channel);
}
