/* AV sets: ordered lists of an address vector's entries. */
#include "core/av_set.h"
#include "base/log.h"
#include "core/av_table.h"
#include "core/unsupported.h"
#include <stdlib.h>
#include <string.h>

#define SUPPORTED_FLAGS \
	(FI_UNIVERSE | FI_BARRIER_SET | FI_BROADCAST_SET | FI_ALLREDUCE_SET | FI_ALLGATHER_SET | \
	 FI_REDUCE_SET | FI_SCATTER_SET | FI_GATHER_SET)

static struct weft_av_set *set_of(const struct fid_av_set *fid)
{
	return weft_container(fid, struct weft_av_set, fid);
}

/* Returns `count` if it isn't there. */
static size_t position(const fi_addr_t *members, size_t count, fi_addr_t addr)
{
	size_t i = 0;

	while (i < count && members[i] != addr)
		i++;
	return i;
}

static bool in_av(struct weft_av *av, fi_addr_t index)
{
	union weft_addr addr;

	return !weft_av_get(av, index, &addr);
}

static int reserve(struct weft_av_set *set, size_t more)
{
	size_t capacity = weft_max(2 * set->capacity, set->count + more);
	fi_addr_t *members;

	if (set->count + more <= set->capacity)
		return 0;
	members = reallocarray(set->members, capacity, sizeof(*members));
	if (!members)
		return -FI_ENOMEM;
	set->members = members;
	set->capacity = capacity;
	return 0;
}

static int append(struct weft_av_set *set, fi_addr_t addr)
{
	int err = reserve(set, 1);

	if (!err)
		set->members[set->count++] = addr;
	return err;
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
	*count = set->count;
	*members = calloc(set->count + 1, sizeof(**members));
	if (*members && set->count)
		memcpy(*members, set->members, set->count * sizeof(**members));
	pthread_mutex_unlock(&set->lock);
	return *members ? 0 : -FI_ENOMEM;
}

static int set_union(struct fid_av_set *fid, const struct fid_av_set *other)
{
	struct weft_av_set *set = set_of(fid);
	fi_addr_t *others;
	size_t count;
	int err = weft_av_set_copy(other, set->av, &others, &count);

	if (err)
		return err;
	pthread_mutex_lock(&set->lock);
	err = reserve(set, count);
	for (size_t i = 0, own = set->count; !err && i < count; i++)
		if (position(set->members, own, others[i]) == own)
			set->members[set->count++] = others[i];
	pthread_mutex_unlock(&set->lock);
	free(others);
	return err;
}

/* Keeps the members that are in the list, or those that aren't. Returns how many went. */
static size_t filter(struct weft_av_set *set, const fi_addr_t *list, size_t count, bool listed)
{
	size_t kept = 0, gone;

	pthread_mutex_lock(&set->lock);
	for (size_t i = 0; i < set->count; i++)
		if ((position(list, count, set->members[i]) < count) == listed)
			set->members[kept++] = set->members[i];
	gone = set->count - kept;
	set->count = kept;
	pthread_mutex_unlock(&set->lock);
	return gone;
}

static int filter_by_set(struct weft_av_set *set, const struct fid_av_set *other, bool listed)
{
	fi_addr_t *others;
	size_t count;
	int err = weft_av_set_copy(other, set->av, &others, &count);

	if (err)
		return err;
	filter(set, others, count, listed);
	free(others);
	return 0;
}

static int set_intersect(struct fid_av_set *fid, const struct fid_av_set *other)
{
	return filter_by_set(set_of(fid), other, true);
}

static int set_diff(struct fid_av_set *fid, const struct fid_av_set *other)
{
	return filter_by_set(set_of(fid), other, false);
}

static int set_insert(struct fid_av_set *fid, fi_addr_t addr)
{
	struct weft_av_set *set = set_of(fid);
	int err = -FI_EINVAL;

	if (!in_av(set->av, addr))
		return err;
	pthread_mutex_lock(&set->lock);
	if (position(set->members, set->count, addr) == set->count)
		err = append(set, addr);
	pthread_mutex_unlock(&set->lock);
	return err;
}

static int set_remove(struct fid_av_set *fid, fi_addr_t addr)
{
	return filter(set_of(fid), &addr, 1, false) ? 0 : -FI_EINVAL;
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
	free(set->members);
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
	uint64_t stride = attr->stride;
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
	err = add_first_members(set, attr);
	if (err)
		set_close(&set->fid.fid);
	else
		*fid = &set->fid;
	return err;
}
