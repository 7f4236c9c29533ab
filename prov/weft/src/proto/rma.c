/* Cuts a read or write into requests, and sends and takes notices. */
#include "proto/rma.h"
#include "api/domain/mr.h"
#include "proto/flow.h"
#include "proto/gpu/gpu.h"
#include "proto/post.h"

static bool reads(const struct weft_op *op)
{
	return op->xfer.flags & FI_READ;
}

/* Registering costs more than copying a little. */
static bool is_worth_pinning(const struct weft_op *op)
{
	const struct weft_channel_caps *caps = &op->conn->channel->caps;

	return caps->pins && (op->xfer.len > caps->copy_size ||
			      (op->conn->rx->domain->trust_desc && op->xfer.local.desc[0]));
}

static void pin_all(struct weft_op *op)
{
	const struct weft_buffers *local = &op->xfer.local;

	for (size_t i = 0, left = op->xfer.len; left; i++) {
		size_t len = weft_min(left, local->iov[i].iov_len);

		weft_op_pin(op, i, len, reads(op) ? WEFT_PIN_SINK : WEFT_PIN_SOURCE);
		left -= len;
	}
}

WEFT_INLINE size_t describe_next(const struct weft_op *op, struct weft_request *request,
				 struct weft_sge *sge)
{
	const struct weft_xfer *xfer = &op->xfer;
	const struct fi_rma_iov *remote = xfer->remote;
	size_t offset = op->offset, local_offset = offset, index = 0;

	*sge = (struct weft_sge){ 0 };
	*request = (struct weft_request){ reads(op) ? WEFT_READ : WEFT_WRITE, sge,
					  .count = xfer->len != 0 };
	if (xfer->len) {
		const struct iovec *iov;

		index = weft_buffers_seek(&xfer->local, &local_offset);
		iov = &xfer->local.iov[index];
		while (offset >= remote->len)
			offset -= remote++->len;
		sge->addr = (char *)iov->iov_base + local_offset;
		sge->len = weft_min(weft_min(remote->len - offset, iov->iov_len - local_offset),
				    xfer->len - op->offset);
		sge->region = index < op->region_count ? op->regions[index] : NULL;
	}
	request->remote = remote->addr + offset;
	request->key = remote->key;
	request->flags = op->offset + sge->len < xfer->len ? FI_MORE : xfer->flags & FI_MORE;
	return index;
}

size_t weft_rma_next(const struct weft_op *op, struct weft_request *request, struct weft_sge *sge)
{
	return describe_next(op, request, sge);
}

static ssize_t post_piece(struct weft_op *op)
{
	struct weft_request request;
	struct weft_sge sge;

	describe_next(op, &request, &sge);
	return weft_post_access(op, &request);
}

int weft_rma_step_transfer(struct weft_op *op)
{
	if (!weft_channel_room(op->conn->channel))
		return -FI_EAGAIN;
	if (!op->offset && !op->region_count && is_worth_pinning(op))
		pin_all(op);
	do {
		ssize_t taken = post_piece(op);

		if (taken == -FI_ENOBUFS && !op->region_count) {
			pin_all(op);
			taken = post_piece(op);
		}
		if (taken < 0)
			return taken == -FI_ENOBUFS ? -FI_EAGAIN : (int)taken;
		op->offset += (size_t)taken;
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
	err = weft_post_packet(op, &packet,
			       (xfer->flags & FI_MORE) | (atomic || reads(op) ? FI_FENCE : 0));
	weft_flow_spend(op->conn, !err);
	return err;
}

int weft_rma_step(struct weft_op *op)
{
	struct fi_weft_stats *stats = &op->conn->ep->stats;
	uint64_t flags = op->xfer.flags;
	int err;

	if (weft_gpu_concerns(op))
		return weft_gpu_step_rma(op);
	/* The notice goes down in the same post. */
	op->xfer.flags |= weft_rma_needs_notice(op) ? FI_MORE : 0;
	err = weft_rma_step_transfer(op);
	op->xfer.flags = flags;
	if (err)
		return err;
	weft_traffic_add(reads(op) ? &stats->read : &stats->write, op->xfer.len);
	return weft_rma_step_notice(op);
}

static bool is_writable(struct weft_pd *pd, const struct fi_rma_iov *segment)
{
	return weft_pd_grants(pd, segment->key, segment->addr, segment->len, FI_REMOTE_WRITE) ||
	       weft_gpu_granted(pd, segment->key, segment->addr, segment->len, FI_REMOTE_WRITE);
}

void weft_rma_announce(struct weft_conn *conn, const struct weft_packet *packet, uint64_t kind,
		       bool fetched)
{
	uint64_t counts_as = fetched ? FI_ATOMIC | FI_REMOTE_READ : kind;
	struct weft_ep *ep = conn->ep;

	if ((ep->caps & FI_RMA_EVENT) && (kind & FI_REMOTE_WRITE)) {
		weft_pd_lock(&ep->domain->device->pd);
		for (size_t i = 0; i < packet->segment_count; i++) {
			const struct fi_rma_iov *segment = &packet->segments[i];
			bool again = false;

			for (size_t j = 0; j < i; j++)
				again |= packet->segments[j].key == segment->key;
			if (!again && is_writable(&ep->domain->device->pd, segment))
				weft_mr_count_write(ep->domain, segment->key);
		}
		weft_pd_unlock(&ep->domain->device->pd);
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
	if (conn->rx->domain->hmem)
		weft_gpu_on_notice(conn, packet);
	weft_rma_announce(
		conn, packet,
		(packet->flags & WEFT_PACKET_WAS_ATOMIC ? FI_ATOMIC : FI_RMA) |
			(packet->flags & WEFT_PACKET_WAS_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE),
		packet->flags & WEFT_PACKET_WAS_FETCH);
	weft_flow_charge(conn, 1);
	return NULL;
}
