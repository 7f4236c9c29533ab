/* The requests that bind and revoke a memory window, as the device would get them. */
#include "transport/verbs/window.h"
#include "transport/verbs/sendq.h"
#include "unit.h"

static struct ibv_send_wr posted;
static int post_result;

static int post(struct weft_qp *qp, struct ibv_send_wr *wr, struct weft_stage *stage,
		weft_done *done, void *context, uint64_t flags)
{
	posted = *wr;
	return post_result;
}

static struct ibv_context context;
static struct ibv_mw mw;

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	mw = (struct ibv_mw){ .context = &context, .rkey = 0x12ff };
	return &mw;
}

static int dealloc_mw(struct ibv_mw *freed)
{
	return 0;
}

static char memory[100];
static struct ibv_mr mr;
static struct ibv_pd pd = { .context = &context };
static struct weft_nic nic;
static struct weft_engine engine = { .nic = &nic };
static struct weft_loop loop;
static struct weft_qp qp;
static struct weft_window *window;
static const struct weft_region region = { .handle = &mr, .bindable = true };

static int set_up(void **state)
{
	context.ops.alloc_mw = alloc_mw;
	context.ops.dealloc_mw = dealloc_mw;
	nic = (struct weft_nic){ .pd = &pd };
	qp = (struct weft_qp){ .channel = { .loop = &loop, .caps.windows = true },
			       .engine = &engine,
			       .post = post };
	weft_list_init(&qp.windows);
	weft_windows_init(&engine.windows);
	post_result = 0;
	return weft_window_get(&qp.channel, &window);
}

static int tear_down(void **state)
{
	weft_window_stop_all(&qp);
	weft_window_free_all(&qp);
	weft_windows_destroy(&engine.windows);
	return 0;
}

static int bind_middle(uint64_t access)
{
	struct weft_loan loan = { &region, memory + 10, 30, access };

	return weft_window_bind(&qp.channel, window, &loan, NULL, NULL, 0);
}

static void bind_gives_exactly_the_range_and_access(void **state)
{
	const struct ibv_mw_bind_info *info = &posted.bind_mw.bind_info;

	assert_int_equal(bind_middle(FI_REMOTE_READ), 0);
	assert_int_equal(posted.opcode, IBV_WR_BIND_MW);
	assert_ptr_equal(info->mr, &mr);
	assert_int_equal(info->addr, (uintptr_t)(memory + 10));
	assert_int_equal(info->length, 30);
	assert_int_equal(info->mw_access_flags, IBV_ACCESS_REMOTE_READ);
	weft_window_put(&qp.channel, window, true);
	assert_int_equal(weft_window_get(&qp.channel, &window), 0);
	assert_int_equal(bind_middle(FI_REMOTE_WRITE), 0);
	assert_int_equal(info->mw_access_flags, IBV_ACCESS_REMOTE_WRITE);
}

static void each_bind_has_a_new_key_and_revoke_names_it(void **state)
{
	assert_int_equal(bind_middle(FI_REMOTE_READ), 0);
	assert_int_equal(window->key, 0x1200);
	assert_int_equal(weft_window_revoke(&qp.channel, window, NULL, NULL, 0), 0);
	assert_int_equal(posted.opcode, IBV_WR_LOCAL_INV);
	assert_int_equal(posted.invalidate_rkey, 0x1200);
}

static void refused_bind_leaves_the_window_as_it_was(void **state)
{
	post_result = -FI_EAGAIN;
	assert_int_equal(bind_middle(FI_REMOTE_READ), -FI_EAGAIN);
	assert_int_equal(window->key, 0x12ff);
	/* One that may be bound is not kept. */
	weft_window_put(&qp.channel, window, false);
	assert_int_equal(engine.windows.spare_count, 1);
}

static void window_that_its_peer_revoked_serves_another_pair(void **state)
{
	struct weft_qp other = qp;
	struct weft_window *again;

	assert_int_equal(bind_middle(FI_REMOTE_READ), 0);
	weft_windows_note_revoked(&engine.windows, window->key + 1);
	assert_false(window->revoked);
	weft_windows_note_revoked(&engine.windows, window->key);
	assert_true(window->revoked);
	weft_window_put(&qp.channel, window, false);
	weft_list_init(&other.windows);
	assert_int_equal(weft_window_get(&other.channel, &again), 0);
	assert_ptr_equal(again, window);
	weft_window_free_all(&other);
}

static void on_soft_roce_a_bind_waits_for_earlier_transfers(void **state)
{
	struct weft_slot slots[2] = { 0 };

	nic.device.port.limits.soft_roce = true;
	qp.channel.slots = qp.channel.tail = slots;
	qp.channel.head = &slots[1];
	qp.channel.depth = qp.channel.limit = qp.channel.posted = 1;
	assert_int_equal(bind_middle(FI_REMOTE_READ), -FI_EAGAIN);
	weft_channel_retire(&qp.channel, &slots[1], 1);
	assert_int_equal(bind_middle(FI_REMOTE_READ), 0);
}

static void stopping_the_pair_clears_the_pointer_that_watches_a_window(void **state)
{
	struct weft_window *watching = window;

	assert_int_equal(bind_middle(FI_REMOTE_READ), 0);
	window->watcher = &watching;
	weft_window_stop_all(&qp);
	assert_null(watching);
	assert_null(window->watcher);
}

UNIT_MAIN(unit_with_fixture(stopping_the_pair_clears_the_pointer_that_watches_a_window),
	  unit_with_fixture(bind_gives_exactly_the_range_and_access),
	  unit_with_fixture(each_bind_has_a_new_key_and_revoke_names_it),
	  unit_with_fixture(refused_bind_leaves_the_window_as_it_was),
	  unit_with_fixture(window_that_its_peer_revoked_serves_another_pair),
	  unit_with_fixture(on_soft_roce_a_bind_waits_for_earlier_transfers))
