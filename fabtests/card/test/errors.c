/* Requests that end in errors, and commands that are refused. */
#include <sys/mman.h>

#include "support.h"

static void expect_access_error(struct ends ends, enum ibv_wr_opcode opcode, void *address,
				uint32_t key)
{
	fill(ends.a->memory, 8, 1);
	RDMA_WR(ends.a, opcode, 8, address, key);
	COMPLETION(ends.a, IBV_WC_REM_ACCESS_ERR);
	EXPECT_ASYNC(ends.b, IBV_EVENT_QP_ACCESS_ERR);
	CHECK(!is_filled(address, 1, 1));
}

TEST(remote_key_must_be_current_and_cover_the_access)
{
	struct ends ends;
	uint32_t key;

	ON_CARD("");
	ends = ENDS();
	expect_access_error(ends, IBV_WR_RDMA_WRITE, ends.b->memory, ends.b->mr->rkey ^ 1);
	ends = ENDS();
	expect_access_error(ends, IBV_WR_RDMA_WRITE, ends.b->memory + MEMORY_SIZE - 7,
			    ends.b->mr->rkey);
	ends = ENDS();
	key = ibv_reg_mr(ends.b->pd, ends.b->memory, 8, IBV_ACCESS_REMOTE_READ)->rkey;
	expect_access_error(ends, IBV_WR_RDMA_WRITE, ends.b->memory, key);
	ends = ENDS();
	key = ibv_reg_mr(ibv_alloc_pd(ends.b->context), ends.b->memory, 8, IBV_ACCESS_REMOTE_READ)
		      ->rkey;
	expect_access_error(ends, IBV_WR_RDMA_READ, ends.b->memory, key);
	ends = ENDS();
	key = ends.b->mr->rkey;
	CHECK_OK(ibv_dereg_mr(ends.b->mr));
	expect_access_error(ends, IBV_WR_RDMA_READ, ends.b->memory, key);
}

TEST(bad_local_key_fails_its_request_and_flushes_the_rest)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS();
	post_receive(ends.a, 64, 8);
	POST_WR(ends.a, MEMORY_SIZE + 1, .wr_id = 1, .opcode = IBV_WR_SEND);
	CHECK_EQ(COMPLETION(ends.a, IBV_WC_LOC_PROT_ERR).wr_id, 1);
	CHECK_EQ(COMPLETION(ends.a, IBV_WC_WR_FLUSH_ERR).wr_id, 64);
	POST_WR(ends.a, 8, .wr_id = 2, .opcode = IBV_WR_SEND);
	CHECK_EQ(COMPLETION(ends.a, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
	post_receive(ends.a, 128, 8);
	CHECK_EQ(COMPLETION(ends.a, IBV_WC_WR_FLUSH_ERR).wr_id, 128);
}

TEST(receive_that_is_too_short_fails_both_ends)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS();
	post_receive(ends.b, 0, 99);
	SEND_WR(ends.a, 100);
	COMPLETION(ends.a, IBV_WC_REM_INV_REQ_ERR);
	COMPLETION(ends.b, IBV_WC_LOC_LEN_ERR);
}

TEST(unaligned_atomic_is_an_invalid_request)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS();
	POST_WR(ends.a, 8, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		.wr.atomic = { (uintptr_t)ends.b->memory + 4, 1, 0, ends.b->mr->rkey });
	COMPLETION(ends.a, IBV_WC_REM_INV_REQ_ERR);
}

TEST(retries_run_out)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS(.no_rnr_retry = true);
	SEND_WR(ends.a, 8);
	COMPLETION(ends.a, IBV_WC_RNR_RETRY_EXC_ERR);
	SEND_WR(ends.b, 8);
	COMPLETION(ends.b, IBV_WC_RETRY_EXC_ERR);
}

TEST(cut_link_fails_transfers_and_is_announced)
{
	struct ibv_port_attr port;
	struct ends ends;

	ON_CARD("--ports 2");
	ends = ends_join(END(.device = 0), END(.device = 1));
	card_control("--link-down 192.0.2.2");
	EXPECT_ASYNC(ends.b, IBV_EVENT_PORT_ERR);
	CHECK_OK(ibv_query_port(ends.b->context, 1, &port));
	CHECK_EQ(port.state, IBV_PORT_DOWN);
	RDMA_WR(ends.a, IBV_WR_RDMA_READ, 8, ends.b->memory, ends.b->mr->rkey);
	COMPLETION(ends.a, IBV_WC_RETRY_EXC_ERR);
	card_control("--link-up 192.0.2.2");
	EXPECT_ASYNC(ends.b, IBV_EVENT_PORT_ACTIVE);
	ends = ends_join(END(.device = 0), END(.device = 1));
	RDMA_WR(ends.a, IBV_WR_RDMA_READ, 8, ends.b->memory, ends.b->mr->rkey);
	COMPLETION(ends.a, IBV_WC_SUCCESS);
}

static void enlarge(struct end *end, size_t length, int byte)
{
	CHECK(end->memory = malloc(length));
	memset(end->memory, byte, length);
	end->mr = ibv_reg_mr(end->pd, end->memory, length, IBV_ACCESS_LOCAL_WRITE);
	if (!end->mr)
		test_skip("it needs a higher ulimit -l");
}

/* Returns false if the message was quicker than the end of its sender. */
static bool cut_off_message(struct ends ends)
{
	const size_t length = 32 * MIB;

	enlarge(ends.a, length, 1);
	enlarge(ends.b, length, 0);
	post_receive(ends.b, 0, length);
	SEND_WR(ends.a, length);
	CHECK_OK(ibv_destroy_qp(ends.a->qp));
	CHECK_EQ(ends.b->memory[0], 1);
	return !ends.b->memory[length - 1];
}

TEST(receive_is_held_while_its_message_is_cut_off_and_then_flushed)
{
	struct ends ends;

	ON_CARD("");
	WAIT_UNTIL(cut_off_message(ends = ENDS(.shared = true)));
	CHECK(is_idle(ends.b));
	CHECK_OK(ibv_modify_qp(ends.b->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			       IBV_QP_STATE));
	COMPLETION(ends.b, IBV_WC_WR_FLUSH_ERR);
}

TEST(commands_out_of_order_are_refused)
{
	struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_RTR, .port_num = 1 };
	struct end *end;

	ON_CARD("");
	end = END(.shared = true);
	CHECK_EQ(ibv_modify_qp(end->qp, &attributes, IBV_QP_STATE), EINVAL);
	attributes.qp_state = IBV_QPS_INIT;
	CHECK_EQ(ibv_modify_qp(end->qp, &attributes, IBV_QP_STATE | IBV_QP_PORT), EINVAL);
	CHECK_EQ(ibv_destroy_cq(end->cq), EBUSY);
	CHECK_EQ(ibv_destroy_srq(end->srq), EBUSY);
	CHECK_EQ(ibv_dealloc_pd(end->pd), EBUSY);
}

TEST(only_memory_that_can_be_pinned_is_registered)
{
	uint8_t *pages = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct end *end;

	ON_CARD("");
	end = END();
	CHECK(ibv_reg_mr(end->pd, pages, 8192, 0));
	CHECK(!ibv_reg_mr(end->pd, pages, 8192, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);
	CHECK_OK(mprotect(pages + 4096, 4096, PROT_NONE));
	CHECK(!ibv_reg_mr(end->pd, pages, 4097, 0) && errno == EFAULT);
}

TEST(shared_queues_can_be_taken_away)
{
	struct ibv_device_attr device;
	struct end *end;

	ON_CARD("--no-srq");
	end = END();
	CHECK_OK(ibv_query_device(end->context, &device));
	CHECK_EQ(device.max_srq, 0);
	CHECK(!ibv_create_srq(end->pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1, 0 } }));
}
