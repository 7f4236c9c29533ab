/*
 * Joins and leaves collective groups. The members never negotiate: each works out the group's tags
 * from their addresses, and from how often it has joined just these before.
 */
#include "coll/join.h"
#include "api/av/av_set.h"
#include "api/domain/unsupported.h"
#include "base/log.h"
#include "wire/collective.h"
#include <stdlib.h>

struct joined {
	struct weft_hash_node node; /* by the hash of the members */
	uint64_t times;
};

struct weft_group *weft_join_find(struct weft_ep *ep, fi_addr_t addr)
{
	struct weft_hash_node *node = ep->groups ? weft_hash_find(&ep->groups->open, addr) : NULL;

	return node ? weft_container(node, struct weft_group, node) : NULL;
}

static int compare_members(const void *a, const void *b)
{
	const struct weft_member *first = a, *second = b;

	return (first->addr > second->addr) - (first->addr < second->addr);
}

size_t weft_join_rank(const struct weft_group *group, fi_addr_t member)
{
	const struct weft_member key = { .addr = member };
	const struct weft_member *found =
		bsearch(&key, group->sorted, group->size, sizeof(key), compare_members);

	return found ? found->rank : WEFT_NO_RANK;
}

static int sort_members(struct weft_group *group)
{
	group->sorted = calloc(group->size + 1, sizeof(*group->sorted));
	if (!group->sorted)
		return -FI_ENOMEM;
	for (size_t rank = 0; rank < group->size; rank++)
		group->sorted[rank] = (struct weft_member){ group->members[rank], rank };
	qsort(group->sorted, group->size, sizeof(*group->sorted), compare_members);
	return 0;
}

static int group_close(struct fid *fid)
{
	struct weft_group *group = weft_container(fid, struct weft_group, fid.fid);
	struct weft_ep *ep = group->ep;

	weft_lock_enter(ep->lock);
	weft_eq_forget(ep->eq, fid);
	weft_hash_remove(&ep->groups->open, &group->node);
	weft_group_close(group);
	weft_lock_leave(ep->lock);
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
	if (!err)
		err = sort_members(group);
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

/* The application may wait for a join on its event queue alone. */
static void drive_joins(struct weft_work *work)
{
	struct weft_groups *groups = weft_container(work, struct weft_groups, tick);
	struct weft_ep *ep = groups->watch.ep;

	if (groups->joining && !ep->closing)
		weft_loop_poll(ep->loop);
	else
		weft_work_cancel(work);
}

static bool open_groups(struct weft_ep *ep)
{
	struct weft_groups *groups = ep->groups = calloc(1, sizeof(*groups));

	if (!groups)
		return false;
	weft_list_init(&groups->all);
	weft_hash_init(&groups->open);
	weft_hash_init(&groups->history);
	weft_pool_init(&groups->history_pool, sizeof(struct joined));
	weft_multimap_init(&groups->queued);
	weft_member_watch_init(&groups->watch, ep);
	weft_work_init(&groups->tick, drive_joins);
	return true;
}

static struct joined *find_history(struct weft_groups *groups, uint64_t hash)
{
	struct weft_hash_node *node = weft_hash_find(&groups->history, hash);
	struct joined *joined;

	if (node)
		return weft_container(node, struct joined, node);
	joined = weft_pool_get(&groups->history_pool);
	if (!joined)
		return NULL;
	joined->times = 0;
	weft_hash_insert(&groups->history, &joined->node, hash);
	return joined;
}

/* Under the lock. One who is not a member has nobody to wait for. */
static int start_join(struct weft_group *group, uint64_t hash, void *context)
{
	struct weft_collective barrier = { .kind = FI_BARRIER, .size = 1 };
	struct weft_ep *ep = group->ep;
	struct joined *joined =
		ep->groups || open_groups(ep) ? find_history(ep->groups, hash) : NULL;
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
	ep->users++;
	weft_group_init(group);
	weft_hash_insert(&ep->groups->open, &group->node, group->fid.fi_addr);
	weft_loop_tick(ep->loop, &ep->groups->tick);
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
		weft_lock_enter(ep->lock);
		err = start_join(group, hash, context);
		weft_lock_leave(ep->lock);
	}
	if (err) {
		*mc = NULL;
		free(group->members);
		free(group->sorted);
		free(group);
	}
	return err;
}

void weft_join_destroy(struct weft_ep *ep)
{
	struct weft_groups *groups = ep->groups;

	if (!groups)
		return;
	weft_lock_enter(ep->lock);
	weft_list_each (&groups->all, struct weft_group, link, group)
		weft_group_free(group);
	weft_member_watch_destroy(&groups->watch);
	weft_work_cancel(&groups->tick);
	weft_lock_leave(ep->lock);
	weft_hash_destroy(&groups->open);
	weft_hash_destroy(&groups->history);
	weft_pool_destroy(&groups->history_pool);
	weft_multimap_destroy(&groups->queued);
	free(groups);
	ep->groups = NULL;
}
