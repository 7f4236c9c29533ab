/* A device reaches the stand-in's memory, through plain verbs on a queue pair joined to itself. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#include "gpu.h"
#include "harness.h"

TESTS_ARE_OVER(VERBS);

enum {
	LEN = 10000,
	ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
};

/* Soft-RoCE's first GID is link-local, and needs IPv6. */
static struct ibv_global_route route_to_self(struct ibv_context *context)
{
	struct ibv_global_route route = { .hop_limit = 1 };

	for (; route.sgid_index < 8; route.sgid_index++)
		if (!ibv_query_gid(context, 1, route.sgid_index, &route.dgid) &&
		    IN6_IS_ADDR_V4MAPPED((struct in6_addr *)route.dgid.raw))
			return route;
	route.sgid_index = 0;
	CHECK_OK(ibv_query_gid(context, 1, 0, &route.dgid));
	return route;
}

static struct ibv_qp *open_loop(void)
{
	static const int masks[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_qp_init_attr shape = { .cap = { 4, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qp_access_flags = ACCESS,
		.ah_attr = { .is_global = 1, .port_num = 1 },
		.path_mtu = IBV_MTU_1024,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.timeout = 18,
		.retry_cnt = 6,
	};
	struct ibv_context *context;
	struct ibv_qp *qp;

	CHECK(devices && devices[0] && (context = ibv_open_device(devices[0])));
	CHECK(shape.send_cq = shape.recv_cq = ibv_create_cq(context, 8, NULL, NULL, 0));
	CHECK(qp = ibv_create_qp(ibv_alloc_pd(context), &shape));
	attr.ah_attr.grh = route_to_self(context);
	attr.dest_qp_num = qp->qp_num;
	for (size_t i = 0; i < COUNT_OF(masks); i++) {
		attr.qp_state = IBV_QPS_INIT + i;
		CHECK_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[i]));
	}
	return qp;
}

static void move(struct ibv_qp *qp, enum ibv_wr_opcode opcode, void *local, uint32_t lkey,
		 void *remote, uint32_t rkey)
{
	struct ibv_send_wr *bad, request = {
		.sg_list = &(struct ibv_sge){ (uintptr_t)local, LEN, lkey },
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)remote, rkey },
	};
	struct ibv_wc completion;

	CHECK_OK(ibv_post_send(qp, &request, &bad));
	WAIT_UNTIL(ibv_poll_cq(qp->send_cq, 1, &completion));
	CHECK_EQ(completion.status, IBV_WC_SUCCESS);
}

static struct ibv_mr *by_dmabuf(struct ibv_pd *pd, void *memory, int access)
{
	uint64_t offset;
	int fd = gpu_dmabuf(memory, LEN, &offset);
	struct ibv_mr *mr = ibv_reg_dmabuf_mr(pd, offset, LEN, (uintptr_t)memory, fd, access);

	close(fd);
	return mr;
}

TEST(a_device_reaches_memory_registered_either_way)
{
	struct ibv_qp *qp = open_loop();
	void *a = gpu_alloc(LEN), *b = gpu_alloc(LEN);
	struct ibv_mr *peer = ibv_reg_mr(qp->pd, a, LEN, ACCESS);
	struct ibv_mr *dmabuf = by_dmabuf(qp->pd, b, ACCESS);

	CHECK(peer && dmabuf);
	pattern_fill(gpu_view(a), LEN, 1);
	move(qp, IBV_WR_RDMA_WRITE, a, peer->lkey, b, dmabuf->rkey);
	CHECK_PATTERN(gpu_view(b), LEN, 1);
	pattern_fill(gpu_view(a), LEN, 2);
	move(qp, IBV_WR_RDMA_READ, b, dmabuf->lkey, a, peer->rkey);
	CHECK_PATTERN(gpu_view(b), LEN, 2);
	CHECK(gpu_counts().peer_registrations == 1 && gpu_counts().dmabuf_registrations == 1);
	CHECK_OK(ibv_dereg_mr(peer));
	CHECK_OK(ibv_dereg_mr(dmabuf));
	CHECK_EQ(gpu_counts().regions, 0);
}

TEST(each_way_of_registering_can_be_taken_away)
{
	struct ibv_pd *pd = open_loop()->pd;
	void *memory = gpu_alloc(LEN);

	CHECK(!by_dmabuf(pd, memory, ACCESS | IBV_ACCESS_MW_BIND) && errno == EINVAL);
	gpu_imitate("no-peer-memory");
	CHECK(!ibv_reg_mr(pd, memory, LEN, ACCESS) && errno == EFAULT);
	CHECK(by_dmabuf(pd, memory, ACCESS));
	gpu_imitate("no-peer-memory=0,no-dmabuf");
	CHECK(ibv_reg_mr(pd, memory, LEN, ACCESS));
	CHECK(!by_dmabuf(pd, memory, ACCESS) && errno == EOPNOTSUPP);
}
