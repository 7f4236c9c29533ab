/* Follows an iWARP pair's requests with reads that acknowledge them, and watches for silence. */
#include "transport/verbs/iwarp.h"
#include "base/settings.h"
#include "transport/verbs/chain.h"
#include "transport/verbs/status.h"

static void ignore(struct weft_recv *recv, const struct ibv_wc *wc, int err)
{
}

/* The completions of sends and writes name this in place of their slots. It has no queue. */
static const struct weft_recv departed = { .done = ignore, .reap = weft_reap_one };

static bool has_heard(struct weft_qp *qp)
{
	uint64_t before = qp->iwarp.heard;

	qp->iwarp.heard = (uint64_t)weft_channel_ended(&qp->channel) + qp->recvq->ended;
	return qp->iwarp.heard != before;
}

/* A keepalive may come a quarter of the peer timeout late, and each step a tick. */
static void watch(struct weft_work *work)
{
	struct weft_qp *qp = weft_container(work, struct weft_qp, iwarp.watch);
	struct weft_channel *channel = &qp->channel;

	if (!has_heard(qp)) {
		weft_engine_drain(qp->engine);
		if (!has_heard(qp) && !channel->error && !weft_channel_idle(channel)) {
			if (weft_stopwatch_read(&qp->iwarp.silence) >= weft_peer_timeout_ms() / 2)
				weft_channel_fail(channel, -FI_ETIMEDOUT);
			/* Soft-iWARP overlooks what comes while it accepts, until more does. */
			else if (!weft_channel_ended(channel))
				weft_sendq_prod(qp);
			return;
		}
	}
	weft_stopwatch_start(&qp->iwarp.silence);
	if (channel->error || weft_channel_idle(channel))
		weft_work_cancel(work);
}

void weft_iwarp_init(struct weft_qp *qp)
{
	weft_work_init(&qp->iwarp.watch, watch);
}

static void start_watching(struct weft_qp *qp)
{
	if (!weft_list_empty(&qp->iwarp.watch.link))
		return;
	has_heard(qp);
	weft_stopwatch_start(&qp->iwarp.silence);
	weft_loop_tick(qp->channel.loop, &qp->iwarp.watch);
}

static size_t length_of(const struct ibv_send_wr *wr)
{
	size_t len = 0;

	for (int i = 0; i < wr->num_sge; i++)
		len += wr->sg_list[i].length;
	return len;
}

/* Soft-iWARP answers an empty read with some other request's data, if it had to queue it. */
static struct ibv_send_wr beacon_read(const struct weft_qp *qp, uint64_t wr_id,
				      struct ibv_sge *sink)
{
	return (struct ibv_send_wr){ .wr_id = wr_id,
				     .sg_list = sink,
				     .num_sge = 1,
				     .opcode = IBV_WR_RDMA_READ,
				     .send_flags = IBV_SEND_SIGNALED,
				     .wr.rdma = { qp->iwarp.beacon.addr, qp->iwarp.beacon.key } };
}

/*
 * Soft-iWARP lends an unsignalled request's pages to TCP, which may send them after the pair has
 * failed and they have been handed back. It copies those of a signalled one.
 */
static struct ibv_send_wr translate(const struct ibv_send_wr *from)
{
	struct ibv_send_wr wr = *from;

	wr.send_flags &= IBV_SEND_INLINE | IBV_SEND_SOLICITED;
	if (!(wr.send_flags & IBV_SEND_INLINE))
		wr.send_flags |= IBV_SEND_SIGNALED;
	if (wr.opcode != IBV_WR_RDMA_READ)
		wr.wr_id = (uintptr_t)&departed.slot;
	return wr;
}

static bool is_doorbell_error(int err)
{
	return err == -FI_ENOTCONN || err == -FI_EACCES;
}

/*
 * Posts requests from *next on, up to a piece's worth, and leaves there the first that it
 * didn't.
 */
static int post_piece(struct weft_qp *qp, struct ibv_send_wr **next, struct ibv_send_wr **bad)
{
	struct ibv_send_wr requests[WEFT_CHAIN_REQUESTS + 1], *refused = NULL;
	struct ibv_send_wr *first = *next, *last;
	const struct weft_region *own = &qp->engine->nic->beacon;
	struct ibv_sge sink = { own->start, 1, own->lkey };
	size_t count = 0, bytes = 0;
	int result;

	do {
		last = *next;
		*next = last->next;
		/* An empty access, such as a keepalive, has only to be acknowledged. */
		requests[count] =
			last->num_sge ? translate(last) : beacon_read(qp, last->wr_id, &sink);
		requests[count].next = &requests[count + 1];
		count++;
		bytes += length_of(last);
	} while (*next && bytes < WEFT_IWARP_PIECE);
	requests[count] = beacon_read(qp, last->wr_id, &sink);
	if (requests[count - 1].opcode == IBV_WR_RDMA_READ)
		requests[count - 1].next = NULL;
	result = ibv_post_send(qp->qp, requests, &refused);
	/*
	 * Drivers that name none have taken none, but for Soft-iWARP once its connection
	 * has ended.
	 */
	if (result && !refused && !is_doorbell_error(weft_status_post(result)))
		refused = requests;
	for (size_t i = 0; result && i < count; i++, first = first->next)
		if (refused == &requests[i])
			*bad = first;
	return result;
}

int weft_iwarp_post(struct weft_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	int result = 0;

	*bad = NULL;
	start_watching(qp);
	while (first && !result)
		result = post_piece(qp, &first, bad);
	if (!result || *bad || weft_status_post(result) == -FI_EACCES)
		return result;
	/* The requests are queued, and nothing will acknowledge them. */
	weft_channel_fail(&qp->channel, -FI_ECONNRESET);
	return 0;
}

/*
 * Soft-iWARP answers no read while a fence holds its own queue, so two ends with fences would wait
 * for each other.
 */
bool weft_iwarp_must_wait(struct weft_qp *qp)
{
	struct weft_iwarp *iwarp = &qp->iwarp;

	if (!iwarp->fence_mark)
		iwarp->fence_mark = qp->channel.fence_at;
	if (weft_channel_ended(&qp->channel) < iwarp->fence_mark)
		return true;
	iwarp->fence_mark = 0;
	return false;
}

/* The flush comes before the news of a disconnection, and so does TCP's refusal of a send. */
void weft_iwarp_fail(struct weft_qp *qp, const struct ibv_wc *wc)
{
	bool closed = wc->status == IBV_WC_WR_FLUSH_ERR || wc->status == IBV_WC_LOC_QP_OP_ERR;
	int err = closed ? -FI_ECONNRESET : weft_status_completion(wc->status, true);

	if (qp->iwarp.accepted)
		weft_cm_fail(qp->iwarp.accepted, err);
	weft_channel_fail(&qp->channel, err);
}
