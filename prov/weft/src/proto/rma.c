/* Cuts a read or write into work requests, and sends and takes notices. */
#include "proto/rma.h"
#include "api/domain/mr.h"
#include "proto/flow.h"
#include "proto/post.h"

static bool reads(const struct weft_op *op)
{
	return op->xfer.flags & FI_READ;
}

/* Registering costs more than copying what fits one bounce buffer. */
static void pin_all(struct weft_op *op)
{
	const struct weft_buffers *local = &op->xfer.local;
	const struct weft_rx *rx = op->conn->rx;
	size_t left = op->xfer.len;

	if (left <= rx->staging.bounce_size && !(rx->domain->trust_desc && local->desc[0]) &&
	    !(reads(op) && weft_post_starved(op->conn)))
		return;
	for (size_t i = 0; left; i++) {
		size_t len = weft_min(left, local->iov[i].iov_len);

		weft_op_pin(op, i, len, reads(op) ? WEFT_PIN_SINK : WEFT_PIN_SOURCE);
		left -= len;
	}
}

/* Aims `wr` at the remote byte that the operation has come to. Returns how many follow it there. */
static size_t aim(const struct weft_op *op, struct ibv_send_wr *wr)
{
	const struct fi_rma_iov *remote = op->xfer.remote;
	size_t offset = op->offset;

	while (op->xfer.len && offset >= remote->len)
		offset -= remote++->len;
	wr->opcode = reads(op) ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
	wr->wr.rdma.remote_addr = remote->addr + offset;
	wr->wr.rdma.rkey = (uint32_t)remote->key;
	return weft_min(remote->len - offset, op->xfer.len - op->offset);
}

static uint64_t more_after(const struct weft_op *op, size_t len)
{
	return op->offset + len < op->xfer.len ? FI_MORE : op->xfer.flags & FI_MORE;
}

static int post_bounced(struct weft_op *op, struct ibv_send_wr *wr, size_t *len)
{
	struct weft_bounce *bounce = weft_post_borrow(op->conn);
	int err;

	if (!bounce)
		return -FI_EAGAIN;
	*len = weft_min(*len, op->conn->rx->staging.bounce_size);
	bounce->context = op;
	bounce->offset = op->offset;
	if (reads(op))
		bounce->len = *len;
	else
		weft_buffers_gather(&op->xfer.local, op->offset, bounce->data, *len);
	*wr->sg_list = (struct ibv_sge){ (uintptr_t)bounce->data, (uint32_t)*len, bounce->lkey };
	err = weft_post_request(op, wr, weft_post_bounce_done, bounce, more_after(op, *len));
	if (err)
		weft_post_give_back(op->conn, bounce);
	return err;
}

static int post_piece(struct weft_op *op, size_t *len)
{
	struct weft_sendq *sendq = &op->conn->qp.sendq;
	struct ibv_sge sge;
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = op->xfer.len != 0 };
	size_t offset = op->offset, index;
	const struct weft_region *region;
	const struct iovec *iov;

	*len = aim(op, &wr);
	if (!wr.num_sge)
		return weft_post_request(op, &wr, weft_post_op_done, op, more_after(op, 0));
	index = weft_buffers_seek(&op->xfer.local, &offset);
	iov = &op->xfer.local.iov[index];
	*len = weft_min(*len,
			weft_min(iov->iov_len - offset, sendq->engine->device->limits.max_message));
	region = index < op->region_count ? op->regions[index] : NULL;
	if (!reads(op) && !region && sendq->max_inline && *len > sendq->max_inline &&
	    weft_post_starved(op->conn))
		*len = sendq->max_inline;
	sge = (struct ibv_sge){ (uintptr_t)iov->iov_base + offset, (uint32_t)*len, 0 };
	if (!reads(op) && *len <= sendq->max_inline)
		wr.send_flags = IBV_SEND_INLINE;
	else if (region)
		sge.lkey = region->lkey;
	else
		return post_bounced(op, &wr, len);
	return weft_post_request(op, &wr, weft_post_op_done, op, more_after(op, *len));
}

int weft_rma_step_transfer(struct weft_op *op)
{
	if (!weft_sendq_room(&op->conn->qp.sendq))
		return -FI_EAGAIN;
	if (!op->offset && !op->region_count)
		pin_all(op);
	do {
		size_t len;
		int err = post_piece(op, &len);

		if (err)
			return err;
		op->offset += len;
	} while (op->offset < op->xfer.len);
	return 0;
}

int weft_rma_step_notice(struct weft_op *op)
{
	const struct weft_xfer *xfer = &op->xfer;
	bool atomic = xfer->flags & FI_ATOMIC;
	bool only_read = atomic ? xfer->op == FI_ATOMIC_READ : reads(op);
	bool has_data = xfer->flags & FI_REMOTE_CQ_DATA;
	struct weft_packet packet = {
		.type = WEFT_PACKET_NOTICE,
		.flags = (has_data ? WEFT_PACKET_HAS_DATA : 0) |
			 (only_read ? WEFT_PACKET_WAS_READ : 0) |
			 (atomic ? WEFT_PACKET_WAS_ATOMIC : 0) |
			 (atomic && reads(op) && !only_read ? WEFT_PACKET_WAS_FETCH : 0),
		.segment_count = (uint8_t)xfer->remote_count,
		.data = has_data ? xfer->data : 0,
		.segments = xfer->remote,
	};
	int err;

	op->step = weft_rma_step_notice;
	if (!weft_rma_needs_notice(op))
		return 0;
	if (!op->conn->credits)
		return WEFT_AWAIT_PEER;
	/* A send can't pass a write, but it can pass a read or an atomic. */
	err = weft_post_packet(op, &packet, 0, 0,
			       (xfer->flags & FI_MORE) | (atomic || reads(op) ? FI_FENCE : 0));
	weft_flow_spend(op->conn, !err);
	return err;
}

int weft_rma_step(struct weft_op *op)
{
	struct fi_weft_stats *stats = &op->conn->ep->stats;
	uint64_t flags = op->xfer.flags;
	int err;

	/* The notice goes down in the same post. */
	op->xfer.flags |= weft_rma_needs_notice(op) ? FI_MORE : 0;
	err = weft_rma_step_transfer(op);
	op->xfer.flags = flags;
	if (err)
		return err;
	weft_traffic_add(reads(op) ? &stats->read : &stats->write, op->xfer.len);
	return weft_rma_step_notice(op);
}

void weft_rma_announce(struct weft_conn *conn, const struct weft_packet *packet, uint64_t kind,
		       bool fetched)
{
	uint64_t counts_as = fetched ? FI_ATOMIC | FI_REMOTE_READ : kind;
	struct weft_ep *ep = conn->ep;

	if ((ep->caps & FI_RMA_EVENT) && (kind & FI_REMOTE_WRITE)) {
		weft_mr_lock(ep->domain);
		for (size_t i = 0; i < packet->segment_count; i++) {
			const struct fi_rma_iov *segment = &packet->segments[i];
			bool again = false;

			for (size_t j = 0; j < i; j++)
				again |= packet->segments[j].key == segment->key;
			if (!again && weft_mr_grants(ep->domain, segment->key, segment->addr,
						     segment->len, FI_REMOTE_WRITE))
				weft_mr_count_write(ep->domain, segment->key);
		}
		weft_mr_unlock(ep->domain);
	}
	if (packet->flags & WEFT_PACKET_HAS_DATA) {
		weft_origin_refresh(conn->rx);
		weft_report_received_from(
			ep,
			(struct fi_cq_tagged_entry){ .flags = kind | FI_REMOTE_CQ_DATA,
						     .len = packet->total,
						     .data = packet->data },
			counts_as | FI_COMPLETION, &conn->origin->source, &conn->origin->name);
	} else if (counts_as & ep->counted) {
		weft_report_count(ep, NULL, counts_as, 0);
	}
}

const char *weft_rma_on_notice(struct weft_conn *conn, const struct weft_packet *packet)
{
	weft_rma_announce(
		conn, packet,
		(packet->flags & WEFT_PACKET_WAS_ATOMIC ? FI_ATOMIC : FI_RMA) |
			(packet->flags & WEFT_PACKET_WAS_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE),
		packet->flags & WEFT_PACKET_WAS_FETCH);
	weft_flow_charge(conn, 1);
	return NULL;
}
