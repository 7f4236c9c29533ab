/* Opens queue pairs, and posts to them. */
#include "support.h"

enum {
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	DEPTH = 16,
};

struct ibv_qp *end_create_qp(struct end *end)
{
	struct ibv_qp_init_attr attributes = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = end->srq,
		.cap = { DEPTH, end->srq ? 0 : DEPTH, 2, end->srq ? 0 : 2, 128 },
		.qp_type = end->shape.datagram ? IBV_QPT_UD : IBV_QPT_RC,
		.sq_sig_all = end->shape.signals_all,
	};

	return ibv_create_qp(end->pd, &attributes);
}

struct end *end_open(const struct shape *shape)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct end *end = calloc(1, sizeof(*end));
	struct ibv_port_attr port;
	char name[16];

	CHECK(end && devices);
	end->shape = *shape;
	snprintf(name, sizeof(name), "mlx5_%u", shape->device);
	for (struct ibv_device **device = devices; *device; device++)
		if (!strcmp((*device)->name, name))
			end->context = ibv_open_device(*device);
	ibv_free_device_list(devices);
	CHECK(end->context);
	CHECK_OK(ibv_query_port(end->context, 1, &port));
	end->lid = port.lid;
	CHECK(end->pd = ibv_alloc_pd(end->context));
	CHECK(end->channel = ibv_create_comp_channel(end->context));
	CHECK(end->cq =
		      ibv_create_cq(end->context, shape->cq_entries ?: 63, NULL, end->channel, 0));
	if (shape->shared)
		CHECK(end->srq = ibv_create_srq(
			      end->pd, &(struct ibv_srq_init_attr){ .attr = { DEPTH, 1, 0 } }));
	CHECK(end->qp = end_create_qp(end));
	CHECK(end->memory = aligned_alloc(4096, MEMORY_SIZE));
	memset(end->memory, 0, MEMORY_SIZE);
	CHECK(end->mr = ibv_reg_mr(end->pd, end->memory, MEMORY_SIZE,
				   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_ACCESS));
	return end;
}

void end_connect(struct end *end, uint16_t lid, uint32_t qp_number)
{
	static const int reliable[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC,
	};
	static const int datagram[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0,
					IBV_QP_SQ_PSN };
	struct ibv_qp_attr attributes = {
		.port_num = 1,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_ACCESS,
		.ah_attr = { .dlid = lid, .port_num = 1 },
		.path_mtu = IBV_MTU_4096,
		.dest_qp_num = qp_number,
		.max_dest_rd_atomic = 4,
		.max_rd_atomic = 4,
		.min_rnr_timer = 12,
		.timeout = 10,
		.retry_cnt = 6,
		.rnr_retry = end->shape.no_rnr_retry ? 0 : RNR_FOR_EVER,
	};

	for (int step = 0; step < 3; step++) {
		attributes.qp_state = IBV_QPS_INIT + step;
		CHECK_OK(ibv_modify_qp(end->qp, &attributes,
				       IBV_QP_STATE |
					       (end->shape.datagram ? datagram : reliable)[step]));
	}
}

struct ends ends_join(struct end *a, struct end *b)
{
	end_connect(a, b->lid, b->qp->qp_num);
	end_connect(b, a->lid, a->qp->qp_num);
	return (struct ends){ a, b };
}

void post(struct end *end, size_t length, struct ibv_send_wr *request)
{
	struct ibv_sge piece = { (uintptr_t)end->memory, length, end->mr->lkey };
	struct ibv_send_wr copy = *request, *bad;

	if (!copy.sg_list && length) {
		copy.sg_list = &piece;
		copy.num_sge = 1;
	}
	CHECK_OK(ibv_post_send(end->qp, &copy, &bad));
}

void post_receive(struct end *end, size_t offset, size_t length)
{
	struct ibv_sge piece = { (uintptr_t)end->memory + offset, length, end->mr->lkey };
	struct ibv_recv_wr request = { .wr_id = offset, .sg_list = &piece, .num_sge = 1 }, *bad;

	CHECK_OK(end->srq ? ibv_post_srq_recv(end->srq, &request, &bad) :
			    ibv_post_recv(end->qp, &request, &bad));
}

struct ibv_wc next_completion(struct end *end, enum ibv_wc_status status)
{
	struct ibv_wc completion;
	int count;

	WAIT_UNTIL((count = ibv_poll_cq(end->cq, 1, &completion)));
	CHECK_EQ(count, 1);
	CHECK_EQ(completion.status, status);
	return completion;
}

void expect_async(struct end *end, enum ibv_event_type type)
{
	struct ibv_async_event event;

	WAIT_UNTIL(is_readable(end->context->async_fd));
	CHECK_OK(ibv_get_async_event(end->context, &event));
	CHECK_EQ(event.event_type, type);
	ibv_ack_async_event(&event);
}

bool is_idle(struct end *end)
{
	struct ibv_wc completion;

	settle();
	return !ibv_poll_cq(end->cq, 1, &completion);
}

static uint8_t byte_at(size_t offset, unsigned int seed)
{
	return (offset + seed) % 251 + 1;
}

void fill(uint8_t *data, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		data[i] = byte_at(i, seed);
}

bool is_filled(const uint8_t *data, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		if (data[i] != byte_at(i, seed))
			return false;
	return true;
}
