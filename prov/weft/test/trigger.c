/* Checks the order and the cost of triggered operations, on a pretended endpoint. */
#include "api/completion/trigger.h"
#include "pretend.h"
#include "steps.h"
#include <rdma/fi_trigger.h>
#include <string.h>

enum { ROUNDS = 50, MOST = MANY + ROUNDS };

static struct fid_cntr *cntr;
static struct fi_triggered_context contexts[MOST];
static size_t added, started[MOST], start_count;
static size_t room[MOST]; /* for each peer */

static ssize_t take(struct weft_ep *from, const struct weft_xfer *xfer)
{
	if (!room[xfer->addr])
		return -FI_EAGAIN;
	room[xfer->addr]--;
	started[start_count++] = (size_t)((struct fi_triggered_context *)xfer->context - contexts);
	return 0;
}

static int set_up(void **state)
{
	static const struct weft_ep_class class = { .transmit = take, .receive = take };

	pretend_open(&class);
	added = start_count = 0;
	memset(room, 0, sizeof(room));
	return weft_cntr_open(&domain.fid, &(struct fi_cntr_attr){ 0 }, &cntr, NULL);
}

static int tear_down(void **state)
{
	weft_trigger_drop(&ep);
	assert_int_equal(weft_triggers_pending, 0);
	assert_int_equal(fi_close(&cntr->fid), 0);
	pretend_close();
	return 0;
}

static void add_as(uint64_t flags, size_t threshold, fi_addr_t peer)
{
	struct fi_triggered_context *context = &contexts[added++];
	struct weft_xfer xfer = { .flags = flags | FI_TRIGGER, .context = context, .addr = peer };

	*context = (struct fi_triggered_context){ .event_type = FI_TRIGGER_THRESHOLD,
						  .trigger.threshold = { cntr, threshold } };
	assert_int_equal(weft_trigger_add(&ep, &xfer), 0);
}

static void add(size_t threshold, fi_addr_t peer)
{
	add_as(FI_SEND, threshold, peer);
}

#define assert_started(...) \
	do { \
		const size_t expected[] = { __VA_ARGS__ }; \
		assert_int_equal(start_count, weft_count(expected)); \
		assert_memory_equal(started, expected, sizeof(expected)); \
	} while (0)

static void triggers_start_in_order_as_room_comes(void **state)
{
	static const size_t thresholds[] = { 2, 1, 2, 1, 9, 8 };

	for (size_t i = 0; i < weft_count(thresholds); i++)
		add(thresholds[i], 0);
	room[0] = 1;
	fi_cntr_add(cntr, 2);
	assert_started(1);
	assert_true(weft_trigger_cancel(&ep, &contexts[0]));
	assert_false(weft_trigger_cancel(&ep, &contexts[1]));
	room[0] = 5;
	assert_false(weft_trigger_poll(&domain));
	assert_started(1, 3, 2);
	assert_int_equal(fi_close(&cntr->fid), -FI_EBUSY);
}

static void a_slow_peer_holds_up_only_its_own(void **state)
{
	for (size_t i = 0; i < 6; i++)
		add(i + 1, i % 2);
	room[1] = 9;
	fi_cntr_add(cntr, 4);
	assert_started(1, 3);
	assert_true(weft_trigger_cancel(&ep, &contexts[0]));
	room[0] = 9;
	fi_cntr_add(cntr, 2);
	assert_started(1, 3, 2, 4, 5);
}

static void a_connection_has_one_line_for_sends_and_one_for_receives(void **state)
{
	ep.flavor = WEFT_MSG_PLAIN;
	room[1] = 9;
	add(0, 0);
	add(0, 1);
	add_as(FI_RECV, 0, 1);
	assert_started(2);
}

static size_t threshold_of(size_t index)
{
	return contexts[index].trigger.threshold.threshold;
}

static void each_peer_gets_its_own_in_order_whatever_the_room(void **state)
{
	enum { COUNT = 2000, PEERS = 20 };
	size_t last[PEERS], cancelled = 0;
	uint64_t seed = 1;

	for (size_t i = 0; i < COUNT; i++)
		add(1 + unit_random(&seed, 300), i % PEERS);
	for (size_t round = 0; start_count + cancelled < COUNT; round++) {
		assert_in_range(round, 0, 10 * COUNT);
		room[unit_random(&seed, PEERS)] += unit_random(&seed, 4);
		cancelled += weft_trigger_cancel(&ep, &contexts[unit_random(&seed, COUNT)]);
		fi_cntr_add(cntr, unit_random(&seed, 2));
		for (size_t i = start_count; i && i + 5 > start_count; i--)
			assert_true(threshold_of(started[i - 1]) <= fi_cntr_read(cntr));
	}
	assert_int_equal(ep.stats.errors, cancelled);
	memset(last, 0xff, sizeof(last));
	for (size_t i = 0; i < start_count; i++) {
		size_t now = started[i], before = last[now % PEERS];

		assert_true(before == SIZE_MAX || threshold_of(before) < threshold_of(now) ||
			    (threshold_of(before) == threshold_of(now) && before < now));
		last[now % PEERS] = now;
	}
}

static void the_service_thread_polls_and_starts_them_in_a_serial_domain(void **state)
{
	add(1, 0);
	pretend_run(weft_loop_run_tick);
	assert_int_equal(polls, 1);
	room[0] = 1;
	weft_cntr_add(weft_container(cntr, struct weft_cntr, fid), 1);
	weft_trigger_serve(&domain);
	assert_started(0);
	pretend_run(weft_loop_run_tick);
	assert_int_equal(polls, 1);
}

static uint64_t finish(void)
{
	uint64_t cost = unit_steps;

	tear_down(NULL);
	return cost;
}

static uint64_t cancel_cost(size_t count)
{
	set_up(NULL);
	for (size_t i = 0; i < count; i++)
		add(1 + i, 0);
	fi_cntr_add(cntr, count / 2);
	unit_steps = 0;
	for (size_t i = 0; i < ROUNDS / 2; i++) {
		assert_true(weft_trigger_cancel(&ep, &contexts[count - 1 - i]));
		assert_true(weft_trigger_cancel(&ep, &contexts[count / 2 - 1 - i]));
		assert_false(weft_trigger_cancel(&ep, &ep));
	}
	return finish();
}

static void cancelling_makes_no_search(void **state)
{
	assert_flat(cancel_cost);
}

static uint64_t cost_of_each(size_t count, bool descending)
{
	uint64_t seed = 1;

	set_up(NULL);
	room[0] = count;
	unit_steps = 0;
	for (size_t i = 0; i < count; i++)
		add(descending ? count - i : 1 + unit_random(&seed, count), 0);
	fi_cntr_add(cntr, count);
	assert_int_equal(start_count, count);
	return finish() / count;
}

static uint64_t descending_cost(size_t count)
{
	return cost_of_each(count, true);
}

static uint64_t shuffled_cost(size_t count)
{
	return cost_of_each(count, false);
}

static void thresholds_may_come_in_any_order(void **state)
{
	assert_flat(descending_cost);
	assert_flat(shuffled_cost);
}

static uint64_t stalled_cost(size_t count, size_t peers)
{
	set_up(NULL);
	for (size_t i = 0; i < count; i++)
		add(1, 1 + i % peers);
	fi_cntr_add(cntr, 1);
	room[0] = ROUNDS;
	unit_steps = 0;
	for (size_t i = 0; i < ROUNDS; i++) {
		assert_true(weft_trigger_poll(&domain));
		add(1, 0);
		assert_int_equal(start_count, i + 1);
	}
	return finish();
}

static uint64_t one_slow_peer_cost(size_t count)
{
	return stalled_cost(count, 1);
}

static uint64_t many_slow_peers_cost(size_t count)
{
	return stalled_cost(count, count);
}

static void a_poll_does_not_visit_all_that_are_stalled(void **state)
{
	assert_flat(one_slow_peer_cost);
	assert_flat(many_slow_peers_cost);
}

UNIT_MAIN(unit_with_fixture(triggers_start_in_order_as_room_comes),
	  unit_with_fixture(a_slow_peer_holds_up_only_its_own),
	  unit_with_fixture(a_connection_has_one_line_for_sends_and_one_for_receives),
	  unit_with_fixture(each_peer_gets_its_own_in_order_whatever_the_room),
	  unit_with_fixture(the_service_thread_polls_and_starts_them_in_a_serial_domain),
	  cmocka_unit_test(cancelling_makes_no_search),
	  cmocka_unit_test(thresholds_may_come_in_any_order),
	  cmocka_unit_test(a_poll_does_not_visit_all_that_are_stalled))
