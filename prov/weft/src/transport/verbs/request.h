/* Packets and accesses as work requests, for struct weft_transport. */
#ifndef WEFT_TRANSPORT_VERBS_REQUEST_H
#define WEFT_TRANSPORT_VERBS_REQUEST_H

#include "transport/verbs/sendq.h"

int weft_verbs_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t least);
int weft_verbs_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done,
		      void *context, uint64_t flags);
int weft_verbs_commit_revoking(struct weft_channel *channel, struct weft_tx *tx, uint32_t key,
			       weft_done *done, void *context, uint64_t flags);
ssize_t weft_verbs_access(struct weft_channel *channel, const struct weft_request *request);

/* Takes a free cell for an atomic, whose buffer may not be registered, and points `sge` at it. */
WEFT_INLINE struct weft_stage *weft_verbs_take_cell(struct weft_qp *qp, struct ibv_sge *sge,
						    void *result)
{
	struct weft_stage *cell = weft_stage_take(&qp->staging->free_cells);

	cell->result = result ? result : &cell->value;
	*sge = (struct ibv_sge){ (uintptr_t)&cell->value, sizeof(cell->value), cell->lkey };
	return cell;
}

#endif
