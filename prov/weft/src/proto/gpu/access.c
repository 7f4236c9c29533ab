/*
 * Reads and writes with GPU memory at either end. Our end is used in place, or else copied through
 * pieces of host memory. The peer's is reached on the connection's channel, over a bridge, or by
 * asking its CPU.
 */
#include "proto/gpu/bridge.h"
#include "proto/gpu/gpu.h"
#include "proto/post.h"
#include "proto/rma.h"
#include <stdlib.h>

enum { PIECES_IN_FLIGHT = 4, SPARE_PIECES = 4 };

struct piece {
	struct weft_list link;
	uint8_t *data;
	struct weft_region region; /* its pd is NULL if that could not be pinned */
	struct weft_op *op;
	size_t offset, len; /* of the operation's bytes */
};

static struct piece *make_piece(struct weft_pd *pd)
{
	struct piece *piece = calloc(1, sizeof(*piece));

	if (!piece)
		return NULL;
	if (weft_region_alloc_for(&piece->region, pd, WEFT_GPU_PIECE, FI_READ))
		piece->data = malloc(WEFT_GPU_PIECE);
	else
		piece->data = (uint8_t *)piece->region.start;
	if (piece->data)
		return piece;
	free(piece);
	return NULL;
}

static void free_piece(struct piece *piece)
{
	if (piece->region.pd)
		weft_region_free(&piece->region);
	else
		free(piece->data);
	free(piece);
}

void weft_gpu_free_pieces(struct weft_rx *rx)
{
	weft_list_each (&rx->gpu_pieces, struct piece, link, piece)
		free_piece(piece);
}

/* The bound is each connection's own, so that a slow peer holds up no other. */
static int take_piece(struct weft_conn *conn, struct piece **taken)
{
	struct weft_rx *rx = conn->rx;
	struct piece *piece;

	if (conn->gpu.pieces == PIECES_IN_FLIGHT)
		return -FI_EAGAIN;
	if (rx->gpu_piece_count) {
		piece = weft_list_first(&rx->gpu_pieces, struct piece, link);
		weft_list_unlink(&piece->link);
		rx->gpu_piece_count--;
	} else if (!(piece = make_piece(&rx->domain->device->pd))) {
		return conn->gpu.pieces ? -FI_EAGAIN : -FI_ENOMEM;
	}
	conn->gpu.pieces++;
	*taken = piece;
	return 0;
}

static void put_piece(struct weft_conn *conn, struct piece *piece)
{
	struct weft_rx *rx = conn->rx;

	conn->gpu.pieces--;
	if (rx->gpu_piece_count == SPARE_PIECES || !piece->region.pd) {
		free_piece(piece);
		return;
	}
	weft_list_append(&rx->gpu_pieces, &piece->link);
	rx->gpu_piece_count++;
}

static void piece_done(struct weft_slot *slot, const struct weft_status *status, int err)
{
	struct piece *piece = slot->context;
	struct weft_op *op = piece->op;

	if (err)
		weft_channel_give_up(slot->channel, err);
	else if ((op->xfer.flags & FI_READ) && !op->err)
		err = weft_gpu_scatter(weft_gpu_user_of(op), &op->xfer.local, piece->offset,
				       piece->data, piece->len);
	if (err)
		weft_op_fail(op, err, status);
	put_piece(op->conn, piece);
	weft_op_release(op);
}

/* Posts a request that holds the operation, and advances that. Returns as a step does. */
static int post(struct weft_op *op, struct weft_channel *channel, struct weft_request *request)
{
	ssize_t taken;

	request->flags |= op->xfer.flags & WEFT_OWED;
	op->holds++;
	taken = channel->transport->access(channel, request);
	if (taken >= 0) {
		op->started = true;
		op->offset += (size_t)taken;
		return 0;
	}
	op->holds--;
	if (taken == -FI_EAGAIN || taken == -FI_ENOBUFS)
		return -FI_EAGAIN;
	weft_channel_give_up(channel, (int)taken);
	return -FI_ENOTCONN;
}

/* It joins no chain, so that it travels while the next is copied. */
static int post_copied(struct weft_op *op, struct weft_channel *channel,
		       struct weft_request request)
{
	struct weft_sge sge;
	struct piece *piece;
	int err = take_piece(op->conn, &piece);

	if (err)
		return err;
	piece->op = op;
	piece->offset = op->offset;
	piece->len = weft_min(request.sges->len, WEFT_GPU_PIECE);
	/* The transport then copies it once more, and takes this much of a read whole. */
	if (!piece->region.pd && channel->caps.pins)
		piece->len = weft_min(piece->len, channel->caps.copy_size);
	sge = (struct weft_sge){ piece->data, piece->len,
				 piece->region.pd ? &piece->region : NULL };
	request.sges = &sge;
	request.done = piece_done;
	request.context = piece;
	request.flags = 0;
	if (request.opcode == WEFT_WRITE)
		err = weft_gpu_gather(weft_gpu_user_of(op), &op->xfer.local, op->offset, sge.addr,
				      sge.len);
	if (!err)
		err = post(op, channel, &request);
	if (err)
		put_piece(op->conn, piece);
	return err;
}

static void pin_all(struct weft_op *op, const struct weft_channel *channel)
{
	const struct weft_buffers *local = &op->xfer.local;

	for (size_t i = 0, left = op->xfer.len; left; i++) {
		size_t len = weft_min(left, local->iov[i].iov_len);

		left -= len;
		if (local->desc[i] || len > channel->caps.copy_size) {
			weft_op_pin(op, i, len,
				    op->xfer.flags & FI_READ ? WEFT_PIN_SINK : WEFT_PIN_SOURCE);
			continue;
		}
		op->region_count = i + 1;
		op->regions[i] = NULL;
		op->pinned[i] = false;
	}
}

static int post_next(struct weft_op *op, struct weft_channel *channel)
{
	size_t before = op->offset, index;
	struct weft_request request;
	struct weft_sge sge;
	int err;

	if (!weft_channel_room(channel))
		return -FI_EAGAIN;
	if (channel->caps.pins && !op->region_count)
		pin_all(op, channel);
	index = weft_rma_next(op, &request, &sge);
	request.done = weft_post_op_done;
	request.context = op;
	/* The next request may be for another channel, which would not send this one on. */
	if (channel != op->conn->channel || op->xfer.remote_count > 1)
		request.flags = 0;
	if (!weft_desc_is_gpu(op->xfer.local.desc[index]) || !(op->xfer.flags & WEFT_GPU))
		return post(op, channel, &request);
	if (!channel->caps.pins || !sge.region)
		return post_copied(op, channel, request);
	request.flags |= WEFT_GPU;
	err = post(op, channel, &request);
	weft_gpu_user_of(op)->direct += op->offset - before;
	return err;
}

/* Only a peer whose params say so has keys of GPU memory. Any other's are simply wrong. */
static bool needs_bridge(const struct weft_conn *conn, uint64_t key)
{
	return conn->params.gpu && !conn->channel->caps.pins && weft_key_is_cards(key);
}

static bool needs_asking(const struct weft_conn *conn, uint64_t key)
{
	return conn->params.gpu && conn->channel->caps.pins && weft_key_is_gpus(key) &&
	       (!weft_key_is_cards(key) || conn->params.copies_gpu);
}

static struct weft_channel *channel_for(struct weft_conn *conn, uint64_t key)
{
	struct weft_channel *bridge = needs_bridge(conn, key) ? weft_bridge_use(conn) : NULL;

	return bridge ? bridge : conn->channel;
}

/* What is left of the peer's segment that the operation has come to. */
static struct fi_rma_iov rest_of_segment(const struct weft_op *op)
{
	const struct fi_rma_iov *remote = op->xfer.remote;
	size_t offset = op->offset;

	while (offset >= remote->len)
		offset -= remote++->len;
	return (struct fi_rma_iov){ remote->addr + offset, remote->len - offset, remote->key };
}

int weft_gpu_step_fetch(struct weft_op *op)
{
	int err = 0;

	while (!err && !op->err && op->offset < op->xfer.len)
		err = post_next(op, channel_for(op->conn, rest_of_segment(op).key));
	return err;
}

static void end_rma(struct weft_op *op)
{
	if (!op->err && (op->xfer.flags & FI_READ)) {
		int err =
			weft_gpu_flush_buffers(weft_gpu_user_of(op), &op->xfer.local, op->xfer.len);

		if (err)
			weft_op_fail(op, err, NULL);
	}
	weft_op_report(op);
}

/* A write that a card has acknowledged may not have reached the GPU yet. */
static int step_confirm(struct weft_op *op)
{
	struct weft_conn *conn = op->conn;
	bool confirms = conn->params.gpu && !conn->params.copies_gpu &&
			(op->xfer.flags & FI_WRITE) && (op->xfer.flags & FI_DELIVERY_COMPLETE);

	for (; confirms && op->gpu.confirmed < op->xfer.remote_count; op->gpu.confirmed++) {
		const struct fi_rma_iov *segment = &op->xfer.remote[op->gpu.confirmed];
		int err = weft_key_is_cards(segment->key) ? weft_gpu_ask_flush(op, segment) : 0;

		if (err)
			return err;
	}
	return weft_rma_step_notice(op);
}

/* What has gone another way than the channel's ends before anything later starts. */
static int step_move(struct weft_op *op)
{
	struct fi_weft_stats *stats = &op->conn->ep->stats;
	struct weft_conn *conn = op->conn;

	while (!op->err && op->offset < op->xfer.len) {
		struct fi_rma_iov rest = rest_of_segment(op);
		struct weft_channel *channel = channel_for(conn, rest.key);
		bool asks = needs_asking(conn, rest.key);
		int err = asks ? weft_gpu_ask(op, &rest) : post_next(op, channel);

		op->gpu.asked |= asks;
		op->gpu.bridged |= channel != conn->channel;
		if (err == -FI_EAGAIN || err == -FI_ENOTCONN || err == WEFT_AWAIT_PEER)
			return err;
		if (err)
			weft_op_fail(op, err, NULL);
	}
	if (op->holds > 1 && (op->gpu.asked || op->gpu.bridged))
		return -FI_EAGAIN;
	if (op->err)
		return op->err;
	weft_traffic_add(op->xfer.flags & FI_READ ? &stats->read : &stats->write, op->xfer.len);
	op->step = step_confirm;
	return step_confirm(op);
}

/* Nor does a bridge carry it before the channel's earlier requests have ended. */
static int step_bridge(struct weft_op *op)
{
	struct weft_channel *channel = op->conn->channel;
	int err = weft_bridge_build(op->conn);

	if (err)
		return err;
	if (weft_bridge_use(op->conn) && weft_channel_ended(channel) < op->gpu.mark)
		return -FI_EAGAIN;
	op->step = step_move;
	return step_move(op);
}

int weft_gpu_step_rma(struct weft_op *op)
{
	op->gpu.mark = op->conn->channel->posted;
	op->gpu.confirmed = 0;
	op->gpu.asked = op->gpu.bridged = false;
	if (op->xfer.flags & WEFT_GPU)
		op->end = end_rma;
	op->step = step_move;
	for (size_t i = 0; i < op->xfer.remote_count; i++)
		if (needs_bridge(op->conn, op->xfer.remote[i].key))
			op->step = step_bridge;
	return op->step(op);
}
