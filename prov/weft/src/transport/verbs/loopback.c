/* Connects a queue pair to itself, and does local peers' atomics through one. */
#include "transport/verbs/loopback.h"
#include "base/log.h"
#include "mem/cache.h"
#include "transport/verbs/sendq.h"
#include "transport/verbs/status.h"
#include <stdlib.h>
#include <unistd.h>

/* A card answers within the spins. Soft-RoCE needs the processor to do so. */
enum { SPINS = 256, SLEEP_US = 20, WAIT_MS = 5000 };

struct weft_loopback {
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct weft_region result;
};

int weft_loopback_locate(struct ibv_qp *qp, const struct weft_port *port, struct weft_far_end *end)
{
	struct ibv_port_attr attr = { 0 };
	int result = ibv_query_port(qp->context, port->number, &attr);

	*end = (struct weft_far_end){ qp->qp_num, attr.lid, .mtu = attr.active_mtu, .reads_in = 1,
				      .reads_out = 1 };
	if (!result)
		result = ibv_query_gid(qp->context, port->number, port->gid_index, &end->gid);
	return weft_status_call(result);
}

int weft_loopback_aim(struct ibv_qp *qp, const struct weft_port *port,
		      const struct weft_far_end *end, unsigned access)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.pkey_index = port->pkey_index,
		.port_num = port->number,
		.qp_access_flags = access,
		.path_mtu = end->mtu,
		.dest_qp_num = end->qp_number,
		.max_dest_rd_atomic = end->reads_in,
		.max_rd_atomic = end->reads_out,
		.min_rnr_timer = 1,
		.timeout = 16,
		.retry_cnt = 6,
		.rnr_retry = 6,
		.ah_attr = { .port_num = port->number,
			     .dlid = end->lid,
			     .is_global = 1,
			     .grh = { .dgid = end->gid,
				      .sgid_index = port->gid_index,
				      .hop_limit = 64 } },
	};
	int result = ibv_modify_qp(
		qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

	attr.qp_state = IBV_QPS_RTR;
	if (!result)
		result = ibv_modify_qp(qp, &attr,
				       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
					       IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
					       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	attr.qp_state = IBV_QPS_RTS;
	if (!result)
		result =
			ibv_modify_qp(qp, &attr,
				      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
					      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
	return weft_status_call(result);
}

int weft_loopback_connect(struct ibv_qp *qp, const struct weft_port *port, unsigned access)
{
	struct weft_far_end itself;
	int err = weft_loopback_locate(qp, port, &itself);

	return err ? err : weft_loopback_aim(qp, port, &itself, access);
}

int weft_loopback_await(struct ibv_cq *cq)
{
	struct weft_stopwatch clock;
	struct ibv_wc wc;
	int count;

	weft_stopwatch_start(&clock);
	for (int spins = 0; !(count = ibv_poll_cq(cq, 1, &wc)); spins++) {
		if (spins < SPINS)
			continue;
		if (weft_stopwatch_read(&clock) >= WAIT_MS)
			return -FI_ETIMEDOUT;
		usleep(SLEEP_US);
	}
	return count == 1 ? weft_status_completion(wc.status, false) : -FI_EIO;
}

void weft_loopback_close(struct weft_nic *nic)
{
	struct weft_loopback *loopback = nic->loopback;

	if (!loopback)
		return;
	if (loopback->qp)
		ibv_destroy_qp(loopback->qp);
	if (loopback->cq)
		ibv_destroy_cq(loopback->cq);
	weft_region_free(&loopback->result);
	free(loopback);
	nic->loopback = NULL;
}

static int open_loopback(struct weft_nic *nic)
{
	struct weft_loopback *loopback = nic->loopback = calloc(1, sizeof(*loopback));
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 2, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};
	int err = loopback ?
			  weft_region_alloc(&loopback->result, &nic->device.pd, sizeof(uint64_t)) :
			  -FI_ENOMEM;

	if (err)
		return err;
	attr.send_cq = attr.recv_cq = loopback->cq = ibv_create_cq(nic->context, 4, NULL, NULL, 0);
	loopback->qp = loopback->cq ? ibv_create_qp(nic->pd, &attr) : NULL;
	if (!loopback->qp)
		return weft_errno();
	return weft_loopback_connect(loopback->qp, &nic->device.port,
				     IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
					     IBV_ACCESS_REMOTE_ATOMIC);
}

static int ensure_loopback(struct weft_nic *nic)
{
	int err = nic->loopback ? 0 : open_loopback(nic);

	if (err == -FI_ENOMEM && weft_cache_trim()) {
		weft_loopback_close(nic);
		err = open_loopback(nic);
	}
	if (err)
		weft_warn("cannot make the queue pair on %s that does local peers' atomics: %s; "
			  "check ulimit -l, or set FI_WEFT_SHM=no",
			  weft_nic_name(nic), fi_strerror(-err));
	return err;
}

static int run(struct weft_loopback *loopback, const struct weft_request *request, uint64_t *old)
{
	struct ibv_sge sge = { loopback->result.start, sizeof(*old), loopback->result.lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };
	int err;

	wr.opcode = weft_sendq_aim(&wr, request);
	err = weft_status_call(ibv_post_send(loopback->qp, &wr, &bad));
	if (!err)
		err = weft_loopback_await(loopback->cq);
	if (!err)
		memcpy(old, (const void *)loopback->result.start, sizeof(*old));
	return err;
}

int weft_loopback_atomic(struct weft_device *device, const struct weft_request *request,
			 uint64_t *old)
{
	struct weft_nic *nic = weft_nic_of(device);
	int err;

	pthread_mutex_lock(&nic->loopback_lock);
	err = ensure_loopback(nic);
	if (!err)
		err = run(nic->loopback, request, old);
	/* An error has broken the pair, so the next atomic makes another. */
	if (err)
		weft_loopback_close(nic);
	pthread_mutex_unlock(&nic->loopback_lock);
	return err;
}
