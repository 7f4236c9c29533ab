/* Takes over a receive ring, and posts lists of requests to it. */
#include "transport/verbs/mlx5/rq.h"
#include <stdlib.h>

enum { ENTRIES_MAX = 1 << 16 };

static int take_over(struct weft_mlx5_rq *rq, void *start, size_t entries, size_t stride,
		     __be32 *record, bool shared)
{
	size_t segments = stride / WEFT_MLX5_SEGMENT;
	const struct ibv_recv_wr **posted;

	if (!weft_is_power_of_two(entries) || entries > ENTRIES_MAX || segments <= shared)
		return -FI_EOPNOTSUPP;
	posted = calloc(entries, sizeof(void *));
	if (!posted)
		return -FI_ENOMEM;
	*rq = (struct weft_mlx5_rq){
		.start = start,
		.posted = posted,
		.record = record,
		.stride = stride,
		.mask = entries - 1,
		.segments = segments - shared,
		.tail = shared ? entries - 1 : 0,
		.shared = shared,
	};
	return 0;
}

int weft_mlx5_rq_open(struct weft_mlx5_rq *rq, struct ibv_qp *qp)
{
	struct mlx5dv_qp exposed = { 0 };
	int err = weft_mlx5_expose(&(struct mlx5dv_obj){ .qp = { qp, &exposed } }, MLX5DV_OBJ_QP);

	return err ? err :
		     take_over(rq, exposed.rq.buf, exposed.rq.wqe_cnt, exposed.rq.stride,
			       &exposed.dbrec[MLX5_RCV_DBR], false);
}

/* The list of a new queue runs through every entry from 0 to its tail. */
int weft_mlx5_rq_open_shared(struct weft_mlx5_rq *rq, struct ibv_srq *srq)
{
	struct mlx5dv_srq exposed = { 0 };
	int err =
		weft_mlx5_expose(&(struct mlx5dv_obj){ .srq = { srq, &exposed } }, MLX5DV_OBJ_SRQ);

	if (err || exposed.head)
		return -FI_EOPNOTSUPP;
	return take_over(rq, exposed.buf, (size_t)exposed.tail + 1, exposed.stride, exposed.dbrec,
			 true);
}

void weft_mlx5_rq_close(struct weft_mlx5_rq *rq)
{
	free((void *)rq->posted);
	*rq = (struct weft_mlx5_rq){ 0 };
}

void weft_mlx5_rq_post(struct weft_mlx5_rq *rq, const struct ibv_recv_wr *wr)
{
	for (; wr; wr = wr->next)
		weft_mlx5_rq_fill(rq, wr, wr->num_sge);
	weft_mlx5_rq_publish(rq);
}
