/* Checks every access to memory, and binds and invalidates windows. */
#include "nic/key.h"

#include "nic/qp.h"

static void stop(struct object *object)
{
	CONTAINER(object, struct key, object)->pd->users--;
}

struct key *key_create(struct object *pd, struct process *process)
{
	static uint8_t next_tag;
	struct key *key = object_create(pd->context, process, OBJECT_KEY, sizeof(*key));

	key->object.stop = stop;
	key->tag = next_tag++;
	key->pd = pd;
	pd->users++;
	return key;
}

/* Ignores the tag. */
static struct key *find(const struct object *pd, uint32_t value)
{
	struct key *key = object_find(NULL, OBJECT_KEY, value >> 8);

	return key && key->pd == pd ? key : NULL;
}

static const struct key *find_covering(const struct object *pd, uint32_t value, uint64_t start,
				       uint64_t length, unsigned int access)
{
	const struct key *key = find(pd, value);

	if (!key || !key->valid || key_value(key) != value || access & ~key->access ||
	    start < key->start || length > key->length || start - key->start > key->length - length)
		return NULL;
	return key;
}

static void add_range(struct buffer *buffer, const struct key *region, uint64_t start,
		      uint64_t length)
{
	buffer_add(buffer, (struct span){ region->object.process,
					  region->address + (start - region->start), length });
}

bool key_reach_remote(const struct qp *qp, const struct mlx5_wqe_raddr_seg *segment,
		      uint64_t length, unsigned int access, struct buffer *buffer)
{
	uint64_t start = be64toh(segment->raddr);
	const struct key *key =
		find_covering(qp->pd, be32toh(segment->rkey), start, length, access);

	if (key && key->window_type) {
		if (key->window_type == IBV_MW_TYPE_2 && key->qp_number != qp->object.number)
			return false;
		start = key->address + (start - key->start);
		key = find_covering(qp->pd, key->region_key, start, length, 0);
	}
	if (key)
		add_range(buffer, key, start, length);
	return key;
}

bool key_reach_local(const struct object *pd, const struct mlx5_wqe_data_seg *segment,
		     unsigned int access, struct buffer *buffer)
{
	uint64_t start = be64toh(segment->addr), length = be32toh(segment->byte_count) ?: 1U << 31;
	const struct key *key = find_covering(pd, be32toh(segment->lkey), start, length, access);

	if (!key || key->window_type)
		return false;
	add_range(buffer, key, start, length);
	return true;
}

static unsigned int access_of(uint8_t flags)
{
	return (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_LOCAL_WRITE ? IBV_ACCESS_LOCAL_WRITE :
									 0) |
	       (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ ? IBV_ACCESS_REMOTE_READ :
									 0) |
	       (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE :
									  0) |
	       (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_ATOMIC ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static bool bind_window(struct key *window, const struct mlx5_wqe_mkey_context_seg *context,
			const struct mlx5_wqe_umr_klm_seg *segment)
{
	unsigned int access = access_of(context->access_flags), needed = IBV_ACCESS_MW_BIND;
	uint64_t address = be64toh(segment->address), length = be64toh(context->len);

	if (access & ~IBV_ACCESS_REMOTE_READ)
		needed |= IBV_ACCESS_LOCAL_WRITE;
	if (length > be32toh(segment->byte_count) ||
	    !find_covering(window->pd, be32toh(segment->mkey), address, length, needed))
		return false;
	window->access = access;
	window->start = be64toh(context->start_addr);
	window->length = length;
	window->address = address;
	window->region_key = be32toh(segment->mkey);
	return true;
}

bool key_change_window(const struct qp *qp, uint32_t value, const struct umr *umr)
{
	const struct mlx5_wqe_mkey_context_seg *context = (const void *)umr->context;
	uint64_t mask = be64toh(umr->control.mkey_mask);
	bool binding = !(context->free & MLX5_WQE_MKEY_CONTEXT_FREE);
	struct key *window = find(qp->pd, value);

	if (!window || !window->window_type || !(mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE))
		return false;
	if (umr->control.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE && window->valid)
		return false;
	if (umr->control.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN &&
	    window->qp_number != qp->object.number)
		return false;
	if (binding && !bind_window(window, context, &umr->region))
		return false;
	window->valid = binding;
	if (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY)
		window->tag = be32toh(context->qpn_mkey) & 0xff;
	if (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN)
		window->qp_number = be32toh(context->qpn_mkey) >> 8;
	return true;
}

bool key_invalidate_window(const struct qp *qp, uint32_t value)
{
	struct key *window = find(qp->pd, value);

	if (!window || window->window_type != IBV_MW_TYPE_2 || key_value(window) != value ||
	    window->qp_number != qp->object.number)
		return false;
	window->valid = false;
	return true;
}
