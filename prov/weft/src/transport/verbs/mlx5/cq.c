/* Takes over a completion ring, arms it, and reads its unusual entries. */
#include "transport/verbs/mlx5/cq.h"

enum { ARMING_WORD = 1, EVENTS_SHIFT = 28 };

int weft_mlx5_cq_open(struct weft_mlx5_cq *cq, struct ibv_cq *from)
{
	struct mlx5dv_cq exposed = { 0 };
	int err = weft_mlx5_expose(&(struct mlx5dv_obj){ .cq = { from, &exposed } }, MLX5DV_OBJ_CQ);
	struct mlx5_cqe64 *entries = exposed.buf;

	if (err)
		return err;
	if (exposed.cqe_size != sizeof(*entries) || !weft_is_power_of_two(exposed.cqe_cnt) ||
	    !exposed.cq_uar)
		return -FI_EOPNOTSUPP;
	/* As if written on a lap before the first, so that the owner bit alone tells. */
	for (size_t i = 0; i < exposed.cqe_cnt; i++)
		entries[i].op_own |= MLX5_CQE_OWNER_MASK;
	*cq = (struct weft_mlx5_cq){
		.next = entries,
		.start = entries,
		.end = entries + exposed.cqe_cnt,
		.record = exposed.dbrec,
		.doorbell = (void *)((uint8_t *)exposed.cq_uar + MLX5_CQ_DOORBELL),
		.number = exposed.cqn,
	};
	return 0;
}

/* The card ignores an arming whose count of events is behind its own. */
void weft_mlx5_cq_arm(struct weft_mlx5_cq *cq, bool solicited_only)
{
	uint32_t word = cq->events % 4 << EVENTS_SHIFT | (cq->index & 0xffffff) |
			(solicited_only ? MLX5_CQ_DB_REQ_NOT_SOL : MLX5_CQ_DB_REQ_NOT);

	cq->record[ARMING_WORD] = htobe32(word);
	weft_mlx5_flush();
	*cq->doorbell = htobe64((uint64_t)word << 32 | cq->number);
	weft_mlx5_flush();
}

void weft_mlx5_read_failure(const struct mlx5_cqe64 *cqe, struct ibv_wc *wc)
{
	static const uint8_t statuses[] = {
		[MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR] = IBV_WC_LOC_LEN_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR] = IBV_WC_LOC_QP_OP_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_PROT_ERR] = IBV_WC_LOC_PROT_ERR,
		[MLX5_CQE_SYNDROME_WR_FLUSH_ERR] = IBV_WC_WR_FLUSH_ERR,
		[MLX5_CQE_SYNDROME_MW_BIND_ERR] = IBV_WC_MW_BIND_ERR,
		[MLX5_CQE_SYNDROME_BAD_RESP_ERR] = IBV_WC_BAD_RESP_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR] = IBV_WC_LOC_ACCESS_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR] = IBV_WC_REM_INV_REQ_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR] = IBV_WC_REM_ACCESS_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_OP_ERR] = IBV_WC_REM_OP_ERR,
		[MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR] = IBV_WC_RETRY_EXC_ERR,
		[MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR] = IBV_WC_RNR_RETRY_EXC_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR] = IBV_WC_REM_ABORT_ERR,
	};
	const struct mlx5_err_cqe *failure = (const void *)cqe;
	size_t syndrome = failure->syndrome;

	wc->status = syndrome < weft_count(statuses) && statuses[syndrome] ? statuses[syndrome] :
									     IBV_WC_GENERAL_ERR;
	wc->vendor_err = failure->vendor_err_synd;
}

bool weft_mlx5_scatter(const struct ibv_recv_wr *wr, const void *from, size_t len)
{
	for (int i = 0; len && i < wr->num_sge; i++) {
		size_t part = weft_min(len, wr->sg_list[i].length);

		weft_copy_short((void *)(uintptr_t)wr->sg_list[i].addr, from, part);
		from = (const uint8_t *)from + part;
		len -= part;
	}
	return !len;
}
