/* Sends GPU memory in packets, and lends it for a rendezvous. */
#include "base/log.h"
#include "proto/gpu/bridge.h"
#include "proto/gpu/gpu.h"
#include "proto/post.h"
#include <stdlib.h>

static bool is_all_direct(const struct weft_op *op)
{
	for (size_t i = 0; i < op->xfer.local.count; i++) {
		const struct weft_gpu_region *own = weft_gpu_of(op->xfer.local.desc[i]);

		if (own && !weft_gpu_is_direct(weft_gpu_user_of(op), own))
			return false;
	}
	return true;
}

/* An eager message is copied whole, so that a failure comes before its first packet. */
static int fill_window(struct weft_op *op, size_t end)
{
	const struct weft_buffers *local = &op->xfer.local;
	size_t size = local->len <= WEFT_EAGER_MAX ? local->len : WEFT_GPU_PIECE;
	struct weft_gpu_window *window = op->copy;
	int err;

	if (window && op->offset < window->end)
		return 0;
	if (!window && !(op->copy = window = malloc(sizeof(*window) + size)))
		return -FI_ENOMEM;
	window->start = window->end = op->offset;
	size = weft_min(size, end - op->offset);
	err = weft_gpu_gather(weft_gpu_user_of(op), local, op->offset, window->data, size);
	if (!err)
		window->end += size;
	return err;
}

int weft_gpu_post_copy(struct weft_op *op, const struct weft_packet *packet, size_t end,
		       uint64_t last_flags)
{
	int err = fill_window(op, packet->type == WEFT_PACKET_CHUNK ? end : op->xfer.local.len);
	const struct weft_gpu_window *window = op->copy;
	struct weft_buffers copy;

	/* The receiver awaits the chunks that it has pulled, and can't be told that they end. */
	if (err && packet->type == WEFT_PACKET_CHUNK) {
		weft_op_fail(op, err, NULL);
		return weft_post_result(op->conn, -FI_ECONNABORTED);
	}
	if (err)
		return err;
	weft_buffers_one(&copy, window->data, window->end - window->start, NULL);
	return weft_post_copy(op, packet, &copy, op->offset - window->start,
			      weft_min(end, window->end) - op->offset, last_flags);
}

int weft_gpu_post_piece(struct weft_op *op, const struct weft_packet *packet, size_t end,
			uint64_t last_flags)
{
	const struct weft_channel_caps *caps = &op->conn->channel->caps;
	const struct weft_buffers *local = &op->xfer.local;
	size_t before = op->offset, within = before, index = weft_buffers_seek(local, &within);
	struct weft_gpu_region *own = weft_gpu_of(local->desc[index]);
	struct weft_sge rest = { (char *)local->iov[index].iov_base + within,
				 weft_min(local->iov[index].iov_len - within, end - before), NULL };
	int err;

	if (!caps->pins || caps->sges < 2 || !is_all_direct(op))
		return weft_gpu_post_copy(op, packet, end, last_flags);
	if (!own)
		return weft_post_copy(op, packet, local, before, rest.len, last_flags);
	rest.region = &own->region;
	err = weft_post_in_place(op, packet, rest, last_flags);
	weft_gpu_user_of(op)->direct += op->offset - before;
	return err == -FI_ENOBUFS ? -FI_EAGAIN : err;
}

struct weft_region *weft_gpu_pin(struct weft_op *op, size_t index, size_t len,
				 enum weft_pin_use use)
{
	struct weft_gpu_region *own = weft_gpu_of(op->xfer.local.desc[index]);
	struct weft_region *region = &own->region;

	if (!weft_gpu_is_direct(weft_gpu_user_of(op), own))
		region = NULL;
	else if (use == WEFT_PIN_EXPOSED)
		region = weft_gpu_lend(own, op->xfer.local.iov[index].iov_base, len);
	op->pinned[index] = region && region != &own->region;
	return op->regions[index] = region;
}

int weft_gpu_prepare_offer(struct weft_op *op)
{
	if (op->xfer.local.len <= op->conn->params.eager_size || !is_all_direct(op))
		return 0;
	return weft_bridge_build(op->conn);
}

bool weft_gpu_lend_locally(struct weft_op *op, size_t index)
{
	struct weft_region *region;

	if (!is_all_direct(op) || !weft_bridge_use(op->conn))
		return false;
	region = weft_op_pin(op, index, op->xfer.local.iov[index].iov_len, WEFT_PIN_EXPOSED);
	if (region)
		op->xfer.remote[index].key = region->rkey | WEFT_KEY_CARD;
	return region;
}

void weft_gpu_count_lent(struct weft_op *op)
{
	for (size_t i = 0; i < op->xfer.local.count; i++)
		if (weft_desc_is_gpu(op->xfer.local.desc[i]))
			weft_gpu_user_of(op)->direct += op->xfer.local.iov[i].iov_len;
}
