/* Packets and accesses as work requests, for struct weft_transport. */
#ifndef WEFT_TRANSPORT_VERBS_REQUEST_H
#define WEFT_TRANSPORT_VERBS_REQUEST_H

#include "transport/verbs/sendq.h"

int weft_verbs_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t least);
int weft_verbs_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done,
		      void *context, uint64_t flags);
int weft_verbs_commit_revoking(struct weft_channel *channel, struct weft_tx *tx, uint32_t key,
			       weft_done *done, void *context, uint64_t flags);
int weft_verbs_commit_from(struct weft_channel *channel, struct weft_tx *tx,
			   const struct weft_sge *rest, weft_done *done, void *context,
			   uint64_t flags);
ssize_t weft_verbs_access(struct weft_channel *channel, const struct weft_request *request);

/* Has a stage stand in for `len` bytes of an access's buffer, and returns the SGE for them. */
WEFT_INLINE struct ibv_sge weft_verbs_stand_in(struct weft_stage *stage, enum weft_opcode opcode,
					       void *buf, size_t len)
{
	if (opcode == WEFT_WRITE) {
		memcpy(stage->data, buf, len);
	} else if (buf) {
		stage->result = buf;
		stage->len = (uint32_t)len;
	}
	return (struct ibv_sge){ (uintptr_t)stage->data, (uint32_t)len, stage->lkey };
}

/* The rest is what the fast paths of both kinds of pair share. `way` is as in dynamic.h. */
WEFT_INLINE bool weft_verbs_fits_inline(const struct weft_qp *qp, size_t len, unsigned way)
{
	return !(way & WEFT_TX_LONG) || len <= qp->channel.caps.inline_size;
}

/* Reserves a stage for a packet, if one of the best size is free. */
WEFT_INLINE bool weft_verbs_stage_packet(struct weft_qp *qp, struct weft_tx *tx)
{
	struct weft_stage **list = weft_staging_list(qp->staging, tx->size);
	struct weft_stage *stage;

	if (unlikely(!*list))
		return false;
	tx->held = stage = weft_stage_take(list);
	tx->start = stage->data;
	return true;
}

WEFT_INLINE bool weft_verbs_goes_inline(const struct weft_qp *qp, const struct weft_access *access,
					unsigned way)
{
	return access->request.opcode == WEFT_WRITE &&
	       weft_verbs_fits_inline(qp, access->buffer.len, way);
}

/* Whether an access's buffer goes inline, is registered, or has a free stage of the best size. */
WEFT_INLINE bool weft_verbs_may_place(struct weft_qp *qp, const struct weft_access *access,
				      unsigned way)
{
	return weft_verbs_goes_inline(qp, access, way) || access->buffer.region ||
	       likely(*weft_staging_list(qp->staging, access->buffer.len));
}

/* After that, unless it goes inline: sets its SGE, and returns the flags for the next slot. */
WEFT_INLINE uint64_t weft_verbs_place(struct weft_qp *qp, const struct weft_access *access,
				      struct ibv_sge *sge)
{
	const struct weft_sge *buffer = &access->buffer;
	struct weft_stage *stage;

	if (buffer->region) {
		*sge = (struct ibv_sge){ (uintptr_t)buffer->addr, (uint32_t)buffer->len,
					 buffer->region->lkey };
		return access->request.flags;
	}
	stage = weft_stage_take(weft_staging_list(qp->staging, buffer->len));
	*sge = weft_verbs_stand_in(stage, access->request.opcode, buffer->addr, buffer->len);
	return weft_sendq_hold_stage(qp, stage, access->request.flags);
}

#endif
