/*
 * Runs a collective group's operations. A member that meets an error still takes every step, and
 * sends word of the failure in place of data, so that those who depend on it fail too, and none
 * waits without end.
 */
#include "core/group.h"
#include "core/calls.h"
#include "core/report.h"
#include "wire/collective.h"
#include <stdlib.h>
#include <string.h>

/* How often to ask whether a member that keeps us waiting is still there. */
enum { PROBE_TICKS = 1000 / WEFT_TICK_MS };

static struct weft_group_op *first_op(struct weft_group *group)
{
	return weft_list_first(&group->ops, struct weft_group_op, link);
}

static const struct weft_step *current_step(struct weft_group *group)
{
	return &first_op(group)->schedule.steps[group->next_step - 1];
}

static void note(struct weft_group *group, int err)
{
	if (!group->err)
		group->err = err;
}

static void advance_later(struct weft_group *group)
{
	if (!group->ep->closing)
		weft_engine_defer(group->ep->engine, &group->advance);
}

static void on_sent(struct weft_hook *hook, int err)
{
	struct weft_group *group = weft_container(hook, struct weft_group, sent);

	group->sending = false;
	note(group, err);
	advance_later(group);
}

static void on_received(struct weft_hook *hook, int err)
{
	struct weft_group *group = weft_container(hook, struct weft_group, received);
	uint64_t len = weft_collective_decode(group->word_in);

	group->receiving = false;
	if (!err && len != first_op(group)->len)
		err = len == WEFT_COLLECTIVE_FAILED ? -FI_ECONNABORTED : -FI_EINVAL;
	note(group, err);
	advance_later(group);
}

static void on_probed(struct weft_hook *hook, int err)
{
	struct weft_group *group = weft_container(hook, struct weft_group, probe);

	group->probing = false;
	group->probe_err = err;
	advance_later(group);
}

static void post(struct weft_group *group, struct weft_xfer *xfer, struct weft_hook *hook)
{
	ssize_t err;

	xfer->flags |= WEFT_HOOKED;
	xfer->context = hook;
	err = weft_calls_start(group->ep, xfer);
	if (err)
		hook->done(hook, (int)err);
}

static void post_message(struct weft_group *group, uint64_t direction, size_t rank, uint64_t *word,
			 const void *data, size_t len)
{
	struct iovec iov[] = { { word, sizeof(*word) }, { (void *)data, len } };
	struct weft_xfer xfer = { .flags = FI_COLLECTIVE | direction,
				  .addr = group->members[rank],
				  .tag = group->tag };

	weft_buffers_set(&xfer.local, iov, NULL, weft_count(iov));
	post(group, &xfer, direction == FI_SEND ? &group->sent : &group->received);
}

static void start_step(struct weft_group *group, const struct weft_step *step, size_t len)
{
	group->idle_ticks = 0;
	group->receiving = step->from != WEFT_NO_RANK;
	group->sending = step->to != WEFT_NO_RANK;
	if (step->from != WEFT_NO_RANK) {
		group->word_in = weft_collective_encode(WEFT_COLLECTIVE_FAILED);
		post_message(group, FI_RECV, step->from, &group->word_in, step->in, len);
	}
	if (step->to != WEFT_NO_RANK) {
		group->word_out = weft_collective_encode(group->err ? WEFT_COLLECTIVE_FAILED : len);
		post_message(group, FI_SEND, step->to, &group->word_out, step->out,
			     group->err ? 0 : len);
	}
}

static void free_first_op(struct weft_group *group)
{
	struct weft_group_op *op = first_op(group);

	weft_list_unlink_next(&group->ops);
	weft_schedule_free(&op->schedule);
	free(op);
}

static void report(struct weft_group *group, const struct weft_group_op *op)
{
	struct weft_ep *ep = group->ep;

	if (op->join && group->closed)
		return;
	if (op->join && group->err)
		weft_eq_add_error(ep->eq, &group->fid.fid, group->err, 0, NULL, 0);
	else if (op->join)
		weft_eq_add(ep->eq, FI_JOIN_COMPLETE, &group->fid.fid, op->context, 0);
	else if (group->err)
		weft_report_failure(ep, op->context, op->flags, group->err, NULL);
	else
		weft_report_sent(ep, op->context, op->flags);
}

/* Once a step's transfers are over: ends it, and starts the next or ends the operation. */
static void take_step(struct weft_group *group)
{
	struct weft_group_op *op = first_op(group);
	const struct weft_schedule *schedule = &op->schedule;

	if (op->len && !group->next_step && schedule->seed)
		memmove(schedule->seed_to, schedule->seed, op->len);
	if (op->len && group->next_step && current_step(group)->sum && !group->err)
		weft_arith_combine(op->datatype, op->op, current_step(group)->sum,
				   current_step(group)->in,
				   op->len / weft_arith_size(op->datatype));
	if (group->next_step < schedule->count) {
		start_step(group, &schedule->steps[group->next_step++], op->len);
		return;
	}
	report(group, op);
	free_first_op(group);
	group->tag++;
	group->next_step = 0;
	group->err = 0;
}

/* Gives up on a receive from a member that can't be reached. */
static void heed_probe(struct weft_group *group)
{
	int err = group->probe_err, earlier = group->err;

	group->probe_err = 0;
	if (!err || !group->receiving || group->members[current_step(group)->from] != group->probed)
		return;
	group->ep->class->cancel(group->ep, &group->received);
	if (!earlier && group->err == -FI_ECANCELED)
		group->err = err;
}

static void advance(struct weft_work *work)
{
	struct weft_group *group = weft_container(work, struct weft_group, advance);

	/* A transfer may drive progress, and so come back here. */
	if (group->ep->closing || group->advancing)
		return;
	group->advancing = true;
	heed_probe(group);
	while (!weft_list_empty(&group->ops) && !group->sending && !group->receiving)
		take_step(group);
	group->advancing = false;
	if (!weft_list_empty(&group->ops))
		return;
	weft_work_cancel(&group->tick);
	if (group->closed && !group->probing)
		weft_group_free(group);
}

static void tick(struct weft_work *work)
{
	struct weft_group *group = weft_container(work, struct weft_group, tick);
	struct weft_ep *ep = group->ep;
	bool joining = first_op(group)->join;

	if (ep->closing)
		return;
	/* An empty write needs only the member's device, so one that is merely busy passes. */
	if (group->receiving && !group->probing && ++group->idle_ticks >= PROBE_TICKS) {
		struct weft_xfer xfer = { .flags = FI_RMA | FI_WRITE, .remote_count = 1 };

		xfer.addr = group->probed = group->members[current_step(group)->from];
		group->idle_ticks = 0;
		group->probing = true;
		post(group, &xfer, &group->probe);
	}
	/* The application may wait for a join on its event queue alone. */
	if (joining)
		weft_engine_poll(ep->engine);
}

void weft_group_init(struct weft_group *group)
{
	weft_list_init(&group->ops);
	group->sent.done = on_sent;
	group->received.done = on_received;
	group->probe.done = on_probed;
	weft_work_init(&group->advance, advance);
	weft_work_init(&group->tick, tick);
}

void weft_group_add(struct weft_group *group, struct weft_group_op *op)
{
	weft_list_append(&group->ops, &op->link);
	weft_engine_tick(group->ep->engine, &group->tick);
	advance(&group->advance);
}

void weft_group_close(struct weft_group *group)
{
	group->closed = true;
	advance(&group->advance);
}

void weft_group_free(struct weft_group *group)
{
	weft_work_cancel(&group->advance);
	weft_work_cancel(&group->tick);
	while (!weft_list_empty(&group->ops))
		free_first_op(group);
	weft_list_unlink(&group->link);
	free(group->members);
	free(group);
}
