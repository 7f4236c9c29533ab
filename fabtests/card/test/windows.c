/* Memory windows. */
#include "support.h"

/* Lends 100 bytes at offset 10, for reading, and returns the key. */
static uint32_t lend(struct end *end, struct ibv_mw *window, struct ibv_mr *region,
		     enum ibv_wc_status status)
{
	uint32_t key = ibv_inc_rkey(window->rkey);

	POST_WR(end, 0, .opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED,
		.bind_mw = {
			window,
			key,
			{ region, (uintptr_t)end->memory + 10, 100, IBV_ACCESS_REMOTE_READ } });
	COMPLETION(end, status);
	return key;
}

static uint32_t lend_new(struct end *end)
{
	return lend(end, ibv_alloc_mw(end->pd, IBV_MW_TYPE_2), end->mr, IBV_WC_SUCCESS);
}

static void borrow(struct ends ends, uint32_t key, size_t length, enum ibv_wc_status status)
{
	RDMA_WR(ends.a, IBV_WR_RDMA_READ, length, ends.b->memory + 10, key);
	COMPLETION(ends.a, status);
}

TEST(window_reaches_only_what_was_lent)
{
	struct ends ends;
	uint32_t key;

	ON_CARD("");
	ends = ENDS();
	fill(ends.b->memory + 10, 100, 1);
	key = lend_new(ends.b);
	borrow(ends, key, 100, IBV_WC_SUCCESS);
	CHECK(is_filled(ends.a->memory, 100, 1));
	borrow(ends, key, 101, IBV_WC_REM_ACCESS_ERR);
}

TEST(window_serves_only_the_queue_pair_that_bound_it)
{
	struct ends ends;
	uint32_t key;

	ON_CARD("");
	ends = ENDS();
	key = lend_new(ends.b);
	ends.b->qp = end_create_qp(ends.b);
	borrow(ends_join(END(), ends.b), key, 100, IBV_WC_REM_ACCESS_ERR);
}

TEST(either_end_can_invalidate_a_window)
{
	struct ends ends;
	uint32_t key;

	ON_CARD("");
	ends = ENDS();
	key = lend_new(ends.b);
	POST_WR(ends.b, 0, .opcode = IBV_WR_LOCAL_INV, .send_flags = IBV_SEND_SIGNALED,
		.invalidate_rkey = key);
	COMPLETION(ends.b, IBV_WC_SUCCESS);
	borrow(ends, key, 100, IBV_WC_REM_ACCESS_ERR);

	ends = ENDS();
	key = lend_new(ends.b);
	post_receive(ends.b, 0, 8);
	POST_WR(ends.a, 8, .opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = key);
	CHECK_EQ(COMPLETION(ends.b, IBV_WC_SUCCESS).invalidated_rkey, key);
	borrow(ends, key, 100, IBV_WC_REM_ACCESS_ERR);
}

TEST(binding_needs_a_free_window_and_a_region_that_allows_it)
{
	struct ibv_mw *window;
	struct end *end;

	ON_CARD("");
	end = ENDS().a;
	window = ibv_alloc_mw(end->pd, IBV_MW_TYPE_2);
	lend(end, window, end->mr, IBV_WC_SUCCESS);
	lend(end, window, end->mr, IBV_WC_MW_BIND_ERR);
	end = ENDS().a;
	lend(end, ibv_alloc_mw(end->pd, IBV_MW_TYPE_2), ibv_reg_mr(end->pd, end->memory, 200, 0),
	     IBV_WC_MW_BIND_ERR);
}

TEST(windows_can_be_taken_away)
{
	struct ibv_device_attr device;
	struct end *end;

	ON_CARD("--no-windows");
	end = END();
	CHECK_OK(ibv_query_device(end->context, &device));
	CHECK_LACKS(device.device_cap_flags, IBV_DEVICE_MEM_WINDOW_TYPE_2B);
	CHECK(!ibv_alloc_mw(end->pd, IBV_MW_TYPE_2));
}
