/* Readies a queue pair for posts that are written straight to its ring, and rings for its chains.
 */
#include "transport/verbs/mlx5/post.h"

static void ring_for_chain(struct weft_work *work)
{
	struct weft_qp *qp = weft_container(work, struct weft_qp, post_chain);
	struct weft_mlx5_chain *chain = &qp->ring_chain;

	if (chain->awaited)
		chain->last->mode |= WEFT_MLX5_SIGNALLED;
	weft_mlx5_sq_ring(&qp->sq, chain->last, 0);
	weft_sendq_count_chain(qp, chain->count);
	*chain = (struct weft_mlx5_chain){ 0 };
}

int weft_mlx5_take_sendq(struct weft_qp *qp)
{
	int err = weft_mlx5_sq_open(&qp->sq, qp->qp, &qp->engine->doorbell);

	if (err)
		return err;
	for (size_t i = 0; i <= qp->channel.depth; i++)
		qp->channel.slots[i].signal = weft_mlx5_mode_of(qp->channel.slots[i].signal);
	qp->post = weft_sendq_post_direct;
	weft_work_init(&qp->post_chain, ring_for_chain);
	return 0;
}
