/* Raw verbs, the floor: one RC pair, inline data, no protocol. */
#include "probe.h"

#include <infiniband/verbs.h>
#include <string.h>

enum {
	PORT = 1,
	ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
};

static struct ibv_qp *qp[2];
static struct ibv_cq *cq[2];
static struct ibv_mr *mr;

/* The path to the port itself: by LID on InfiniBand, by the first IPv4 GID on Ethernet. */
static struct ibv_ah_attr path_to_self(struct ibv_context *device, const struct ibv_port_attr *port)
{
	struct ibv_ah_attr path = { .dlid = port->lid, .port_num = PORT, .grh.hop_limit = 1 };

	if (port->link_layer != IBV_LINK_LAYER_ETHERNET)
		return path;
	path.is_global = 1;
	for (;; path.grh.sgid_index++) {
		MUST(ibv_query_gid(device, PORT, path.grh.sgid_index, &path.grh.dgid));
		if (!path.grh.dgid.global.subnet_prefix && path.grh.dgid.global.interface_id)
			return path;
	}
}

static void connect_qp(struct ibv_qp *from, const struct ibv_qp *to)
{
	struct ibv_port_attr port;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.qp_access_flags = ACCESS,
		.dest_qp_num = to->qp_num,
		.max_rd_atomic = BURST,
		.max_dest_rd_atomic = BURST,
		.min_rnr_timer = 12,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	MUST(ibv_query_port(from->context, PORT, &port));
	attr.path_mtu = port.active_mtu;
	attr.ah_attr = path_to_self(from->context, &port);
	MUST(ibv_modify_qp(from, &attr,
			   IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	MUST(ibv_modify_qp(from, &attr,
			   IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				   IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				   IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(ibv_modify_qp(from, &attr,
			   IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				   IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void open_pair(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *device;
	struct ibv_pd *pd;

	MUST(!devices || !devices[0]);
	MUST(!(device = ibv_open_device(devices[0])));
	MUST(!(pd = ibv_alloc_pd(device)));
	MUST(!(mr = ibv_reg_mr(pd, mem, sizeof(mem), ACCESS)));
	for (int i = 0; i < 2; i++) {
		struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC,
						 .cap = { 128, 128, 1, 1, 64 } };

		MUST(!(cq[i] = ibv_create_cq(device, 256, NULL, NULL, 0)));
		attr.send_cq = attr.recv_cq = cq[i];
		MUST(!(qp[i] = ibv_create_qp(pd, &attr)));
	}
	connect_qp(qp[0], qp[1]);
	connect_qp(qp[1], qp[0]);
}

ALWAYS_INLINE void post_receives(enum op op, struct ibv_sge *sge, int count)
{
	struct ibv_recv_wr wr = { .sg_list = sge, .num_sge = 1 }, *bad;

	for (int i = 0; op <= SEND && i < count; i++) {
		sge->addr = (uintptr_t)&mem[RECEIVED][i];
		MUST(ibv_post_recv(qp[1], &wr, &bad));
	}
}

/* Of the injects only the last is signalled, to reclaim the queue. */
ALWAYS_INLINE void fill(struct ibv_send_wr *wr, struct ibv_sge *sge, enum op op, int i, int count)
{
	sge->addr = (uintptr_t)&mem[op == FETCH_ADD ? FETCHED : SOURCE][i];
	wr->opcode = IBV_WR_SEND;
	wr->send_flags = IBV_SEND_INLINE;
	if (op == WRITE) {
		wr->opcode = IBV_WR_RDMA_WRITE;
		wr->wr.rdma.remote_addr = (uintptr_t)&mem[TARGET][i];
		wr->wr.rdma.rkey = mr->rkey;
	} else if (op == FETCH_ADD) {
		wr->opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
		wr->send_flags = 0;
		wr->wr.atomic.remote_addr = (uintptr_t)&mem[TARGET][i];
		wr->wr.atomic.rkey = mr->rkey;
		wr->wr.atomic.compare_add = 1;
	}
	if (i == count - 1 || op != INJECT)
		wr->send_flags |= IBV_SEND_SIGNALED;
}

ALWAYS_INLINE void post_each(enum op op, int count)
{
	struct ibv_sge sge = { .length = 8, .lkey = mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	post_receives(op, &sge, count);
	for (int i = 0; i < count; i++) {
		fill(&wr, &sge, op, i, count);
		MUST(ibv_post_send(qp[0], &wr, &bad));
	}
}

static void post_burst(enum op op)
{
	post_each(op, BURST);
}

static void post_one(enum op op)
{
	post_each(op, 1);
}

static void post_chain(enum op op)
{
	static struct ibv_send_wr wr[BURST];
	struct ibv_send_wr *bad;
	struct ibv_sge sge[BURST];

	for (int i = 0; i < BURST; i++)
		sge[i] = (struct ibv_sge){ .length = 8, .lkey = mr->lkey };
	post_receives(op, &sge[0], BURST);
	for (int i = 0; i < BURST; i++) {
		wr[i].next = i + 1 < BURST ? &wr[i + 1] : NULL;
		wr[i].sg_list = &sge[i];
		wr[i].num_sge = 1;
		fill(&wr[i], &sge[i], op, i, BURST);
	}
	MUST(ibv_post_send(qp[0], wr, &bad));
}

static void reap(int tx_count, int rx_count)
{
	int left[2] = { tx_count ? tx_count : 1, rx_count };
	struct ibv_wc wc[BURST];

	do {
		for (int side = 1; side >= 0; side--) {
			int n = ibv_poll_cq(cq[side], BURST, wc);

			for (int i = 0; i < n; i++)
				MUST(wc[i].status);
			left[side] -= n;
		}
	} while (left[0] > 0 || left[1] > 0);
}

static void poll_empty(int times)
{
	struct ibv_wc wc[BURST];

	for (int i = 0; i < times; i++)
		MUST(ibv_poll_cq(cq[1], BURST, wc));
}

const struct stack *stack_find(const char *name)
{
	static const struct stack raw = {
		.open_pair = open_pair,
		.post_burst = post_burst,
		.post_one = post_one,
		.post_chain = post_chain,
		.reap = reap,
		.poll_empty = poll_empty,
		.last_op = FETCH_ADD,
	};

	return strcmp(name, "raw") ? NULL : &raw;
}
