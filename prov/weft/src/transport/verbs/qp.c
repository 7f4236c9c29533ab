/* Makes a queue pair, and takes it to ready-to-send. */
#include "transport/verbs/qp.h"
#include "base/log.h"
#include "base/settings.h"
#include "mem/cache.h"
#include "transport/verbs/cm/ece.h"
#include "transport/verbs/footprint.h"
#include "transport/verbs/mlx5/post.h"
#include "transport/verbs/status.h"

enum {
	RETRIES = 6, /* Soft-RoCE takes 7 to mean for ever */
	RNR_FOR_EVER = 7, /* a slow peer is not dead */
	RNR_DELAY_160_US = 8, /* about as long as the service thread takes to post buffers again */
	RNR_DELAY_1280_US = 14, /* Soft-RoCE's retries take the processor from that thread */
	ACK_TIMEOUT_537_MS = 17,
};

int weft_qp_modify(struct weft_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int err = weft_status_call(ibv_modify_qp(qp->qp, attr, mask | IBV_QP_STATE));

	if (err)
		weft_warn(
			"%s cannot take a queue pair to state %d: %s; check the port and the route",
			weft_nic_name(qp->engine->nic), attr->qp_state, fi_strerror(-err));
	return err;
}

static int start(struct weft_qp *qp, uint8_t port, uint16_t pkey_index)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = port,
				    .pkey_index = pkey_index };
	int err;

	/* rdma_cm takes it from here to ready-to-send. */
	if (qp->is_iwarp) {
		attr.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
		return weft_qp_modify(qp, &attr, IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	}
	if (!qp->datagram)
		return weft_qp_modify(qp, &attr,
				      IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	attr.qkey = RDMA_UDP_QKEY;
	err = weft_qp_modify(qp, &attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	if (err)
		return err;
	attr.qp_state = IBV_QPS_RTR;
	err = weft_qp_modify(qp, &attr, 0);
	if (err)
		return err;
	attr.qp_state = IBV_QPS_RTS;
	err = weft_qp_modify(qp, &attr, IBV_QP_SQ_PSN);
	qp->channel.live = !err;
	weft_channel_hold(&qp->channel, WEFT_HOLD_DOWN, err != 0);
	return err;
}

static size_t send_entries(const struct weft_qp *qp)
{
	return (qp->channel.depth + 1) * (qp->is_iwarp ? WEFT_IWARP_REQUESTS_PER_SLOT : 1);
}

static int create(struct weft_qp *qp, const struct weft_qp_attr *attr, bool slim)
{
	struct weft_nic *nic = qp->engine->nic;
	bool direct = weft_engine_is_direct(qp->engine);
	struct ibv_pd *pd = direct ? qp->engine->doorbell.pd : nic->pd;
	struct weft_recvq *recvq = attr->recvq;
	struct ibv_qp_init_attr init = {
		.qp_context = qp,
		.send_cq = qp->hwcq->cq,
		.recv_cq = qp->engine->srq_depth ? qp->engine->hwcq.cq : qp->hwcq->cq,
		.srq = recvq->srq,
		.qp_type = attr->datagram ? IBV_QPT_UD : IBV_QPT_RC,
		.cap = { .max_send_wr = (uint32_t)send_entries(qp),
			 .max_recv_wr = recvq->srq ? 0 : (uint32_t)recvq->depth,
			 .max_send_sge = (uint32_t)attr->max_sge,
			 .max_recv_sge = recvq->srq ? 0 : (uint32_t)recvq->max_sge,
			 .max_inline_data = (uint32_t)attr->max_inline },
	};
	size_t bytes = weft_footprint_qp(nic, &init, slim);
	int err = 0;

	weft_assert(!direct || !attr->datagram);
	if (slim || (attr->in_place && weft_nic_limits(nic)->mlx5))
		qp->qp = weft_mlx5_create_qp(pd, &init, slim, attr->in_place);
	else
		qp->qp = ibv_create_qp(pd, &init);
	if (!qp->qp) {
		/* That is what the kernel says if the locked-memory limit is 0. */
		err = errno == EPERM && bytes ? -FI_ENOMEM : weft_errno();
		if (err != -FI_ENOMEM)
			weft_warn("cannot create a queue pair with %zu send entries on %s: %s; "
				  "ask for smaller queues, or see the kernel's log",
				  attr->depth, weft_nic_name(nic), fi_strerror(-err));
		return err;
	}
	qp->pinned = bytes;
	weft_footprint_add(nic, bytes);
	if (recvq->srq)
		weft_list_append(&recvq->pairs, &qp->sharing);
	else
		err = weft_recvq_attach(recvq, qp->qp);
	weft_hash_insert(&qp->engine->qps, &qp->node, qp->qp->qp_num);
	weft_loop_set_polled(&qp->engine->rail.poller, true);
	if (!err && direct)
		err = weft_mlx5_take_sendq(qp);
	if (err)
		weft_warn(
			"cannot take over the rings of a queue pair on %s: %s; set FI_WEFT_MLX5=no",
			weft_nic_name(nic), fi_strerror(-err));
	return err;
}

static struct weft_channel_caps caps_of(const struct weft_limits *limits,
					const struct weft_qp_attr *attr)
{
	return (struct weft_channel_caps){
		.packet_size = weft_settings.buffer_size,
		.inline_size = attr->max_inline,
		.copy_size = weft_settings.buffer_size,
		.sges = attr->max_sge,
		.read_sges = weft_min(attr->max_sge, limits->max_sge_rd),
		.pins = true,
		.windows = limits->windows,
		.atomics = limits->atomics,
		.general_only = limits->iwarp,
		.revokes = limits->windows,
	};
}

static int try_open(struct weft_qp *qp, struct weft_engine *engine, const struct weft_qp_attr *attr,
		    bool slim)
{
	const struct weft_port *port = &engine->nic->device.port;
	int err;

	*qp = (struct weft_qp){ .engine = engine,
				.recvq = attr->recvq,
				.datagram = attr->datagram,
				.is_iwarp = port->limits.iwarp };
	weft_iwarp_init(qp);
	weft_list_init(&qp->windows);
	weft_list_init(&qp->broken_link);
	err = weft_channel_init(&qp->channel, &engine->rail, attr->depth, &attr->channel);
	if (err)
		return err;
	qp->channel.caps = caps_of(&port->limits, attr);
	weft_sendq_init(qp);
	/* An engine that was opened for a shared receive queue has room for that already. */
	qp->reserved = send_entries(qp) + (engine->srq_depth ? 0 : attr->recvq->depth);
	err = weft_hwcq_reserve(engine, qp->reserved, &qp->hwcq);
	if (!err)
		err = create(qp, attr, slim);
	/* A connection's partition comes from rdma_cm. */
	if (!err)
		err = start(qp, port->number, attr->datagram ? port->pkey_index : 0);
	if (err)
		weft_qp_close(qp);
	return err;
}

/* Most devices pin their queues, under the same limit as the cache. */
int weft_qp_open_quietly(struct weft_qp *qp, struct weft_engine *engine,
			 const struct weft_qp_attr *attr, bool slim)
{
	int err = try_open(qp, engine, attr, slim);

	return err == -FI_ENOMEM && weft_cache_trim() ? try_open(qp, engine, attr, slim) : err;
}

void weft_qp_explain_shortage(struct weft_nic *nic, size_t depth)
{
	size_t limit = weft_footprint_limit();

	if (limit == SIZE_MAX || !weft_nic_limits(nic)->pins_queues)
		weft_warn("cannot create a queue pair with %zu send entries on %s: out of memory "
			  "or of queue pairs; check ulimit -l, or ask for smaller queues",
			  depth, weft_nic_name(nic));
	else
		weft_warn("cannot pin a queue pair with %zu send entries on %s: the locked-memory "
			  "limit is %zu KiB and weft has %zu KiB pinned; raise it (ulimit -l)",
			  depth, weft_nic_name(nic), limit / 1024, weft_footprint_total() / 1024);
}

int weft_qp_open(struct weft_qp *qp, struct weft_engine *engine, const struct weft_qp_attr *attr)
{
	int err = weft_qp_open_quietly(qp, engine, attr, false);

	if (err == -FI_ENOMEM)
		weft_qp_explain_shortage(engine->nic, attr->depth);
	return err;
}

/*
 * The largest exponent for which every try, at 4.096 us times two to its power, fits in a third
 * of the peer timeout. That leaves room for the wait until a keepalive, and for devices that take
 * twice the nominal time. A lost last packet stalls for one try, so a long peer timeout adds none.
 */
static uint8_t ack_timeout(void)
{
	uint64_t units = (uint64_t)weft_peer_timeout_ms() * 1000000 / 4096 / (RETRIES + 1) / 3;

	return (uint8_t)weft_min(ACK_TIMEOUT_537_MS, 63 - (size_t)__builtin_clzll(units));
}

int weft_qp_connect(struct weft_qp *qp, struct rdma_cm_id *id, uint8_t reads_in, uint8_t reads_out)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS };
	bool soft_roce = weft_nic_limits(qp->engine->nic)->soft_roce;

	if (qp->channel.error)
		return qp->channel.error;
	for (size_t i = 0; i < weft_count(states); i++) {
		struct ibv_qp_attr attr = { .qp_state = states[i] };
		int mask, err = weft_status_call(rdma_init_qp_attr(id, &attr, &mask));

		if (err)
			return err;
		attr.max_dest_rd_atomic = reads_in;
		attr.max_rd_atomic = reads_out;
		attr.min_rnr_timer = soft_roce ? RNR_DELAY_1280_US : RNR_DELAY_160_US;
		attr.rnr_retry = RNR_FOR_EVER;
		attr.retry_cnt = RETRIES;
		attr.timeout = ack_timeout();
		if (states[i] == IBV_QPS_RTR) {
			qp->first_psn = attr.rq_psn;
			qp->enhanced = weft_ece_take(id, qp->qp);
		}
		err = weft_qp_modify(qp, &attr, mask);
		if (err)
			return err;
		qp->channel.live |= states[i] == IBV_QPS_RTR;
	}
	return 0;
}
