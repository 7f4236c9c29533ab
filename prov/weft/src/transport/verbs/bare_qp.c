/* Sizes a queue pair that carries no packets. */
#include "transport/verbs/bare_qp.h"

enum { DEPTH = 30 }; /* with one slot for stopping and a device's spare, a power of two */

int weft_qp_open_bare(struct weft_qp *qp, struct weft_engine *engine,
		      const struct weft_channel_attr *channel)
{
	struct weft_qp_attr attr = {
		.channel = *channel,
		.depth = weft_min(DEPTH, weft_nic_limits(engine->nic)->max_send_wr - 1),
		.max_sge = 1,
		.recvq = &engine->unused_recvq,
	};
	/* Not every device makes a pair with no receive queue. */
	int err = attr.recvq->engine ? 0 :
				       weft_recvq_open(attr.recvq, engine, 1, 1, false, NULL, NULL);

	return err ? err : weft_qp_open_quietly(qp, engine, &attr, false);
}
