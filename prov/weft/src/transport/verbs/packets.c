/* Pins packet buffers, hands over the packets that arrive in them, and keeps their SRQ filled. */
#include "base/log.h"
#include "base/settings.h"
#include "mem/cache.h"
#include "transport/verbs/qp.h"

enum { BUFFERS_MIN = 16, BUFFERS_PER_BOUNCE = 4, REFILLS_PER_ROUND = 8 };

WEFT_NOINLINE static void refill(struct weft_packets *packets)
{
	struct weft_rail_counts *counts = packets->counts;
	struct weft_recvq *queue = &packets->recvq;

	counts->refills++;
	counts->low_water = weft_min(counts->low_water, queue->depth - queue->chained);
	weft_recvq_flush(queue);
}

/* Posts the buffers that have been recycled, once there are enough to be worth a post. */
WEFT_INLINE void top_up(struct weft_packets *packets)
{
	if (unlikely(packets->recvq.chained >= packets->refill_batch))
		refill(packets);
}

WEFT_INLINE void receive(struct weft_recv *recv, const struct ibv_wc *wc, int err)
{
	struct weft_packets *packets = recv->slot.owner;
	struct weft_engine *engine = packets->recvq.engine;
	struct weft_qp *qp = err ? NULL : weft_qp_find(engine, wc->qp_num);

	if (qp) {
		struct weft_arrival arrival = { recv->slot.context,
						wc->opcode == IBV_WC_RECV ? wc->byte_len : 0,
						&qp->channel };

		packets->deliver(&arrival, 1);
	}
	weft_recvq_recycle(&packets->recvq, recv);
	if (unlikely(err))
		weft_loop_retry(weft_engine_loop(engine), &packets->recvq.flush);
	else
		top_up(packets);
}

static void received(struct weft_recv *recv, const struct ibv_wc *wc, int err)
{
	receive(recv, wc, err);
}

static weft_reap reap_received;

/* Hands over a run of packets at once. Their buffers are chained on the way, and posted after. */
WEFT_NOINLINE static const struct ibv_wc *reap_run(const struct ibv_wc *wc,
						   const struct ibv_wc *end)
{
	struct weft_packets *packets = weft_slot_of(wc)->owner;
	struct weft_recvq *queue = &packets->recvq;
	struct weft_qp *qp = weft_qp_find(queue->engine, wc->qp_num);
	struct weft_arrival arrivals[WEFT_POLL_BATCH], *next = arrivals;
	struct ibv_recv_wr **link = queue->chain_end;
	uint64_t order = queue->posted;
	uint32_t number = wc->qp_num;
	size_t count;

	if (unlikely(!qp || wc->opcode != IBV_WC_RECV))
		return weft_reap_one(wc, end);
	do {
		struct weft_recv *recv = weft_recv_of(weft_slot_of(wc));

		*next++ = (struct weft_arrival){ recv->slot.context, wc->byte_len, &qp->channel };
		recv->order = order++;
		*link = &recv->wr;
		link = &recv->wr.next;
		if (++wc == end || unlikely(wc->status || wc->opcode != IBV_WC_RECV ||
					    weft_recv_of(weft_slot_of(wc))->reap != reap_received))
			break;
		if (wc->qp_num != number) {
			number = wc->qp_num;
			qp = weft_slot_of(wc)->owner == packets ?
				     weft_qp_find(queue->engine, number) :
				     NULL;
		}
	} while (qp);
	count = (size_t)(order - queue->posted);
	weft_recvq_recycled(queue, link, count);
	packets->deliver(arrivals, count);
	top_up(packets);
	return wc;
}

static const struct ibv_wc *reap_received(const struct ibv_wc *wc, const struct ibv_wc *end)
{
	if (wc + 1 != end)
		return reap_run(wc, end);
	receive(weft_recv_of(weft_slot_of(wc)), wc, 0);
	return end;
}

static int pin(struct weft_packets *packets, struct weft_pd *pd, size_t count)
{
	size_t size = weft_settings.buffer_size;
	int err = weft_region_alloc(&packets->buffers, pd, count * size);

	if (err)
		return err;
	err = weft_staging_open(&packets->staging, pd, count / BUFFERS_PER_BOUNCE, size);
	if (err)
		weft_region_free(&packets->buffers);
	return err;
}

static int pin_as_many(struct weft_packets *packets, struct weft_pd *pd, size_t *count)
{
	size_t asked = *count, size = weft_settings.buffer_size;
	int err = pin(packets, pd, asked);

	if (err && weft_cache_trim())
		err = pin(packets, pd, asked);
	while (err == -FI_ENOMEM && *count / 2 >= BUFFERS_MIN) {
		*count /= 2;
		err = pin(packets, pd, *count);
	}
	if (err)
		weft_region_explain(pd, err,
				    *count * size +
					    weft_staging_size(*count / BUFFERS_PER_BOUNCE, size),
				    "packet buffers", "FI_WEFT_BUFFER_SIZE");
	else if (*count < asked)
		weft_warn(
			"could pin only %zu of %zu receive buffers, which slows bursts; raise the "
			"locked-memory limit (ulimit -l) or lower FI_WEFT_RX_BUFFERS",
			*count, asked);
	return err;
}

static void sweep(struct weft_work *work)
{
	weft_staging_sweep(&weft_container(work, struct weft_packets, sweep)->staging);
}

/* Only an engine's own packets have many senders, and so a supply. */
static int fill(struct weft_packets *packets, struct weft_engine *engine, size_t count)
{
	bool supplied = packets == &engine->packets;
	size_t capacity = supplied ? weft_supply_deepen(engine, count) : count;
	int err = weft_engine_choose_path(engine);

	if (!err)
		err = weft_recvq_open_growing(&packets->recvq, engine, count, capacity, received,
					      packets);
	if (err)
		return err;
	weft_recvq_reap_with(&packets->recvq, reap_received);
	weft_recvq_post_buffers(&packets->recvq, &packets->buffers, count,
				weft_settings.buffer_size);
	packets->refill_batch = weft_max(1, count / REFILLS_PER_ROUND);
	packets->counts->low_water = count;
	weft_work_init(&packets->sweep, sweep);
	weft_loop_tick(weft_engine_loop(engine), &packets->sweep);
	if (supplied)
		weft_supply_start(engine);
	return 0;
}

int weft_packets_open(struct weft_packets *packets, struct weft_engine *engine, size_t buffers)
{
	struct weft_lock *lock = weft_engine_loop(engine)->lock;
	size_t count = weft_min(buffers, weft_nic_limits(engine->nic)->max_srq_wr);
	int err = pin_as_many(packets, &engine->nic->device.pd, &count);

	if (err)
		return err;
	weft_lock_enter(lock);
	err = fill(packets, engine, count);
	weft_lock_leave(lock);
	if (err)
		weft_packets_close(packets);
	return err;
}

void weft_packets_close(struct weft_packets *packets)
{
	if (packets->recvq.engine) {
		struct weft_lock *lock = weft_engine_loop(packets->recvq.engine)->lock;

		weft_lock_enter(lock);
		weft_work_cancel(&packets->sweep);
		weft_recvq_close(&packets->recvq);
		weft_lock_leave(lock);
	}
	weft_staging_close(&packets->staging);
	weft_region_free(&packets->buffers);
}
