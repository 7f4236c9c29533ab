/* Takes a queue pair through its states. */
#include "transport/verbs/qp.h"
#include "base/log.h"
#include "base/settings.h"
#include "transport/verbs/status.h"
#include "transport/verbs/swallowed.h"
#include "transport/verbs/window.h"

enum {
	RETRIES = 6, /* Soft-RoCE takes 7 to mean for ever */
	RNR_FOR_EVER = 7, /* a slow peer is not dead */
	RNR_DELAY_1280_US = 14,
	PROBES_PER_TIMEOUT = 4,
	STOP_WAIT_MS = 2000,
	QUIET_WAIT_MS = 10, /* on a device that never says when a pair is done with its SRQ */
};

static int modify(struct weft_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int err = weft_status_call(ibv_modify_qp(qp->sendq.qp, attr, mask | IBV_QP_STATE));

	if (err)
		weft_warn(
			"%s cannot take a queue pair to state %d: %s; check the port and the route",
			qp->sendq.engine->device->name, attr->qp_state, fi_strerror(-err));
	return err;
}

static int start(struct weft_qp *qp, uint8_t port, uint16_t pkey_index)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = port,
				    .pkey_index = pkey_index };
	int err;

	if (!qp->datagram)
		return modify(qp, &attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	attr.qkey = RDMA_UDP_QKEY;
	err = modify(qp, &attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	if (err)
		return err;
	attr.qp_state = IBV_QPS_RTR;
	err = modify(qp, &attr, 0);
	if (err)
		return err;
	qp->live = true;
	attr.qp_state = IBV_QPS_RTS;
	err = modify(qp, &attr, IBV_QP_SQ_PSN);
	weft_sendq_hold(&qp->sendq, WEFT_HOLD_DOWN, err != 0);
	return err;
}

static int create(struct weft_qp *qp, const struct weft_qp_attr *attr)
{
	struct weft_device *device = qp->sendq.engine->device;
	struct weft_recvq *recvq = attr->recvq;
	struct ibv_qp_init_attr init = {
		.qp_context = qp,
		.send_cq = qp->hwcq->cq,
		.recv_cq = qp->hwcq->cq,
		.srq = recvq->srq,
		.qp_type = attr->datagram ? IBV_QPT_UD : IBV_QPT_RC,
		.cap = { .max_send_wr = (uint32_t)attr->depth + 1,
			 .max_recv_wr = recvq->srq ? 0 : (uint32_t)recvq->depth,
			 .max_send_sge = (uint32_t)attr->max_sge,
			 .max_recv_sge = recvq->srq ? 0 : (uint32_t)recvq->max_sge,
			 .max_inline_data = (uint32_t)attr->max_inline },
	};
	int err;

	qp->sendq.qp = ibv_create_qp(device->pd, &init);
	if (!qp->sendq.qp) {
		err = weft_status_errno();
		weft_warn("cannot create a queue pair with %zu send entries on %s: %s; check "
			  "ulimit -l, or ask for smaller queues",
			  attr->depth, device->name, fi_strerror(-err));
		return err;
	}
	qp->sendq.max_sge = attr->max_sge;
	qp->sendq.max_inline = attr->max_inline;
	if (recvq->srq)
		weft_list_append(&recvq->pairs, &qp->sharing);
	else
		weft_recvq_attach(recvq, qp->sendq.qp);
	weft_hash_insert(&qp->sendq.engine->qps, &qp->node, qp->sendq.qp->qp_num);
	return 0;
}

int weft_qp_open(struct weft_qp *qp, struct weft_engine *engine, const struct weft_qp_attr *attr)
{
	int err;

	*qp = (struct weft_qp){ .recvq = attr->recvq, .datagram = attr->datagram };
	weft_work_init(&qp->on_failure, attr->failed);
	weft_list_init(&qp->windows);
	weft_list_init(&qp->spare_windows);
	err = weft_sendq_init(&qp->sendq, engine, attr->depth, attr->owner, attr->reap);
	if (err)
		return err;
	/* An engine that was opened for a shared receive queue has room for that already. */
	qp->reserved = attr->depth + 1 + (engine->srq_depth ? 0 : attr->recvq->depth);
	err = weft_engine_reserve(engine, qp->reserved, &qp->hwcq);
	if (!err)
		err = create(qp, attr);
	if (!err)
		err = start(qp, attr->port, attr->pkey_index);
	if (err)
		weft_qp_close(qp);
	return err;
}

/*
 * The largest exponent for which every try, at 4.096 us times two to its power, fits in a third
 * of the peer timeout. That leaves room for the wait until a probe, and for devices that take twice
 * the nominal time.
 */
static uint8_t ack_timeout(void)
{
	uint64_t units = (uint64_t)weft_peer_timeout_ms() * 1000000 / 4096 / (RETRIES + 1) / 3;

	return (uint8_t)weft_min(31, 63 - (size_t)__builtin_clzll(units));
}

int weft_qp_connect(struct weft_qp *qp, struct rdma_cm_id *id, uint8_t reads_in, uint8_t reads_out)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS };

	if (qp->error)
		return qp->error;
	for (size_t i = 0; i < weft_count(states); i++) {
		struct ibv_qp_attr attr = { .qp_state = states[i] };
		int mask, err = weft_status_call(rdma_init_qp_attr(id, &attr, &mask));

		if (err)
			return err;
		attr.max_dest_rd_atomic = reads_in;
		attr.max_rd_atomic = reads_out;
		attr.min_rnr_timer = RNR_DELAY_1280_US;
		attr.rnr_retry = RNR_FOR_EVER;
		attr.retry_cnt = RETRIES;
		attr.timeout = ack_timeout();
		err = modify(qp, &attr, mask);
		if (err)
			return err;
		qp->live |= states[i] == IBV_QPS_RTR;
	}
	return 0;
}

void weft_qp_fail(struct weft_qp *qp, int err)
{
	if (qp->error)
		return;
	qp->error = err;
	weft_sendq_hold(&qp->sendq, WEFT_HOLD_DOWN, true);
	weft_engine_defer(qp->sendq.engine, &qp->on_failure);
}

void weft_qp_give_up(struct weft_qp *qp, int err)
{
	qp->sound |= !qp->error;
	weft_qp_fail(qp, err);
}

void weft_qp_probe(struct weft_qp *qp)
{
	int64_t now = weft_now_ms();

	if (!qp->probed_at)
		qp->probed_at = now;
	if (now - qp->probed_at < weft_peer_timeout_ms() / PROBES_PER_TIMEOUT)
		return;
	qp->probed_at = now;
	weft_sendq_keepalive(&qp->sendq);
}

enum weft_unacked weft_qp_unacked(struct weft_qp *qp)
{
	struct weft_sendq *sendq = &qp->sendq;

	if (qp->error || !qp->live)
		return WEFT_UNACKED_NONE;
	if (!qp->lingering || !weft_sendq_idle(sendq)) {
		weft_sendq_keepalive(sendq);
		qp->lingering = sendq->keepalive_out;
	}
	if (weft_sendq_owes(sendq))
		return WEFT_UNACKED_PROMISED;
	return weft_sendq_idle(sendq) ? WEFT_UNACKED_NONE : WEFT_UNACKED_OPTIONAL;
}

static void await_sends(struct weft_qp *qp)
{
	struct weft_sendq *sendq = &qp->sendq;
	int64_t end = weft_now_ms() + STOP_WAIT_MS;

	while (!weft_sendq_idle(sendq) && weft_now_ms() < end) {
		if (!sendq->keepalive_out && weft_sendq_room(sendq))
			weft_sendq_post_last(sendq);
		weft_device_read_events(sendq->engine->device, 1);
		weft_engine_drain(sendq->engine);
	}
}

/* Some devices erase a destroyed pair's completions, so collect them first. */
static void await_flush(struct weft_qp *qp)
{
	struct weft_engine *engine = qp->sendq.engine;
	struct weft_device *device = engine->device;
	bool quiet = device->has_kept_quiet && !device->has_told;
	int64_t start = weft_now_ms();
	bool marked = weft_sendq_post_last(&qp->sendq);

	for (;;) {
		int64_t waited = weft_now_ms() - start;
		bool emptied = !qp->recvq->srq || atomic_load(&qp->emptied) ||
			       (quiet && waited >= QUIET_WAIT_MS);

		weft_engine_drain(engine);
		if (emptied && (!marked || weft_sendq_idle(&qp->sendq)))
			return;
		if (waited >= STOP_WAIT_MS) {
			if (!emptied)
				device->has_kept_quiet = true;
			return;
		}
		weft_device_read_events(device, 1);
	}
}

static void destroy(struct weft_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct weft_engine *engine = qp->sendq.engine;

	weft_sendq_flush(engine);
	weft_recvq_flush(qp->recvq);
	weft_sendq_hold(&qp->sendq, WEFT_HOLD_DOWN, true);
	if (qp->sound)
		await_sends(qp);
	if (qp->live && !modify(qp, &attr, 0))
		await_flush(qp);
	/* A bound window holds on to its pair. */
	weft_window_stop_all(qp);
	if (ibv_destroy_qp(qp->sendq.qp))
		weft_warn("%s cannot destroy a queue pair; see the kernel's log",
			  engine->device->name);
	qp->sendq.qp = NULL;
	if (qp->live)
		weft_engine_drain(engine);
	weft_hash_remove(&engine->qps, &qp->node);
}

void weft_qp_stop(struct weft_qp *qp)
{
	if (!qp->sendq.slots)
		return;
	if (!qp->error)
		qp->error = -FI_ECANCELED;
	weft_work_cancel(&qp->on_failure);
	if (qp->sendq.qp) {
		destroy(qp);
		weft_sendq_abandon(&qp->sendq);
		if (!qp->recvq->srq) {
			qp->recvq->qp = NULL;
			weft_recvq_abandon(qp->recvq);
		} else {
			weft_list_unlink(&qp->sharing);
			if (qp->live && !qp->datagram)
				weft_swallowed_suspect(qp->recvq);
		}
	}
	if (qp->hwcq)
		qp->hwcq->reserved -= qp->reserved;
	qp->hwcq = NULL;
}

void weft_qp_close(struct weft_qp *qp)
{
	if (!qp->sendq.slots)
		return;
	weft_qp_stop(qp);
	weft_window_free_all(qp);
	weft_sendq_destroy(&qp->sendq);
}
