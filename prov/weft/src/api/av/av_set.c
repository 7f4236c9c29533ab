/* AV sets: ordered lists of an address vector's entries. */
#include "api/av/av_set.h"
#include "api/av/av_table.h"
#include "api/domain/unsupported.h"
#include "base/log.h"
#include "base/pool.h"
#include <stdlib.h>

#define SUPPORTED_FLAGS \
	(FI_UNIVERSE | FI_BARRIER_SET | FI_BROADCAST_SET | FI_ALLREDUCE_SET | FI_ALLGATHER_SET | \
	 FI_REDUCE_SET | FI_SCATTER_SET | FI_GATHER_SET)

struct member {
	struct weft_hash_node node; /* by address */
	struct weft_list link;
	bool shared; /* during an intersection: the other set has it too */
};

struct weft_av_set {
	struct fid_av_set fid;
	struct weft_av *av;
	pthread_mutex_t lock;
	struct weft_list order;
	struct weft_hash members;
	struct weft_pool pool;
};

static struct weft_av_set *set_of(const struct fid_av_set *fid)
{
	return weft_container(fid, struct weft_av_set, fid);
}

static struct member *find(const struct weft_av_set *set, fi_addr_t addr)
{
	struct weft_hash_node *node = weft_hash_find(&set->members, addr);

	return node ? weft_container(node, struct member, node) : NULL;
}

static bool in_av(struct weft_av *av, fi_addr_t index)
{
	union weft_addr addr;

	return !weft_av_get(av, index, &addr);
}

static int append(struct weft_av_set *set, fi_addr_t addr)
{
	struct member *member = weft_pool_get(&set->pool);

	if (!member)
		return -FI_ENOMEM;
	member->shared = false;
	weft_hash_insert(&set->members, &member->node, addr);
	weft_list_append(&set->order, &member->link);
	return 0;
}

static void drop(struct weft_av_set *set, struct member *member)
{
	weft_hash_remove(&set->members, &member->node);
	weft_list_unlink(&member->link);
	weft_pool_put(&set->pool, member);
}

int weft_av_set_copy(const struct fid_av_set *fid, const struct weft_av *av, fi_addr_t **members,
		     size_t *count)
{
	struct weft_av_set *set;

	if (!fid || fid->fid.fclass != FI_CLASS_AV_SET || set_of(fid)->av != av) {
		weft_warn("that is not an AV set of the same address vector");
		return -FI_EINVAL;
	}
	set = set_of(fid);
	pthread_mutex_lock(&set->lock);
	*count = 0;
	*members = calloc(set->members.count + 1, sizeof(**members));
	if (*members)
		weft_list_each (&set->order, struct member, link, member)
			(*members)[(*count)++] = member->node.key;
	pthread_mutex_unlock(&set->lock);
	return *members ? 0 : -FI_ENOMEM;
}

/* Without memory for them all, it adds none. */
static int add_all(struct weft_av_set *set, const fi_addr_t *others, size_t count)
{
	size_t before = set->members.count;
	int err = 0;

	for (size_t i = 0; !err && i < count; i++)
		if (!find(set, others[i]))
			err = append(set, others[i]);
	while (err && set->members.count > before)
		drop(set, weft_container(set->order.prev, struct member, link));
	return err;
}

static int keep_only(struct weft_av_set *set, const fi_addr_t *others, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct member *member = find(set, others[i]);

		if (member)
			member->shared = true;
	}
	weft_list_each (&set->order, struct member, link, member) {
		if (member->shared)
			member->shared = false;
		else
			drop(set, member);
	}
	return 0;
}

static int drop_all(struct weft_av_set *set, const fi_addr_t *others, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct member *member = find(set, others[i]);

		if (member)
			drop(set, member);
	}
	return 0;
}

/* Works from a copy of the other set, which may be the same one, to hold one lock at a time. */
static int combine(struct fid_av_set *fid, const struct fid_av_set *other,
		   int (*apply)(struct weft_av_set *set, const fi_addr_t *others, size_t count))
{
	struct weft_av_set *set = set_of(fid);
	fi_addr_t *others;
	size_t count;
	int err = weft_av_set_copy(other, set->av, &others, &count);

	if (err)
		return err;
	pthread_mutex_lock(&set->lock);
	err = apply(set, others, count);
	pthread_mutex_unlock(&set->lock);
	free(others);
	return err;
}

static int set_union(struct fid_av_set *fid, const struct fid_av_set *other)
{
	return combine(fid, other, add_all);
}

static int set_intersect(struct fid_av_set *fid, const struct fid_av_set *other)
{
	return combine(fid, other, keep_only);
}

static int set_diff(struct fid_av_set *fid, const struct fid_av_set *other)
{
	return combine(fid, other, drop_all);
}

static int set_insert(struct fid_av_set *fid, fi_addr_t addr)
{
	struct weft_av_set *set = set_of(fid);
	int err = -FI_EINVAL;

	if (!in_av(set->av, addr))
		return err;
	pthread_mutex_lock(&set->lock);
	if (!find(set, addr))
		err = append(set, addr);
	pthread_mutex_unlock(&set->lock);
	return err;
}

static int set_remove(struct fid_av_set *fid, fi_addr_t addr)
{
	struct weft_av_set *set = set_of(fid);
	struct member *member;

	pthread_mutex_lock(&set->lock);
	member = find(set, addr);
	if (member)
		drop(set, member);
	pthread_mutex_unlock(&set->lock);
	return member ? 0 : -FI_EINVAL;
}

/* A join involves only the new group's members, so this address is a mere token. */
static int set_addr(struct fid_av_set *fid, fi_addr_t *addr)
{
	if (!addr)
		return -FI_EINVAL;
	*addr = (uintptr_t)fid;
	return 0;
}

static int set_close(struct fid *fid)
{
	struct weft_av_set *set = weft_container(fid, struct weft_av_set, fid.fid);

	set->av->sets--;
	pthread_mutex_destroy(&set->lock);
	weft_hash_destroy(&set->members);
	weft_pool_destroy(&set->pool);
	free(set);
	return 0;
}

static struct fi_ops set_fid_ops =
	WEFT_FID_OPS(set_close, weft_no_bind, weft_no_control, weft_no_ops_open);

static struct fi_ops_av_set set_ops = {
	.size = sizeof(set_ops),
	.set_union = set_union,
	.intersect = set_intersect,
	.diff = set_diff,
	.insert = set_insert,
	.remove = set_remove,
	.addr = set_addr,
};

static int add_first_members(struct weft_av_set *set, const struct fi_av_set_attr *attr)
{
	fi_addr_t first = attr->start_addr, last = attr->end_addr,
		  end = weft_av_table_end(set->av->table);
	uint64_t stride = first == last ? 1 : attr->stride;
	int err = 0;

	if (attr->flags & FI_UNIVERSE) {
		first = 0;
		last = end;
		stride = 1;
	} else if (first == FI_ADDR_NOTAVAIL && last == FI_ADDR_NOTAVAIL) {
		return 0;
	} else if (first > last || last == FI_ADDR_NOTAVAIL || !stride) {
		weft_warn("an AV set needs start_addr <= end_addr and a stride, or "
			  "FI_ADDR_NOTAVAIL as both addresses");
		return -FI_EINVAL;
	}
	for (fi_addr_t at = first; !err && at <= last && at < end; at += weft_min(stride, end))
		if (in_av(set->av, at))
			err = append(set, at);
	return err;
}

int weft_av_set_open(struct fid_av *av, struct fi_av_set_attr *attr, struct fid_av_set **fid,
		     void *context)
{
	struct weft_av_set *set;
	int err;

	if (!attr || !fid)
		return -FI_EINVAL;
	if ((attr->flags & ~SUPPORTED_FLAGS) || attr->comm_key_size) {
		weft_warn("AV sets have no communication key, all-to-all or reduce-scatter");
		return -FI_EOPNOTSUPP;
	}
	set = calloc(1, sizeof(*set));
	if (!set)
		return -FI_ENOMEM;
	set->fid = (struct fid_av_set){ { FI_CLASS_AV_SET, context, &set_fid_ops }, &set_ops };
	set->av = weft_container(av, struct weft_av, fid);
	set->av->sets++;
	pthread_mutex_init(&set->lock, NULL);
	weft_list_init(&set->order);
	weft_hash_init(&set->members);
	weft_pool_init(&set->pool, sizeof(struct member));
	err = add_first_members(set, attr);
	if (err)
		set_close(&set->fid.fid);
	else
		*fid = &set->fid;
	return err;
}
