/* Connects to the provider by hand, and sends and receives raw packets. */
#include "rogue.h"

#include <fcntl.h>

void bytes_set(struct bytes *bytes, size_t offset, uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		bytes->data[offset + i] = (uint8_t)(value >> 8 * i);
}

void bytes_add(struct bytes *bytes, uint64_t value, size_t size)
{
	bytes_set(bytes, bytes->len, value, size);
	bytes->len += size;
}

uint64_t bytes_get(const struct bytes *bytes, size_t offset, size_t size)
{
	uint64_t value = 0;

	while (size--)
		value = value << 8 | bytes->data[offset + size];
	return value;
}

struct bytes rogue_greeting(void)
{
	static uint64_t instance;
	struct bytes bytes = { .data = { 'w', 0x11, test_kind == RDM ? 3 : test_kind, 0 },
			       .len = 4 };

	if (test_kind & MATCHING) {
		bytes_add(&bytes, ROGUE_BUFFER, 4);
		bytes_add(&bytes, 64 * KIB, 4);
		bytes_add(&bytes, 128, 2);
		bytes_add(&bytes, 0, 2);
	}
	if (test_kind == RDM) {
		bytes_add(&bytes, ++instance, 8);
		bytes_add(&bytes, 1, 4);
		bytes_add(&bytes, ROGUE_PORT, 2);
		bytes_add(&bytes, 0, 2);
	}
	return bytes;
}

static struct window beacon_in(const struct rdma_conn_param *param)
{
	struct bytes bytes = { .len = param->private_data_len };

	memcpy(bytes.data, param->private_data, bytes.len);
	return (struct window){ bytes_get(&bytes, bytes.len - 12, 8),
				bytes_get(&bytes, bytes.len - 4, 4) };
}

static void add_beacon(struct rogue *rogue, struct bytes *greeting)
{
	uint8_t *byte = &rogue->memory[ROGUE_RECEIVES][ROGUE_BUFFER - 1];

	rogue->beacon = ibv_reg_mr(rogue->pd, byte, 1, IBV_ACCESS_REMOTE_READ);
	CHECK(rogue->beacon);
	bytes_add(greeting, (uintptr_t)byte, 8);
	bytes_add(greeting, rogue->beacon->rkey, 4);
}

void rogue_expect(struct rogue *rogue, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	WAIT_UNTIL(!rdma_get_cm_event(rogue->channel, &event));
	/* A connection that is dropped before its other end has seen it established is rejected. */
	if (event->event != type &&
	    (type != RDMA_CM_EVENT_DISCONNECTED || event->event != RDMA_CM_EVENT_REJECTED))
		FAIL("the rogue got %s, not %s", rdma_event_str(event->event),
		     rdma_event_str(type));
	if (type == RDMA_CM_EVENT_ESTABLISHED && device_is_iwarp())
		rogue->their_beacon = beacon_in(&event->param.conn);
	rdma_ack_cm_event(event);
}

static void post_buffer(struct rogue *rogue, uint64_t index)
{
	struct ibv_sge sge = { (uintptr_t)rogue->memory[index], ROGUE_BUFFER, rogue->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = index, .sg_list = &sge, .num_sge = 1 }, *bad;

	CHECK_EQ(ibv_post_recv(rogue->id->qp, &wr, &bad), 0);
}

static void make_queues(struct rogue *rogue)
{
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC,
					 .cap = { 4, ROGUE_RECEIVES, 1, 1, 0 } };

	/* librdmacm's context may be one that the runner opened, which is no use after a fork. */
	rogue->id->verbs = ibv_open_device(rogue->id->verbs->device);
	CHECK(rogue->id->verbs);
	rogue->pd = ibv_alloc_pd(rogue->id->verbs);
	CHECK(rogue->pd);
	init.send_cq = rogue->send_cq = ibv_create_cq(rogue->id->verbs, 8, NULL, NULL, 0);
	init.recv_cq = rogue->recv_cq = ibv_create_cq(rogue->id->verbs, 64, NULL, NULL, 0);
	CHECK(init.send_cq && init.recv_cq);
	CHECK_EQ(rdma_create_qp(rogue->id, rogue->pd, &init), 0);
	rogue->mr =
		ibv_reg_mr(rogue->pd, rogue->memory, sizeof(rogue->memory), IBV_ACCESS_LOCAL_WRITE);
	CHECK(rogue->mr);
	for (uint64_t i = 1; i <= ROGUE_RECEIVES; i++)
		post_buffer(rogue, i);
}

struct rogue *rogue_ask(struct node *victim, const struct bytes *greeting)
{
	struct bytes data = *greeting;
	struct rdma_conn_param param = { .private_data = data.data,
					 .responder_resources = 1,
					 .initiator_depth = 1,
					 .retry_count = 3,
					 .rnr_retry_count = 7 };
	struct address address = node_address(victim);
	struct rogue *rogue = calloc(1, sizeof(*rogue));
	uint8_t ack_timeout = 16;

	CHECK(rogue);
	rogue->channel = rdma_create_event_channel();
	CHECK(rogue->channel);
	CHECK_EQ(fcntl(rogue->channel->fd, F_SETFL, O_NONBLOCK), 0);
	CHECK_EQ(rdma_create_id(rogue->channel, &rogue->id, NULL, RDMA_PS_TCP), 0);
	CHECK_EQ(rdma_set_option(rogue->id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
				 &ack_timeout, sizeof(ack_timeout)),
		 0);
	CHECK_EQ(rdma_resolve_addr(rogue->id, NULL, &address.any, 30000), 0);
	rogue_expect(rogue, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK_EQ(rdma_resolve_route(rogue->id, 30000), 0);
	rogue_expect(rogue, RDMA_CM_EVENT_ROUTE_RESOLVED);
	make_queues(rogue);
	if (device_is_iwarp())
		add_beacon(rogue, &data);
	param.private_data_len = (uint8_t)data.len;
	CHECK_EQ(rdma_connect(rogue->id, &param), 0);
	return rogue;
}

static void accept_request(struct node *node)
{
	struct fi_info *request = expect_event(node, FI_CONNREQ).info;

	node_open_ep(node, request);
	fi_freeinfo(request);
	CHECK_OK(fi_accept(node->ep, NULL, 0));
}

struct rogue *rogue_connect(struct node *node)
{
	struct bytes greeting = rogue_greeting();
	struct rogue *rogue = rogue_ask(node, &greeting);
	struct address address = node_address(node);

	if (node_is(node, CONNECTED))
		accept_request(node);
	rogue_expect(rogue, RDMA_CM_EVENT_ESTABLISHED);
	if (device_is_iwarp())
		CHECK(rogue_send(rogue, (struct packet){ .type = READY }));
	if (node_is(node, CONNECTED)) {
		expect_event(node, FI_CONNECTED);
	} else {
		address.in.sin_port = htons(ROGUE_PORT);
		node_dial(node, &address);
	}
	return rogue;
}

void rogue_close(struct rogue *rogue)
{
	rdma_destroy_qp(rogue->id);
	ibv_dereg_mr(rogue->mr);
	if (rogue->beacon)
		ibv_dereg_mr(rogue->beacon);
	ibv_destroy_cq(rogue->send_cq);
	ibv_destroy_cq(rogue->recv_cq);
	ibv_dealloc_pd(rogue->pd);
	ibv_close_device(rogue->id->verbs);
	rdma_destroy_id(rogue->id);
	rdma_destroy_event_channel(rogue->channel);
	free(rogue);
}

/* Soft-iWARP flushes nothing that is posted after that. */
static bool has_failed_iwarp(struct rogue *rogue)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	return device_is_iwarp() && !ibv_query_qp(rogue->id->qp, &attr, IBV_QP_STATE, &init) &&
	       attr.qp_state != IBV_QPS_RTS;
}

/* Soft-iWARP overlooks what comes while it accepts, until more does. */
static void prod(struct rogue *rogue)
{
	struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_RDMA_WRITE };

	ibv_post_send(rogue->id->qp, &wr, &bad);
}

static bool await_completion(struct rogue *rogue)
{
	double last_sent = seconds_now();
	struct ibv_wc wc;

	for (struct waiter waiter = { 0 };; waiter_step(&waiter, "the rogue's completion")) {
		bool failed = has_failed_iwarp(rogue);

		if (ibv_poll_cq(rogue->send_cq, 1, &wc))
			return wc.status == IBV_WC_SUCCESS;
		if (failed)
			return false;
		if (device_is_iwarp() && seconds_now() > last_sent + 1) {
			prod(rogue);
			last_sent = seconds_now();
		}
	}
}

static bool post(struct rogue *rogue, enum ibv_wr_opcode opcode, size_t len, struct window window)
{
	struct ibv_sge sge = { (uintptr_t)rogue->memory[0], (uint32_t)len, rogue->mr->lkey };
	struct ibv_send_wr *bad, wr = { .opcode = opcode,
					.sg_list = &sge,
					.num_sge = len != 0,
					.send_flags = IBV_SEND_SIGNALED,
					.wr.rdma = { window.addr, (uint32_t)window.key } };

	if (ibv_post_send(rogue->id->qp, &wr, &bad)) {
		CHECK(device_is_iwarp());
		return false;
	}
	return await_completion(rogue);
}

/* On iWARP only a read is acknowledged. */
bool rogue_post(struct rogue *rogue, enum ibv_wr_opcode opcode, size_t len, struct window window)
{
	return post(rogue, opcode, len, window) &&
	       (!device_is_iwarp() || opcode == IBV_WR_RDMA_READ ||
		post(rogue, IBV_WR_RDMA_READ, 1, rogue->their_beacon));
}

bool rogue_send(struct rogue *rogue, struct packet packet)
{
	struct bytes bytes = { .data = { packet.type, packet.flags }, .len = 2 };

	bytes_add(&bytes, packet.segments, 2);
	bytes_add(&bytes, packet.number, 4);
	bytes_add(&bytes, packet.word, 8);
	if (packet.type == OFFER)
		bytes_add(&bytes, packet.total, 8);
	if (packet.segment.len) {
		bytes_add(&bytes, packet.segment.addr, 8);
		bytes_add(&bytes, packet.segment.len, 8);
		bytes_add(&bytes, packet.segment.key, 8);
	}
	memset(bytes.data + bytes.len, 1, packet.body);
	bytes.len = packet.cut ?: bytes.len + packet.body;
	memcpy(rogue->memory[0], bytes.data, bytes.len);
	return rogue_post(rogue, IBV_WR_SEND, bytes.len, (struct window){ 0 });
}

struct bytes rogue_receive(struct rogue *rogue, uint8_t type)
{
	struct bytes bytes;
	struct ibv_wc wc;

	do {
		WAIT_UNTIL(ibv_poll_cq(rogue->recv_cq, 1, &wc) == 1);
		CHECK_EQ(wc.status, IBV_WC_SUCCESS);
		bytes.len = wc.byte_len;
		memcpy(bytes.data, rogue->memory[wc.wr_id], sizeof(bytes.data));
		post_buffer(rogue, wc.wr_id);
	} while (bytes.data[0] != type);
	return bytes;
}
