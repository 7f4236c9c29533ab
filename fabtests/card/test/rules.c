/* Programs that write the queues themselves, rightly and wrongly. */
#include <infiniband/mlx5dv.h>

#include "support.h"

struct direct {
	struct end *end;
	struct mlx5dv_qp qp;
	struct mlx5dv_cq cq;
};

static struct direct take_over(struct end *end)
{
	struct direct direct = { .end = end };
	struct mlx5dv_obj objects = { .qp = { end->qp, &direct.qp },
				      .cq = { end->cq, &direct.cq } };

	CHECK_OK(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ));
	return direct;
}

/* A signalled request that does nothing. */
static struct mlx5_wqe_ctrl_seg *build(const struct direct *direct, uint16_t index)
{
	struct mlx5_wqe_ctrl_seg *control =
		(void *)((char *)direct->qp.sq.buf +
			 index % direct->qp.sq.wqe_cnt * MLX5_SEND_WQE_BB);

	mlx5dv_set_ctrl_seg(control, index, MLX5_OPCODE_NOP, 0, direct->end->qp->qp_num,
			    MLX5_WQE_CTRL_CQ_UPDATE, 1, 0, 0);
	return control;
}

static void record(const struct direct *direct, uint16_t posted)
{
	__atomic_store_n(&direct->qp.dbrec[MLX5_SND_DBR], htobe32(posted), __ATOMIC_SEQ_CST);
}

static void ring(const struct direct *direct, const struct mlx5_wqe_ctrl_seg *control)
{
	uint64_t start;

	memcpy(&start, control, sizeof(start));
	__atomic_store_n((uint64_t *)direct->qp.bf.reg, start, __ATOMIC_SEQ_CST);
	settle();
}

static struct mlx5_cqe64 *entry(const struct direct *direct, uint32_t index)
{
	return (struct mlx5_cqe64 *)direct->cq.buf + index % direct->cq.cqe_cnt;
}

TEST(nothing_starts_without_the_doorbell)
{
	struct direct direct;

	ON_CARD("");
	direct = take_over(ENDS().a);
	build(&direct, 0);
	record(&direct, 1);
	settle();
	CHECK_EQ(mlx5dv_get_cqe_opcode(entry(&direct, 0)), MLX5_CQE_INVALID);
	ring(&direct, build(&direct, 0));
	CHECK_EQ(mlx5dv_get_cqe_opcode(entry(&direct, 0)), MLX5_CQE_REQ);
}

TEST(ownership_bit_flips_with_each_pass)
{
	struct direct direct;

	ON_CARD("");
	direct = take_over(ENDS(.cq_entries = 3).a);
	for (uint32_t index = 0; index < 3 * direct.cq.cqe_cnt; index++) {
		record(&direct, index + 1);
		ring(&direct, build(&direct, index));
		CHECK_EQ(be16toh(entry(&direct, index)->wqe_counter), index);
		CHECK_EQ(mlx5dv_get_cqe_owner(entry(&direct, index)),
			 index / direct.cq.cqe_cnt % 2);
		direct.cq.dbrec[0] = htobe32(index + 1);
	}
}

TEST(consuming_an_entry_that_the_card_owns_is_a_misuse)
{
	struct direct direct;

	ON_CARD_MISUSING("but the card owns those from 0 on");
	direct = take_over(ENDS().a);
	direct.cq.dbrec[0] = htobe32(1);
	record(&direct, 1);
	ring(&direct, build(&direct, 0));
}

TEST(doorbell_before_its_record_is_a_misuse)
{
	struct direct direct;

	ON_CARD_MISUSING("was rung for request 0, but its record ends at 0");
	direct = take_over(ENDS().a);
	ring(&direct, build(&direct, 0));
}

TEST(doorbell_before_rts_is_a_misuse)
{
	struct direct direct;

	ON_CARD_MISUSING("was rung before RTS");
	direct = take_over(END());
	record(&direct, 1);
	ring(&direct, build(&direct, 0));
}

TEST(stale_request_is_a_misuse)
{
	struct direct direct;

	ON_CARD_MISUSING("has the index of another");
	direct = take_over(ENDS().a);
	build(&direct, direct.qp.sq.wqe_cnt);
	record(&direct, 2);
	ring(&direct, build(&direct, 1));
	CHECK_EQ(mlx5dv_get_cqe_opcode(entry(&direct, 0)), MLX5_CQE_REQ_ERR);
}

TEST(request_after_a_bind_needs_a_fence)
{
	struct direct direct;
	struct ibv_mw *window;
	struct end *end;
	uint16_t next;

	ON_CARD_MISUSING("has no fence");
	end = ENDS().a;
	window = ibv_alloc_mw(end->pd, IBV_MW_TYPE_2);
	POST_WR(end, 0, .opcode = IBV_WR_BIND_MW,
		.bind_mw = { window, window->rkey, { end->mr, (uintptr_t)end->memory, 8, 0 } });
	direct = take_over(end);
	next = be32toh(direct.qp.dbrec[MLX5_SND_DBR]);
	settle();
	record(&direct, next + 1);
	ring(&direct, build(&direct, next));
}

/* Until a completion says so, nobody knows that the card has read a request. */
TEST(reusing_the_send_queue_without_a_completion_is_a_misuse)
{
	struct direct direct;

	ON_CARD_MISUSING("overran its send queue");
	direct = take_over(ENDS().a);
	for (uint32_t index = 0; index <= direct.qp.sq.wqe_cnt; index++) {
		struct mlx5_wqe_ctrl_seg *control = build(&direct, index);

		CHECK_EQ(mlx5dv_get_cqe_opcode(entry(&direct, 0)), MLX5_CQE_INVALID);
		control->fm_ce_se = 0;
		record(&direct, index + 1);
		ring(&direct, control);
	}
}

TEST(overrunning_a_receive_queue_is_a_misuse)
{
	struct direct direct;
	struct ends ends;

	ON_CARD_MISUSING("overran: 17 of 16 entries");
	ends = ENDS();
	direct = take_over(ends.b);
	direct.qp.dbrec[MLX5_RCV_DBR] = htobe32(direct.qp.rq.wqe_cnt + 1);
	SEND_WR(ends.a, 8);
	settle();
}

TEST(overrunning_a_completion_queue_is_a_misuse)
{
	struct ends ends;

	ON_CARD_MISUSING("overran its 4 entries");
	ends = ENDS(.cq_entries = 3);
	for (int i = 0; i < 5; i++) {
		CHECK(!is_readable(ends.a->context->async_fd));
		RDMA_WR(ends.a, IBV_WR_RDMA_WRITE, 0, NULL, 0);
	}
	EXPECT_ASYNC(ends.a, IBV_EVENT_CQ_ERR);
}
