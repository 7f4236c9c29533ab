/* Checks how collective groups queue their operations, and at what cost, on a pretend endpoint. */
#include "coll/collective.h"
#include "coll/join.h"
#include "ports.h"
#include "pretend.h"
#include "steps.h"
#include <string.h>

enum { ROUNDS = 50, TICKS_PER_SECOND = 1000 / WEFT_TICK_MS };

static struct fid_av *av;
static struct fid_eq *eq;
static struct weft_fabric fabric;
static bool answering; /* every transfer ends at once */
static struct weft_xfer last_send, last_keepalive;
static size_t sends, keepalives;
static char contexts[MANY];

static ssize_t transmit(struct weft_ep *from, const struct weft_xfer *xfer)
{
	struct weft_hook *hook = xfer->context;

	*(xfer->flags & FI_RMA ? &last_keepalive : &last_send) = *xfer;
	++*(xfer->flags & FI_RMA ? &keepalives : &sends);
	if (answering)
		hook->done(hook, 0);
	return 0;
}

static ssize_t receive(struct weft_ep *to, const struct weft_xfer *xfer)
{
	struct weft_hook *hook = xfer->context;

	if (answering) {
		*(uint64_t *)xfer->local.iov[0].iov_base = 0;
		hook->done(hook, 0);
	}
	return 0;
}

static int cancel(struct weft_ep *from, void *context)
{
	struct weft_hook *hook = context;

	hook->done(hook, -FI_ECANCELED);
	return 0;
}

static union weft_addr member(size_t index)
{
	union weft_addr addr = domain.port.addr;

	weft_addr_set_port(&addr, (uint16_t)(index + 1));
	return addr;
}

static int get_name(struct fid *fid, void *addr, size_t *len)
{
	union weft_addr own = member(0);

	return weft_addr_get(&own, addr, len);
}

/* We are at index 0. */
static void open_with(size_t others)
{
	static const struct weft_ep_class class = { .transmit = transmit,
						    .receive = receive,
						    .cancel = cancel };
	static struct fi_ops_cm cm = { .size = sizeof(cm), .getname = get_name };

	pretend_open(&class);
	domain.port = made_up_port("dev0", "192.0.2.1");
	assert_int_equal(weft_av_open(&domain.fid, &(struct fi_av_attr){ 0 }, &av, NULL), 0);
	assert_int_equal(weft_eq_open(&fabric.fid, &(struct fi_eq_attr){ 0 }, &eq, NULL), 0);
	for (size_t i = 0; i <= others; i++) {
		union weft_addr addr = member(i);

		assert_int_equal(fi_av_insert(av, &addr, 1, NULL, 0, NULL), 1);
	}
	ep.av = weft_container(av, struct weft_av, fid);
	ep.eq = weft_container(eq, struct weft_eq, fid);
	ep.handle.fid.cm = &cm;
	ep.handle.fid.collective = &weft_collective_ops;
	ep.inject_size = 8;
	sends = keepalives = 0;
}

static uint64_t finish(void)
{
	uint64_t cost = unit_steps;

	weft_join_destroy(&ep);
	assert_int_equal(fi_close(&eq->fid) | fi_close(&av->fid), 0);
	pretend_close();
	return cost;
}

/* Starts to join every `stride`th address from ours to `last`. */
static fi_addr_t start_join(fi_addr_t last, uint64_t stride)
{
	struct fi_av_set_attr attr = { .end_addr = last, .stride = stride };
	struct fid_av_set *set;
	struct fid_mc *group;

	assert_int_equal(fi_av_set(av, &attr, &set, NULL), 0);
	assert_int_equal(weft_join(&ep, set, &group, NULL), 0);
	assert_int_equal(fi_close(&set->fid), 0);
	return fi_mc_addr(group);
}

static fi_addr_t join(fi_addr_t last, uint64_t stride)
{
	struct fi_eq_entry entry;
	fi_addr_t group;
	uint32_t event;

	answering = true;
	group = start_join(last, stride);
	assert_int_equal(fi_eq_read(eq, &event, &entry, sizeof(entry), 0), sizeof(entry));
	answering = false;
	return group;
}

static ssize_t give(fi_addr_t group, fi_addr_t root, const char *buf, size_t len, uint64_t flags,
		    void *context)
{
	return fi_gather(&ep.handle.fid, buf, len, NULL, NULL, NULL, group, root, FI_UINT8, flags,
			 context);
}

static void end_transfer(const struct weft_xfer *xfer, int err)
{
	struct weft_hook *hook = xfer->context;

	weft_lock_enter(ep.lock);
	hook->done(hook, err);
	weft_loop_settle(&loop);
	weft_lock_leave(ep.lock);
}

static bool cancel_operation(void *context)
{
	bool found;

	weft_lock_enter(ep.lock);
	found = weft_group_cancel(&ep, context);
	weft_lock_leave(ep.lock);
	return found;
}

static void operations_run_one_at_a_time_and_can_be_cancelled_until_then(void **state)
{
	static const char letters[] = "abcd";
	fi_addr_t group;
	uint64_t tag;

	open_with(1);
	group = join(1, 1);
	sends = 0;
	for (size_t i = 0; i < 4; i++)
		assert_int_equal(give(group, 1, &letters[i], 1, 0, &contexts[i]), 0);
	assert_int_equal(sends, 1);
	tag = last_send.tag;
	assert_false(cancel_operation(&contexts[0]));
	assert_true(cancel_operation(&contexts[1]));
	assert_false(cancel_operation(&contexts[1]));
	assert_int_equal(ep.stats.errors, 1);
	end_transfer(&last_send, 0);
	assert_int_equal(sends, 2);
	assert_int_equal(last_send.tag, tag + 1);
	assert_ptr_equal(last_send.local.iov[1].iov_base, &letters[2]);
	assert_false(cancel_operation(&contexts[2]));
	finish();
}

static void an_injected_buffer_is_free_at_once(void **state)
{
	char data[9] = "original";
	fi_addr_t group;

	open_with(1);
	group = join(1, 1);
	assert_int_equal(give(group, 1, data, 9, FI_INJECT, NULL), -FI_EMSGSIZE);
	assert_int_equal(give(group, 1, data, 8, FI_INJECT, NULL), 0);
	assert_int_equal(
		fi_broadcast(&ep.handle.fid, data, 8, NULL, group, 0, FI_UINT8, FI_INJECT, NULL),
		0);
	assert_int_equal(fi_scatter(&ep.handle.fid, data, 4, NULL, contexts, NULL, group, 0,
				    FI_UINT8, FI_INJECT, NULL),
			 0);
	memset(data, 0, sizeof(data));
	for (int i = 0; i < 2; i++) {
		assert_memory_equal(last_send.local.iov[1].iov_base, "original", 8);
		end_transfer(&last_send, 0);
	}
	assert_memory_equal(contexts, "orig", 4);
	assert_memory_equal(last_send.local.iov[1].iov_base, "inal", 4);
	finish();
}

static void one_keepalive_serves_every_group_that_waits_for_a_member(void **state)
{
	char result;

	open_with(1);
	for (size_t i = 0; i < FEW; i++)
		assert_int_equal(fi_broadcast(&ep.handle.fid, &result, 1, NULL, join(1, 1), 1,
					      FI_UINT8, 0, NULL),
				 0);
	for (size_t round = 1; round <= 2; round++) {
		assert_int_equal(ep.stats.errors, 0);
		for (size_t i = 0; i < (size_t)3 * TICKS_PER_SECOND; i++)
			pretend_run(weft_loop_run_tick);
		assert_int_equal(keepalives, round);
		end_transfer(&last_keepalive, round == 1 ? 0 : -FI_ETIMEDOUT);
	}
	assert_int_equal(ep.stats.errors, FEW);
	pretend_run(weft_loop_run_tick);
	assert_true(weft_list_empty(&loop.tickers));
	finish();
}

static uint64_t cost_among_groups(size_t count)
{
	fi_addr_t group = 0;

	open_with(count + 1);
	for (size_t i = 1; i <= count; i++)
		group = join(i, i);
	unit_steps = 0;
	for (size_t i = 0; i < ROUNDS; i++) {
		join(count + 1, count + 1);
		assert_int_equal(give(group, count, NULL, 0, 0, NULL), 0);
	}
	return finish();
}

static void joins_and_calls_do_not_search_the_groups(void **state)
{
	assert_flat(cost_among_groups);
}

static uint64_t cost_in_a_large_group(size_t count)
{
	fi_addr_t group;

	open_with(count);
	group = join(count, 1);
	unit_steps = 0;
	for (size_t i = 0; i < ROUNDS; i++)
		assert_int_equal(give(group, count - i, NULL, 0, 0, NULL), 0);
	return finish();
}

static void a_root_is_found_without_a_walk_of_the_members(void **state)
{
	assert_flat(cost_in_a_large_group);
}

static uint64_t cancel_cost(size_t count)
{
	fi_addr_t group;

	open_with(1);
	group = join(1, 1);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(give(group, 1, NULL, 0, 0, &contexts[i]), 0);
	unit_steps = 0;
	for (size_t i = 1; i <= ROUNDS; i++)
		assert_true(cancel_operation(&contexts[count - i]));
	return finish();
}

static void cancelling_makes_no_search(void **state)
{
	assert_flat(cancel_cost);
}

static uint64_t tick_cost(size_t count)
{
	open_with(1);
	answering = false;
	for (size_t i = 0; i < count; i++)
		start_join(1, 1);
	unit_steps = 0;
	for (size_t i = 0; i < ROUNDS; i++)
		pretend_run(weft_loop_run_tick);
	assert_int_equal(polls, ROUNDS);
	return finish();
}

static void a_tick_does_not_visit_each_group(void **state)
{
	assert_flat(tick_cost);
}

UNIT_MAIN(cmocka_unit_test(operations_run_one_at_a_time_and_can_be_cancelled_until_then),
	  cmocka_unit_test(an_injected_buffer_is_free_at_once),
	  cmocka_unit_test(one_keepalive_serves_every_group_that_waits_for_a_member),
	  cmocka_unit_test(joins_and_calls_do_not_search_the_groups),
	  cmocka_unit_test(a_root_is_found_without_a_walk_of_the_members),
	  cmocka_unit_test(cancelling_makes_no_search),
	  cmocka_unit_test(a_tick_does_not_visit_each_group))
