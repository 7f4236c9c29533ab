/* Finds the shared buffers that failed queue pairs took with them. */
#include "transport/verbs/swallowed.h"
#include "base/settings.h"

/* An idle peer sends a few keepalives in each peer timeout; a message under way, far more. */
enum { IDLE_PACKETS = 16, PSN_MASK = 0xffffff };

/* Buffers are taken in order, so if n have ended, the first n have all been taken. */
static uint64_t oldest_overtaken(const struct weft_recvq *queue)
{
	uint64_t oldest = WEFT_RECV_IDLE;

	for (size_t i = 0; i < queue->depth; i++)
		if (queue->entries[i]->order < queue->ended && queue->entries[i]->order < oldest)
			oldest = queue->entries[i]->order;
	return oldest;
}

/* A pair fills one buffer at a time, so having finished one it holds none from before the trial. */
static const struct ibv_wc *reap_and_acquit(const struct ibv_wc *wc, const struct ibv_wc *end)
{
	struct weft_qp *qp =
		weft_qp_find(weft_recv_of(weft_slot_of(wc))->queue->engine, wc->qp_num);

	if (qp)
		qp->suspect = false;
	return weft_reap_one(wc, end);
}

/* Returns whether it has received more than keepalives since the last time. */
static bool sample(struct weft_qp *qp)
{
	struct ibv_qp_init_attr init;
	uint32_t before = qp->psn;
	struct ibv_qp_attr attr;

	if (ibv_query_qp(qp->qp, &attr, IBV_QP_RQ_PSN, &init))
		return true;
	qp->psn = attr.rq_psn;
	return ((qp->psn - before) & PSN_MASK) > IDLE_PACKETS;
}

static void start_trial(struct weft_recvq *queue)
{
	struct weft_audit *audit = &queue->audit;

	audit->end = queue->ended;
	/* What completed before the doubtful buffers were taken acquits nobody. */
	weft_engine_drain(queue->engine);
	audit->reap = queue->entries[0]->reap;
	weft_recvq_reap_with(queue, reap_and_acquit);
	weft_list_each (&queue->pairs, struct weft_qp, sharing, qp) {
		qp->suspect = qp->channel.live;
		sample(qp);
	}
	weft_stopwatch_start(&audit->clock);
}

/* A message that stands still for the peer timeout fails its pair, so a quiet pair holds none. */
static bool any_suspect(struct weft_recvq *queue)
{
	bool any = false;

	if (weft_stopwatch_read(&queue->audit.clock) < weft_peer_timeout_ms())
		return true;
	weft_list_each (&queue->pairs, struct weft_qp, sharing, qp) {
		qp->suspect = qp->suspect && sample(qp);
		any |= qp->suspect;
	}
	weft_stopwatch_start(&queue->audit.clock);
	return any;
}

static void end_trial(struct weft_recvq *queue)
{
	struct weft_audit *audit = &queue->audit;

	/* A completion may only be waiting for the application to poll. */
	weft_engine_drain(queue->engine);
	weft_recvq_reap_with(queue, audit->reap);
	for (size_t i = 0; i < queue->depth; i++)
		if (queue->entries[i]->order < audit->end)
			weft_recvq_give_up(queue, i);
	audit->end = 0;
}

static void on_tick(struct weft_work *work)
{
	struct weft_recvq *queue = weft_container(work, struct weft_recvq, audit.tick);
	struct weft_audit *audit = &queue->audit;
	uint64_t oldest = oldest_overtaken(queue);

	if (audit->end) {
		if (oldest >= audit->end || !any_suspect(queue))
			end_trial(queue);
	} else if (oldest != WEFT_RECV_IDLE && oldest + 1 == audit->overtaken) {
		start_trial(queue);
	}
	audit->overtaken = oldest + 1;
}

void weft_swallowed_suspect(struct weft_recvq *queue)
{
	if (!weft_nic_limits(queue->engine->nic)->soft_roce)
		return;
	queue->audit.tick.run = on_tick;
	weft_loop_tick(weft_engine_loop(queue->engine), &queue->audit.tick);
}
