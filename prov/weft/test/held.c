/* Checks operations that core/ holds back, triggered and collective, on a pretended endpoint. */
#include "core/group.h"
#include "core/trigger.h"
#include "nic/chain.h"
#include "unit.h"
#include <rdma/fi_trigger.h>
#include <stdlib.h>

static struct weft_domain domain;
static struct weft_engine engine;
static struct weft_ep ep;
static void *started[8];
static size_t start_count, room;

static ssize_t transmit(struct weft_ep *from, const struct weft_xfer *xfer)
{
	if (!room)
		return -FI_EAGAIN;
	room--;
	started[start_count++] = xfer->context;
	return 0;
}

static int open_ep(void **state)
{
	static const struct weft_ep_class class = { .transmit = transmit };

	weft_gate_init(&domain.gate, false);
	engine = (struct weft_engine){ .chain = weft_chain_alloc() };
	weft_list_init(&engine.deferred);
	weft_list_init(&engine.tickers);
	ep = (struct weft_ep){
		.class = &class, .domain = &domain, .engine = &engine, .gate = &domain.gate
	};
	weft_list_init(&ep.triggers);
	start_count = 0;
	return !engine.chain;
}

static int close_ep(void **state)
{
	free(engine.chain);
	weft_gate_destroy(&domain.gate);
	return 0;
}

static void triggers_start_in_order_as_room_comes(void **state)
{
	static const size_t thresholds[] = { 2, 1, 2, 1, 9, 8 };
	struct fi_triggered_context contexts[weft_count(thresholds)];
	struct fid_cntr *cntr;

	assert_int_equal(weft_cntr_open(&domain.fid, &(struct fi_cntr_attr){ 0 }, &cntr, NULL), 0);
	for (size_t i = 0; i < weft_count(thresholds); i++) {
		struct weft_xfer xfer = { .flags = FI_SEND | FI_TRIGGER, .context = &contexts[i] };

		contexts[i].event_type = FI_TRIGGER_THRESHOLD;
		contexts[i].trigger.threshold =
			(struct fi_trigger_threshold){ cntr, thresholds[i] };
		assert_int_equal(weft_trigger_add(&ep, &xfer), 0);
	}
	room = 1;
	fi_cntr_add(cntr, 2);
	assert_int_equal(start_count, 1);
	assert_true(weft_trigger_cancel(&ep, &contexts[0]));
	assert_false(weft_trigger_cancel(&ep, &contexts[1]));
	room = 5;
	assert_false(weft_trigger_poll(&domain));
	assert_int_equal(start_count, 3);
	assert_ptr_equal(started[0], &contexts[1]);
	assert_ptr_equal(started[1], &contexts[3]);
	assert_ptr_equal(started[2], &contexts[2]);

	assert_int_equal(fi_close(&cntr->fid), -FI_EBUSY);
	weft_trigger_drop(&ep);
	assert_false(weft_triggers_due);
	assert_int_equal(fi_close(&cntr->fid), 0);
}

static void group_runs_one_operation_at_a_time(void **state)
{
	struct weft_collective call = { .kind = FI_GATHER, .size = 2, .rank = 1 };
	struct weft_group *group = calloc(1, sizeof(*group));

	assert_non_null(group);
	group->ep = &ep;
	group->members = calloc(call.size, sizeof(fi_addr_t));
	weft_list_init(&group->link);
	weft_group_init(group);
	room = 5;
	for (size_t i = 0; i < 4; i++) {
		struct weft_group_op *op = calloc(1, sizeof(*op));

		assert_int_equal(weft_schedule_plan(&op->schedule, &call), 0);
		weft_group_add(group, op);
	}
	for (size_t i = 1; i <= 2; i++) {
		assert_int_equal(start_count, i);
		group->sent.done(&group->sent, 0);
		weft_engine_settle(&engine);
		assert_int_equal(group->tag, i);
	}
	weft_group_free(group);
	assert_true(weft_list_empty(&engine.tickers));
}

UNIT_MAIN(cmocka_unit_test_setup_teardown(triggers_start_in_order_as_room_comes, open_ep, close_ep),
	  cmocka_unit_test_setup_teardown(group_runs_one_operation_at_a_time, open_ep, close_ep))
