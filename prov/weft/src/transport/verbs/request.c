/* Builds the work request of a packet or an access: inline, in place, or through staging. */
#include "transport/verbs/request.h"

/*
 * Returns -FI_EAGAIN to wait for one of the pair's own, or -FI_ENOBUFS if peers that aren't
 * receiving hold every one and no more can be pinned. Those must not stall this pair.
 */
static int take_stage(struct weft_qp *qp, size_t size, struct weft_stage **stage)
{
	*stage = weft_staging_find(qp->staging, size, !qp->staged);
	if (likely(*stage))
		return 0;
	return qp->staged ? -FI_EAGAIN : -FI_ENOBUFS;
}

int weft_verbs_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t least)
{
	struct weft_stage *bounce;
	int err = weft_channel_check_room(channel);

	tx->start = tx->space;
	tx->held = NULL;
	if (err || tx->size <= channel->caps.inline_size)
		return err;
	err = take_stage(weft_qp_of(channel), tx->size, &bounce);
	if (!err) {
		tx->start = bounce->data;
		tx->held = bounce;
		return 0;
	}
	if (err == -FI_EAGAIN || least > channel->caps.inline_size)
		return -FI_EAGAIN;
	tx->size = channel->caps.inline_size;
	return 0;
}

WEFT_INLINE int post_packet(struct weft_qp *qp, struct ibv_send_wr *wr, struct weft_stage *stage,
			    weft_done *done, void *context, uint64_t flags)
{
	int err = weft_sendq_post_staged(qp, wr, stage, done, context, flags);

	qp->channel.packets += !err;
	return err;
}

/* `wr` has its opcode, and what goes with that. */
WEFT_INLINE int commit(struct weft_channel *channel, struct weft_tx *tx, struct ibv_send_wr *wr,
		       weft_done *done, void *context, uint64_t flags)
{
	struct weft_stage *bounce = tx->held;
	struct ibv_sge sge = { (uintptr_t)tx->start, (uint32_t)tx->size,
			       bounce ? bounce->lkey : 0 };

	wr->sg_list = &sge;
	wr->num_sge = 1;
	wr->send_flags =
		(bounce ? 0 : IBV_SEND_INLINE) | (flags & WEFT_URGENT ? IBV_SEND_SOLICITED : 0);
	return post_packet(weft_qp_of(channel), wr, bounce, done, context, flags);
}

int weft_verbs_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done,
		      void *context, uint64_t flags)
{
	struct ibv_send_wr wr;

	wr.opcode = IBV_WR_SEND;
	return commit(channel, tx, &wr, done, context, flags);
}

int weft_verbs_commit_revoking(struct weft_channel *channel, struct weft_tx *tx, uint32_t key,
			       weft_done *done, void *context, uint64_t flags)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = key };

	return commit(channel, tx, &wr, done, context, flags);
}

/* A request is either all inline or all registered, so the header needs a stage. */
int weft_verbs_commit_from(struct weft_channel *channel, struct weft_tx *tx,
			   const struct weft_sge *rest, weft_done *done, void *context,
			   uint64_t flags)
{
	struct weft_qp *qp = weft_qp_of(channel);
	struct weft_stage *stage = tx->held;
	struct ibv_sge sges[2];
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .sg_list = sges, .num_sge = 2 };

	if (!stage) {
		int err = take_stage(qp, tx->size, &stage);

		if (err)
			return err;
		weft_copy_short(stage->data, tx->start, tx->size);
	}
	sges[0] = (struct ibv_sge){ (uintptr_t)stage->data, (uint32_t)tx->size, stage->lkey };
	sges[1] =
		(struct ibv_sge){ (uintptr_t)rest->addr, (uint32_t)rest->len, rest->region->lkey };
	return post_packet(qp, &wr, stage, done, context, flags);
}

/* Fills in the one SGE of an access, with as much of its buffer as can go now. */
static int place_buffer(struct weft_qp *qp, struct ibv_send_wr *wr,
			const struct weft_request *request, struct weft_stage **stage)
{
	const struct weft_sge *buffer = request->sges;
	bool may_inline = request->opcode == WEFT_WRITE && !(request->flags & WEFT_GPU);
	size_t most_inline = may_inline ? qp->channel.caps.inline_size : 0;
	size_t len = weft_min(buffer->len, weft_nic_limits(qp->engine->nic)->max_message);
	struct ibv_sge *sge = wr->sg_list;
	int err;

	*sge = (struct ibv_sge){ (uintptr_t)buffer->addr, (uint32_t)len, 0 };
	if (len > most_inline && buffer->region) {
		sge->lkey = buffer->region->lkey;
		return 0;
	}
	/* A plain pair has no staging, but its buffers always have regions. */
	if (len > most_inline)
		len = weft_min(len, qp->staging->longest);
	err = len > most_inline ? take_stage(qp, len, stage) : -FI_ENOBUFS;
	if (err == -FI_ENOBUFS && most_inline) {
		sge->length = (uint32_t)weft_min(len, most_inline);
		wr->send_flags = IBV_SEND_INLINE;
		return 0;
	}
	if (!err)
		*sge = weft_verbs_stand_in(*stage, request->opcode, buffer->addr, len);
	return err;
}

static size_t place_list(struct ibv_sge *sges, const struct weft_request *request)
{
	size_t len = 0;

	for (size_t i = 0; i < request->count; i++) {
		const struct weft_sge *from = &request->sges[i];

		sges[i] = (struct ibv_sge){ (uintptr_t)from->addr, (uint32_t)from->len,
					    from->region->lkey };
		len += from->len;
	}
	return len;
}

ssize_t weft_verbs_access(struct weft_channel *channel, const struct weft_request *request)
{
	struct weft_qp *qp = weft_qp_of(channel);
	struct ibv_sge sges[WEFT_SEND_SGES];
	struct ibv_send_wr wr = { .sg_list = sges, .num_sge = (int)request->count };
	struct weft_stage *stage = NULL;
	uint64_t flags = request->flags;
	int err = weft_channel_check_room(channel);
	size_t len;

	if (err)
		return err;
	wr.opcode = weft_sendq_aim(&wr, request);
	if (request->count != 1) {
		len = place_list(sges, request);
	} else {
		err = place_buffer(qp, &wr, request, &stage);
		if (err)
			return err;
		len = sges->length;
		/* The rest follows at once. */
		if (len < request->sges->len)
			flags |= FI_MORE;
	}
	err = weft_sendq_post_staged(qp, &wr, stage, request->done, request->context, flags);
	return err ? err : (ssize_t)len;
}
