/*
 * Runs a collective group's operations. A member that meets an error still takes every step, and
 * sends word of the failure in place of data, so that those who depend on it fail too, and none
 * waits without end.
 */
#include "coll/group.h"
#include "api/completion/report.h"
#include "api/ep/calls.h"
#include "wire/collective.h"
#include <stdlib.h>
#include <string.h>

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
		weft_loop_defer(group->ep->loop, &group->advance);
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
	weft_member_wait_end(&group->wait);
	if (!err && len != first_op(group)->len)
		err = len == WEFT_COLLECTIVE_FAILED ? -FI_ECONNABORTED : -FI_EINVAL;
	note(group, err);
	advance_later(group);
}

static void on_member_lost(struct weft_member_wait *wait, int err)
{
	struct weft_group *group = weft_container(wait, struct weft_group, wait);
	int earlier = group->err;

	group->ep->class->cancel(group->ep, &group->received);
	if (!earlier && group->err == -FI_ECANCELED)
		group->err = err;
}

static void post_message(struct weft_group *group, uint64_t direction, size_t rank, uint64_t *word,
			 const void *data, size_t len)
{
	struct iovec iov[] = { { word, sizeof(*word) }, { (void *)data, len } };
	struct weft_hook *hook = direction == FI_SEND ? &group->sent : &group->received;
	struct weft_xfer xfer = { .flags = FI_COLLECTIVE | WEFT_HOOKED | direction,
				  .context = hook,
				  .addr = group->members[rank],
				  .tag = group->tag };
	ssize_t err;

	weft_buffers_set(&xfer.local, iov, NULL, weft_count(iov));
	err = weft_calls_start(group->ep, &xfer);
	if (err)
		hook->done(hook, (int)err);
}

static void start_step(struct weft_group *group, const struct weft_step *step, size_t len)
{
	group->receiving = step->from != WEFT_NO_RANK;
	group->sending = step->to != WEFT_NO_RANK;
	if (step->from != WEFT_NO_RANK) {
		note(group, weft_member_wait_start(&group->ep->groups->watch, &group->wait,
						   group->members[step->from]));
		group->word_in = weft_collective_encode(WEFT_COLLECTIVE_FAILED);
		post_message(group, FI_RECV, step->from, &group->word_in, step->in, len);
	}
	if (step->to != WEFT_NO_RANK) {
		group->word_out = weft_collective_encode(group->err ? WEFT_COLLECTIVE_FAILED : len);
		post_message(group, FI_SEND, step->to, &group->word_out, step->out,
			     group->err ? 0 : len);
	}
}

static void dequeue(struct weft_group_op *op)
{
	if (op->queued)
		weft_multimap_remove(&op->group->ep->groups->queued, &op->node);
	op->queued = false;
}

static void free_op(struct weft_group_op *op)
{
	op->group->ep->groups->joining -= op->join;
	dequeue(op);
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

	dequeue(op);
	if (op->len && !group->next_step && schedule->seed)
		memmove(schedule->seed_to, schedule->seed, op->len);
	if (op->len && group->next_step && current_step(group)->sum && !group->err)
		weft_arith_combine(op->datatype, op->op, current_step(group)->sum,
				   current_step(group)->in,
				   op->len / weft_datatypes[op->datatype].size);
	if (group->next_step < schedule->count) {
		start_step(group, &schedule->steps[group->next_step++], op->len);
		return;
	}
	report(group, op);
	weft_list_unlink_next(&group->ops);
	free_op(op);
	group->tag++;
	group->next_step = 0;
	group->err = 0;
}

static void advance(struct weft_work *work)
{
	struct weft_group *group = weft_container(work, struct weft_group, advance);

	/* A transfer may drive progress, and so come back here. */
	if (group->ep->closing || group->advancing)
		return;
	group->advancing = true;
	while (!weft_list_empty(&group->ops) && !group->sending && !group->receiving)
		take_step(group);
	group->advancing = false;
	if (group->closed && weft_list_empty(&group->ops))
		weft_group_free(group);
}

void weft_group_init(struct weft_group *group)
{
	weft_list_init(&group->ops);
	weft_list_init(&group->wait.link);
	group->sent.done = on_sent;
	group->received.done = on_received;
	group->wait.lost = on_member_lost;
	weft_work_init(&group->advance, advance);
	weft_list_append(&group->ep->groups->all, &group->link);
}

void weft_group_add(struct weft_group *group, struct weft_group_op *op)
{
	struct weft_groups *groups = group->ep->groups;

	op->group = group;
	op->queued = op->context && !weft_list_empty(&group->ops);
	if (op->queued)
		weft_multimap_insert(&groups->queued, &op->node, (uintptr_t)op->context);
	groups->joining += op->join;
	weft_list_append(&group->ops, &op->link);
	advance(&group->advance);
}

bool weft_group_cancel(struct weft_ep *ep, void *context)
{
	struct weft_multimap_node *node =
		ep->groups ? weft_multimap_first(&ep->groups->queued, (uintptr_t)context) : NULL;
	struct weft_group_op *op;

	if (!node)
		return false;
	op = weft_container(node, struct weft_group_op, node);
	weft_report_failure(ep, context, op->flags, -FI_ECANCELED, NULL);
	weft_list_unlink(&op->link);
	free_op(op);
	return true;
}

void weft_group_close(struct weft_group *group)
{
	group->closed = true;
	advance(&group->advance);
}

void weft_group_free(struct weft_group *group)
{
	weft_work_cancel(&group->advance);
	weft_member_wait_end(&group->wait);
	weft_list_each (&group->ops, struct weft_group_op, link, op)
		free_op(op);
	weft_list_unlink(&group->link);
	free(group->members);
	free(group->sorted);
	free(group);
}
