/* Takes over a send ring and its register, and builds the entries that change windows. */
#include "transport/verbs/mlx5/sq.h"

enum {
	BLOCKS_MAX = 1 << 15, /* so that a 16-bit index names one request in flight */
	KLM_SEGMENTS = WEFT_MLX5_BLOCK / WEFT_MLX5_SEGMENT, /* a list is padded to a block */
	NO_QUEUE_PAIR = 0xffffff,
};

/* libmlx5 gives each thread domain a register of its own. */
int weft_mlx5_doorbell_open(struct weft_mlx5_doorbell *doorbell, struct ibv_pd *pd)
{
	struct ibv_td_init_attr td_attr = { 0 };
	struct ibv_parent_domain_init_attr attr = { .pd = pd };
	int err;

	*doorbell = (struct weft_mlx5_doorbell){ 0 };
	errno = ENOSPC;
	attr.td = doorbell->td = ibv_alloc_td(pd->context, &td_attr);
	doorbell->pd = doorbell->td ? ibv_alloc_parent_domain(pd->context, &attr) : NULL;
	if (doorbell->pd)
		return 0;
	err = weft_errno();
	weft_mlx5_doorbell_close(doorbell);
	return err;
}

void weft_mlx5_doorbell_close(struct weft_mlx5_doorbell *doorbell)
{
	if (doorbell->pd)
		ibv_dealloc_pd(doorbell->pd);
	if (doorbell->td)
		ibv_dealloc_td(doorbell->td);
	*doorbell = (struct weft_mlx5_doorbell){ 0 };
}

/* Only a pair tells where the register is. */
static bool find_register(struct weft_mlx5_doorbell *doorbell, const struct mlx5dv_qp *exposed)
{
	uintptr_t first = (uintptr_t)exposed->bf.reg, half = exposed->bf.size;

	if (doorbell->next)
		return (doorbell->next & ~doorbell->half) == first;
	if (!first || first & half || half % WEFT_MLX5_BLOCK ||
	    (half && !weft_is_power_of_two(half)))
		return false;
	doorbell->next = first;
	doorbell->half = half;
	if (WEFT_MLX5_HAS_BLUEFLAME && !weft_mlx5_switched_on("MLX5_SHUT_UP_BF"))
		doorbell->blueflame = half;
	return true;
}

int weft_mlx5_sq_open(struct weft_mlx5_sq *sq, struct ibv_qp *qp,
		      struct weft_mlx5_doorbell *doorbell)
{
	struct mlx5dv_qp exposed = { 0 };
	int err = weft_mlx5_expose(&(struct mlx5dv_obj){ .qp = { qp, &exposed } }, MLX5DV_OBJ_QP);

	if (err)
		return err;
	if (exposed.sq.stride != WEFT_MLX5_BLOCK || !weft_is_power_of_two(exposed.sq.wqe_cnt) ||
	    exposed.sq.wqe_cnt > BLOCKS_MAX || (uintptr_t)exposed.sq.buf % WEFT_MLX5_BLOCK ||
	    !find_register(doorbell, &exposed))
		return -FI_EOPNOTSUPP;
	*sq = (struct weft_mlx5_sq){
		.next = exposed.sq.buf,
		.start = exposed.sq.buf,
		.end = (uint8_t *)exposed.sq.buf + (size_t)exposed.sq.wqe_cnt * WEFT_MLX5_BLOCK,
		.number = qp->qp_num << 8,
		.record = &exposed.dbrec[MLX5_SND_DBR],
		.doorbell = doorbell,
	};
	return 0;
}

uint8_t *weft_mlx5_sq_copy_around(const struct weft_mlx5_sq *sq, uint8_t *to, const void *from,
				  size_t len)
{
	size_t before = (size_t)(sq->end - to);

	memcpy(to, from, before);
	return mempcpy(sq->start, (const uint8_t *)from + before, len - before);
}

/* What follows the first segment, in an entry that changes a window. */
struct window_change {
	struct mlx5_wqe_umr_ctrl_seg control;
	struct mlx5_wqe_mkey_context_seg context;
};

/* The control segment says which fields of the context count. */
#define ANY_CHANGE \
	(MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE | MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY | \
	 MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN)
#define BINDING \
	(MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR | MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN | \
	 MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_LOCAL_WRITE | \
	 MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_READ | \
	 MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE | \
	 MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_ATOMIC)
#define LIST_IN_ENTRY (MLX5_WQE_UMR_CTRL_FLAG_INLINE | MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET)

static void *block_of(const struct weft_mlx5_sq *sq, size_t number)
{
	uint8_t *at = sq->next + number * WEFT_MLX5_BLOCK;

	return at < sq->end ? at : sq->start + (at - sq->end);
}

/* The control segment ends the first block, and the context is the second. */
static void put_change(const struct weft_mlx5_sq *sq, const struct window_change *change)
{
	memcpy(sq->next + WEFT_MLX5_SEGMENT, &change->control, sizeof(change->control));
	memcpy(block_of(sq, 1), &change->context, sizeof(change->context));
}

static size_t put_unbound(const struct weft_mlx5_sq *sq, uint8_t tag)
{
	struct window_change change = {
		.control = { .flags = LIST_IN_ENTRY | MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN,
			     .mkey_mask = htobe64(ANY_CHANGE) },
		.context = { .free = MLX5_WQE_MKEY_CONTEXT_FREE,
			     .qpn_mkey = htobe32((uint32_t)NO_QUEUE_PAIR << 8 | tag) },
	};

	put_change(sq, &change);
	return WEFT_MLX5_SEGMENT + sizeof(change);
}

static uint8_t access_of(unsigned flags)
{
	return (flags & IBV_ACCESS_REMOTE_READ ? MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ :
						 0) |
	       (flags & IBV_ACCESS_REMOTE_WRITE ? MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE :
						  0);
}

static size_t put_bound(const struct weft_mlx5_sq *sq, uint8_t tag,
			const struct ibv_mw_bind_info *info)
{
	struct window_change change = {
		.control = { .flags = LIST_IN_ENTRY | MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE,
			     .klm_octowords = htobe16(KLM_SEGMENTS),
			     .mkey_mask = htobe64(ANY_CHANGE | BINDING) },
		.context = { .access_flags = access_of(info->mw_access_flags),
			     .qpn_mkey = htobe32(sq->number | tag),
			     .start_addr = htobe64(info->addr),
			     .len = htobe64(info->length) },
	};
	struct mlx5_wqe_umr_klm_seg list[KLM_SEGMENTS] = {
		{ htobe32((uint32_t)info->length), htobe32(info->mr->lkey), htobe64(info->addr) },
	};

	put_change(sq, &change);
	memcpy(block_of(sq, 2), list, sizeof(list));
	return WEFT_MLX5_SEGMENT + sizeof(change) + sizeof(list);
}

size_t weft_mlx5_sq_build_window(struct weft_mlx5_sq *sq, const struct ibv_send_wr *wr, __be32 mode)
{
	bool binds = wr->opcode == IBV_WR_BIND_MW;
	uint8_t tag = binds ? (uint8_t)wr->bind_mw.rkey : 0;
	size_t size = binds && wr->bind_mw.bind_info.length ?
			      put_bound(sq, tag, &wr->bind_mw.bind_info) :
			      put_unbound(sq, tag);

	weft_mlx5_sq_seal(sq, MLX5_OPCODE_UMR, size, mode,
			  htobe32(binds ? wr->bind_mw.mw->rkey : wr->invalidate_rkey));
	/* The card would otherwise start the next request before the window has changed. */
	sq->fence = htobe32(MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE);
	return size;
}
