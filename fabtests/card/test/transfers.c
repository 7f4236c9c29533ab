/* Transfers that succeed. */
#include "support.h"

static void send_each_size(struct ends ends)
{
	for (size_t length = 0; length < MEMORY_SIZE; length += 1 + length / 8) {
		fill(ends.a->memory, length, length);
		post_receive(ends.b, 0, MEMORY_SIZE);
		POST_WR(ends.a, length, .opcode = IBV_WR_SEND,
			.send_flags = IBV_SEND_SIGNALED | (length <= 128 ? IBV_SEND_INLINE : 0));
		COMPLETION(ends.a, IBV_WC_SUCCESS);
		CHECK_EQ(COMPLETION(ends.b, IBV_WC_SUCCESS).byte_len, length);
		CHECK(is_filled(ends.b->memory, length, length));
	}
}

TEST(sends_of_each_size_arrive_as_the_rings_wrap)
{
	ON_CARD("");
	send_each_size(ENDS());
	send_each_size(ENDS(.shared = true));
}

TEST(doorbells_ring_without_blueflame)
{
	ON_CARD("");
	CHECK_OK(setenv("MLX5_SHUT_UP_BF", "1", 1));
	send_each_size(ENDS());
}

TEST(short_message_reaches_its_buffer_only_when_polled)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS();
	for (size_t length = 32; length <= 33; length++) {
		fill(ends.a->memory, length, length);
		post_receive(ends.b, 0, 100);
		SEND_WR(ends.a, length);
		COMPLETION(ends.a, IBV_WC_SUCCESS);
		CHECK_EQ(is_filled(ends.b->memory, length, length), length > 32);
		COMPLETION(ends.b, IBV_WC_SUCCESS);
		CHECK(is_filled(ends.b->memory, length, length));
	}
}

TEST(short_read_comes_in_the_completion_if_all_are_signalled)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS(.signals_all = true);
	fill(ends.b->memory, 20, 1);
	RDMA_WR(ends.a, IBV_WR_RDMA_READ, 20, ends.b->memory, ends.b->mr->rkey);
	settle();
	CHECK_EQ(ends.a->memory[0], 0);
	COMPLETION(ends.a, IBV_WC_SUCCESS);
	CHECK(is_filled(ends.a->memory, 20, 1));
}

TEST(write_with_immediate_data_takes_a_receive)
{
	struct ibv_wc arrival;
	struct ends ends;

	ON_CARD("");
	ends = ENDS();
	fill(ends.a->memory, 5000, 1);
	post_receive(ends.b, 64, 0);
	POST_WR(ends.a, 5000, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .imm_data = 42,
		.wr.rdma = { (uintptr_t)ends.b->memory + 3, ends.b->mr->rkey });
	arrival = COMPLETION(ends.b, IBV_WC_SUCCESS);
	CHECK(arrival.opcode == IBV_WC_RECV_RDMA_WITH_IMM && arrival.wr_id == 64);
	CHECK(arrival.imm_data == 42 && arrival.byte_len == 5000);
	CHECK(is_filled(ends.b->memory + 3, 5000, 1));
	CHECK(is_idle(ends.a));
}

static uint64_t atomic(struct ends ends, enum ibv_wr_opcode opcode, uint64_t operand, uint64_t swap)
{
	POST_WR(ends.a, 8, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED,
		.wr.atomic = { (uintptr_t)ends.b->memory, operand, swap, ends.b->mr->rkey });
	COMPLETION(ends.a, IBV_WC_SUCCESS);
	return *(uint64_t *)ends.a->memory;
}

TEST(atomics_add_and_swap_in_host_order)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS();
	*(uint64_t *)ends.b->memory = 0xff;
	CHECK_EQ(atomic(ends, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0), 0xff);
	CHECK_EQ(atomic(ends, IBV_WR_ATOMIC_CMP_AND_SWP, 0xff, 5), 0x100);
	CHECK_EQ(atomic(ends, IBV_WR_ATOMIC_CMP_AND_SWP, 0x100, 6), 0x100);
	CHECK_EQ(*(uint64_t *)ends.b->memory, 6);
}

static void send_datagram(struct ends ends, uint32_t qkey)
{
	struct ibv_ah_attr path = { .dlid = ends.b->lid, .port_num = 1, .is_global = 1 };

	POST_WR(ends.a, 100, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { ibv_create_ah(ends.a->pd, &path), ends.b->qp->qp_num, qkey });
	COMPLETION(ends.a, IBV_WC_SUCCESS);
}

TEST(datagram_needs_a_receive_and_the_qkey_and_names_its_sender)
{
	struct ibv_wc arrival;
	struct ends ends;
	union ibv_gid gid;

	ON_CARD("--ports 2");
	ends = ends_join(END(.datagram = true, .device = 1), END(.datagram = true));
	fill(ends.a->memory, 100, 1);
	send_datagram(ends, QKEY);
	post_receive(ends.b, 0, 140);
	send_datagram(ends, QKEY + 1);
	CHECK(is_idle(ends.b));
	send_datagram(ends, QKEY);
	arrival = COMPLETION(ends.b, IBV_WC_SUCCESS);
	CHECK(arrival.byte_len == 140 && arrival.wc_flags & IBV_WC_GRH);
	CHECK(arrival.slid == 2 && arrival.src_qp == ends.a->qp->qp_num);
	CHECK_OK(ibv_query_gid(ends.a->context, 1, 0, &gid));
	CHECK(!memcmp(&((struct ibv_grh *)ends.b->memory)->sgid, &gid, sizeof(gid)));
	CHECK(is_filled(ends.b->memory + 40, 100, 1));
}

TEST(gid_finds_a_port_without_its_lid)
{
	struct ibv_ah_attr path = { .is_global = 1, .port_num = 1 };
	struct ends ends;

	ON_CARD("--ports 2");
	ends = ends_join(END(.datagram = true), END(.datagram = true, .device = 1));
	CHECK_OK(ibv_query_gid(ends.b->context, 1, 1, &path.grh.dgid));
	post_receive(ends.b, 0, 140);
	POST_WR(ends.a, 100, .opcode = IBV_WR_SEND,
		.wr.ud = { ibv_create_ah(ends.a->pd, &path), ends.b->qp->qp_num, QKEY });
	COMPLETION(ends.b, IBV_WC_SUCCESS);
}

TEST(send_waits_for_a_receive)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS();
	SEND_WR(ends.a, 100);
	WAIT_UNTIL(card_count("rnr_naks") > RNR_FOR_EVER);
	CHECK(is_idle(ends.a));
	post_receive(ends.b, 0, 100);
	COMPLETION(ends.a, IBV_WC_SUCCESS);
	COMPLETION(ends.b, IBV_WC_SUCCESS);
}

/* They share a few registers, so most of the rings are overwritten. */
TEST(every_one_of_many_queue_pairs_is_served)
{
	enum { PAIRS = 200 };
	struct ibv_qp *qps[PAIRS];
	struct end *end;

	ON_CARD("");
	end = END(.cq_entries = PAIRS);
	for (int i = 0; i < PAIRS; i++) {
		CHECK(qps[i] = end->qp = end_create_qp(end));
		end_connect(end, end->lid, end->qp->qp_num);
	}
	for (int i = 0; i < PAIRS; i++) {
		end->qp = qps[i];
		RDMA_WR(end, IBV_WR_RDMA_WRITE, 8, end->memory + 8, end->mr->rkey);
	}
	for (int i = 0; i < PAIRS; i++)
		COMPLETION(end, IBV_WC_SUCCESS);
}

/* Returns whether a read saw the write that was posted after it. */
static bool read_sees_later_write(struct ends ends, unsigned int flags)
{
	struct ibv_sge piece = { (uintptr_t) "w", 1, 0 };
	struct ibv_send_wr write = { .wr_id = 1,
				     .sg_list = &piece,
				     .num_sge = 1,
				     .opcode = IBV_WR_RDMA_WRITE,
				     .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE | flags,
				     .wr.rdma = { (uintptr_t)ends.b->memory, ends.b->mr->rkey } };

	ends.b->memory[0] = 'r';
	POST_WR(ends.a, 1, .next = &write, .opcode = IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED, .wr = write.wr);
	CHECK_EQ(COMPLETION(ends.a, IBV_WC_SUCCESS).wr_id, 0);
	CHECK_EQ(COMPLETION(ends.a, IBV_WC_SUCCESS).wr_id, 1);
	return ends.a->memory[0] == 'w';
}

TEST(only_a_fence_keeps_a_write_behind_a_read)
{
	struct ends ends;

	ON_CARD("--reorder");
	ends = ENDS();
	WAIT_UNTIL(read_sees_later_write(ends, 0));
	for (int i = 0; i < 100; i++)
		CHECK(!read_sees_later_write(ends, IBV_SEND_FENCE));
}
