/*
 * Joins and leaves collective groups. The members never negotiate: each works out the group's tags
 * from their addresses, and from how often it has joined just these before.
 */
#include "core/join.h"
#include "base/log.h"
#include "core/av_set.h"
#include "core/unsupported.h"
#include "wire/collective.h"
#include <stdlib.h>

struct joined {
	uint64_t hash, times;
};

struct weft_groups {
	struct weft_list list;
	struct joined *history;
	size_t history_count;
};

struct weft_group *weft_join_find(struct weft_ep *ep, fi_addr_t addr)
{
	if (!ep->groups)
		return NULL;
	weft_list_each (&ep->groups->list, struct weft_group, link, group)
		if (group->fid.fi_addr == addr && !group->closed)
			return group;
	return NULL;
}

size_t weft_join_rank(const struct weft_group *group, fi_addr_t member)
{
	for (size_t rank = 0; rank < group->size; rank++)
		if (group->members[rank] == member)
			return rank;
	return WEFT_NO_RANK;
}

static int group_close(struct fid *fid)
{
	struct weft_group *group = weft_container(fid, struct weft_group, fid.fid);
	struct weft_ep *ep = group->ep;

	weft_gate_enter(ep->gate);
	weft_eq_forget(ep->eq, fid);
	weft_group_close(group);
	weft_gate_leave(ep->gate);
	ep->users--;
	return 0;
}

static struct fi_ops group_fid_ops =
	WEFT_FID_OPS(group_close, weft_no_bind, weft_no_control, weft_no_ops_open);

static int read_members(struct weft_group *group, const struct fid_av_set *set, uint64_t *hash)
{
	struct weft_ep *ep = group->ep;
	union weft_addr addr = { 0 };
	size_t len = sizeof(addr);
	int err = fi_getname(&ep->handle.fid.fid, &addr, &len);

	if (!err)
		err = weft_av_set_copy(set, ep->av, &group->members, &group->size);
	if (err)
		return err;
	group->rank = weft_join_rank(group, weft_av_find(ep->av, &addr));
	*hash = WEFT_GROUP_HASH_START;
	for (size_t rank = 0; rank < group->size; rank++) {
		if (weft_av_get(ep->av, group->members[rank], &addr)) {
			weft_warn("member %zu of the AV set has been removed from the AV", rank);
			return -FI_EINVAL;
		}
		*hash = weft_group_hash(*hash, &addr);
	}
	return 0;
}

static struct joined *find_history(struct weft_ep *ep, uint64_t hash)
{
	struct weft_groups *groups = ep->groups;
	struct joined *history;

	if (!groups) {
		groups = ep->groups = calloc(1, sizeof(*groups));
		if (!groups)
			return NULL;
		weft_list_init(&groups->list);
	}
	for (size_t i = 0; i < groups->history_count; i++)
		if (groups->history[i].hash == hash)
			return &groups->history[i];
	history = reallocarray(groups->history, groups->history_count + 1, sizeof(*history));
	if (!history)
		return NULL;
	groups->history = history;
	history[groups->history_count] = (struct joined){ hash, 0 };
	return &history[groups->history_count++];
}

/* Inside the gate. One who is not a member has nobody to wait for. */
static int start_join(struct weft_group *group, uint64_t hash, void *context)
{
	struct weft_collective barrier = { .kind = FI_BARRIER, .size = 1 };
	struct joined *joined = find_history(group->ep, hash);
	struct weft_group_op *op = calloc(1, sizeof(*op));

	if (group->rank != WEFT_NO_RANK) {
		barrier.size = group->size;
		barrier.rank = group->rank;
	}
	if (!joined || !op || weft_schedule_plan(&op->schedule, &barrier)) {
		free(op);
		return -FI_ENOMEM;
	}
	op->join = true;
	op->context = context;
	group->tag = weft_group_first_tag(hash, joined->times++);
	group->ep->users++;
	weft_group_init(group);
	weft_list_append(&group->ep->groups->list, &group->link);
	weft_group_add(group, op);
	return 0;
}

int weft_join(struct weft_ep *ep, const struct fid_av_set *set, struct fid_mc **mc, void *context)
{
	struct weft_group *group;
	uint64_t hash;
	int err;

	if (ep->unable & FI_COLLECTIVE)
		return -FI_EOPNOTSUPP;
	if (!ep->enabled)
		return -FI_EOPBADSTATE;
	if (!ep->eq) {
		weft_warn("bind an event queue to the endpoint before fi_join_collective");
		return -FI_ENOEQ;
	}
	group = calloc(1, sizeof(*group));
	if (!group)
		return -FI_ENOMEM;
	group->fid = (struct fid_mc){ { FI_CLASS_MC, context, &group_fid_ops }, (uintptr_t)group };
	group->ep = ep;
	err = read_members(group, set, &hash);
	if (!err) {
		*mc = &group->fid;
		weft_gate_enter(ep->gate);
		err = start_join(group, hash, context);
		weft_gate_leave(ep->gate);
	}
	if (err) {
		*mc = NULL;
		free(group->members);
		free(group);
	}
	return err;
}

void weft_join_destroy(struct weft_ep *ep)
{
	if (!ep->groups)
		return;
	weft_gate_enter(ep->gate);
	weft_list_each (&ep->groups->list, struct weft_group, link, group)
		weft_group_free(group);
	weft_gate_leave(ep->gate);
	free(ep->groups->history);
	free(ep->groups);
	ep->groups = NULL;
}
