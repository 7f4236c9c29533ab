/* The requests that bind and revoke a memory window, as the device would get them. */
#include "transport/verbs/window.h"
#include "unit.h"

static struct ibv_send_wr posted;
static int post_result;

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
int __wrap_weft_sendq_post(struct weft_sendq *queue, struct ibv_send_wr *wr, weft_done *done,
			   void *context, uint64_t flags)
{
	posted = *wr;
	return post_result;
}

static char memory[100];
static struct ibv_mr mr;
static struct ibv_mw mw;
static struct weft_device device;
static struct weft_engine engine = { .device = &device };
static struct weft_qp qp = { .sendq.engine = &engine };
static const struct weft_region region = { .mr = &mr, .bindable = true };

static int bind_middle(struct weft_window *window, uint64_t access)
{
	return weft_window_bind(&qp, window, &region, memory + 10, 30, access, NULL, NULL, 0);
}

static void bind_gives_exactly_the_range_and_access(void **state)
{
	const struct ibv_mw_bind_info *info = &posted.bind_mw.bind_info;
	struct weft_window window = { .mw = &mw, .key = 0x1200 };

	assert_int_equal(bind_middle(&window, FI_REMOTE_READ), 0);
	assert_int_equal(posted.opcode, IBV_WR_BIND_MW);
	assert_ptr_equal(info->mr, &mr);
	assert_int_equal(info->addr, (uintptr_t)(memory + 10));
	assert_int_equal(info->length, 30);
	assert_int_equal(info->mw_access_flags, IBV_ACCESS_REMOTE_READ);
	assert_int_equal(bind_middle(&window, FI_REMOTE_WRITE), 0);
	assert_int_equal(info->mw_access_flags, IBV_ACCESS_REMOTE_WRITE);
}

static void each_bind_has_a_new_key_and_revoke_names_it(void **state)
{
	struct weft_window window = { .mw = &mw, .key = 0x12ff };

	assert_int_equal(bind_middle(&window, FI_REMOTE_READ), 0);
	assert_int_equal(window.key, 0x1200);
	assert_int_equal(weft_window_revoke(&qp, &window, NULL, NULL, 0), 0);
	assert_int_equal(posted.opcode, IBV_WR_LOCAL_INV);
	assert_int_equal(posted.invalidate_rkey, 0x1200);
}

static void refused_bind_leaves_the_window_as_it_was(void **state)
{
	struct weft_window window = { .mw = &mw, .key = 0x1200 };

	post_result = -FI_EAGAIN;
	assert_int_equal(bind_middle(&window, FI_REMOTE_READ), -FI_EAGAIN);
	post_result = 0;
	assert_int_equal(window.key, 0x1200);
	assert_false(window.bound);
}

static void on_soft_roce_a_bind_waits_for_earlier_transfers(void **state)
{
	struct weft_window window = { .mw = &mw, .key = 0x1200 };
	struct weft_slot slots[2] = { 0 };

	device.limits.soft_roce = true;
	qp.sendq = (struct weft_sendq){ .engine = &engine,
					.slots = slots,
					.head = &slots[1],
					.depth = 1,
					.limit = 1,
					.posted = 1 };
	assert_int_equal(bind_middle(&window, FI_REMOTE_READ), -FI_EAGAIN);
	weft_sendq_retire_run(&qp.sendq, &slots[1], 1);
	assert_int_equal(bind_middle(&window, FI_REMOTE_READ), 0);
}

static void stopping_the_pair_clears_the_pointer_that_watches_a_window(void **state)
{
	struct weft_window window = { .bound = true }, *watching = &window;

	weft_list_init(&qp.windows);
	weft_list_init(&qp.spare_windows);
	weft_list_append(&qp.windows, &window.link);
	window.watcher = &watching;
	weft_window_stop_all(&qp);
	assert_null(watching);
	assert_null(window.watcher);
	weft_list_init(&qp.windows);
}

UNIT_MAIN(cmocka_unit_test(stopping_the_pair_clears_the_pointer_that_watches_a_window),
	  cmocka_unit_test(bind_gives_exactly_the_range_and_access),
	  cmocka_unit_test(each_bind_has_a_new_key_and_revoke_names_it),
	  cmocka_unit_test(refused_bind_leaves_the_window_as_it_was),
	  cmocka_unit_test(on_soft_roce_a_bind_waits_for_earlier_transfers))
