/* The sending side of a rendezvous. */
#include "base/settings.h"
#include "mem/break_even.h"
#include "proto/flow.h"
#include "proto/gpu/gpu.h"
#include "proto/post.h"
#include "proto/rails/rails.h"
#include "proto/receive.h"
#include "proto/rendezvous.h"
#include "proto/send.h"

static void put_windows(struct weft_op *op, bool revoked)
{
	struct weft_channel *channel = op->conn->channel;

	while (op->offer.window_count) {
		struct weft_window *window = op->offer.windows[--op->offer.window_count];

		if (window)
			channel->transport->put_window(channel, window, revoked);
	}
}

static void end(struct weft_op *op)
{
	weft_work_cancel(&op->offer.standby);
	put_windows(op, !op->err);
	/* A peer that has the message may close at once, which revokes the keys just as well. */
	if (op->offer.taken)
		op->err = 0;
	/* Before the report, on which the application may close its region. */
	weft_op_unpin(op, 0);
	weft_op_report(op);
}

/* Lends a buffer through a window, or failing that through a region made for this one transfer. */
static bool lend(struct weft_op *op, size_t index)
{
	const struct iovec *iov = &op->xfer.local.iov[index];
	struct weft_window **window = &op->offer.windows[index];
	struct weft_channel *channel = op->conn->channel;
	bool fits = channel->caps.windows && iov->iov_len <= WEFT_WINDOW_MAX;
	struct weft_region *region;

	*window = NULL;
	op->offer.window_count = index + 1;
	op->xfer.remote[index] = (struct fi_rma_iov){ (uintptr_t)iov->iov_base, iov->iov_len, 0 };
	if (!channel->caps.pins) {
		op->regions[index] = NULL;
		if (unlikely(op->xfer.flags & WEFT_GPU))
			return weft_gpu_lend_locally(op, index);
		return fits && !channel->transport->get_window(channel, window);
	}
	if (fits) {
		region = weft_op_pin(op, index, iov->iov_len, WEFT_PIN_SOURCE);
		if (!region)
			return false;
		if (region->bindable && !channel->transport->get_window(channel, window))
			return true;
		weft_op_unpin(op, index);
	}
	region = weft_op_pin(op, index, iov->iov_len, WEFT_PIN_EXPOSED);
	if (region)
		op->xfer.remote[index].key = region->rkey;
	return region != NULL;
}

/* Without windows, each buffer would have to be registered for this one transfer. */
static bool is_cheaper_copied(const struct weft_op *op)
{
	const struct weft_channel_caps *caps = &op->conn->channel->caps;
	struct weft_rx *rx = op->conn->rx;

	if (caps->windows || !caps->pins || weft_settings.keep_keys || (op->xfer.flags & WEFT_GPU))
		return false;
	if (!rx->copy_size_known)
		rx->copy_size = weft_settings.copy_size >= 0 ?
					(size_t)weft_settings.copy_size :
					weft_break_even_measure(&rx->domain->device->pd);
	rx->copy_size_known = true;
	return op->xfer.local.len <= rx->copy_size * op->xfer.local.count;
}

static void lend_all(struct weft_op *op)
{
	/* A short message is offered only to learn of its match, and isn't worth pinning. */
	size_t count = op->xfer.local.len > op->conn->params.eager_size ? op->xfer.local.count : 0;

	op->xfer.remote_count = 0;
	if (count && is_cheaper_copied(op)) {
		weft_send_find_region(op);
		return;
	}
	for (size_t i = 0; i < count; i++) {
		if (!lend(op, i)) {
			put_windows(op, false);
			weft_op_unpin(op, 0);
			return;
		}
	}
	op->xfer.remote_count = count;
	if (unlikely(op->xfer.flags & WEFT_GPU) && count)
		weft_gpu_count_lent(op);
}

static int bind_all(struct weft_op *op)
{
	struct weft_channel *channel = op->conn->channel;

	for (; op->offset < op->offer.window_count; op->offset++) {
		struct weft_window *window = op->offer.windows[op->offset];
		const struct iovec *iov = &op->xfer.local.iov[op->offset];
		struct weft_loan loan = { op->regions[op->offset], iov->iov_base, iov->iov_len,
					  FI_REMOTE_READ };
		int err;

		if (!window)
			continue;
		err = channel->transport->bind_window(channel, window, &loan,
						      weft_post_control_done, NULL,
						      FI_MORE | WEFT_SILENT);
		op->conn->binding = err == -FI_EAGAIN;
		if (err)
			return weft_post_result(op->conn, err);
		op->started = true;
		op->xfer.remote[op->offset].key = window->key;
	}
	return 0;
}

static int step_offer(struct weft_op *op)
{
	struct weft_conn *conn = op->conn;
	struct weft_rx *rx = conn->rx;
	const struct weft_xfer *xfer = &op->xfer;
	struct weft_packet packet = {
		.type = WEFT_PACKET_OFFER,
		.flags = weft_packet_flags_of(xfer->flags),
		.segment_count = (uint8_t)xfer->remote_count,
		.word = xfer->tag,
		.data = xfer->flags & FI_REMOTE_CQ_DATA ? xfer->data : 0,
		.total = xfer->local.len,
		.segments = xfer->remote,
	};
	int err = bind_all(op);

	if (!err && conn->params.rails)
		err = weft_stripes_announce(op);
	if (err)
		return err;
	if (conn->params.revokes && op->offer.window_count && op->offer.windows[0])
		packet.flags |= WEFT_PACKET_REVOCABLE;
	while (weft_hash_find(&rx->offers, rx->next_offer))
		rx->next_offer++;
	packet.number = rx->next_offer++;
	err = weft_post_packet(op, &packet, xfer->flags & FI_MORE);
	if (err)
		return err;
	weft_flow_spend(conn, 1);
	weft_hash_insert(&rx->offers, &op->offer.node, packet.number);
	weft_op_await(op, &conn->offers);
	/* Its receiver can't read it, and must not have to wait for our application's next call. */
	if (!xfer->remote_count && xfer->local.len > conn->params.eager_size)
		weft_loop_park(rx->loop, &op->offer.standby);
	weft_traffic_add(xfer->remote_count ? &conn->ep->stats.rendezvous : &conn->ep->stats.copied,
			 xfer->local.len);
	return 0;
}

int weft_rendezvous_step(struct weft_op *op)
{
	if (!op->conn->credits)
		return WEFT_AWAIT_PEER;
	if (unlikely(op->xfer.flags & WEFT_GPU) && weft_gpu_prepare_offer(op))
		return -FI_EAGAIN;
	op->offer.window_count = 0;
	op->offer.wanted = 0;
	op->offer.taken = false;
	weft_work_init(&op->offer.standby, NULL);
	op->end = end;
	op->step = step_offer;
	weft_list_init(&op->offer.stripes);
	lend_all(op);
	if (op->conn->params.rails)
		weft_stripes_lend(op);
	return step_offer(op);
}

void weft_rendezvous_withdraw_keys(struct weft_conn *conn)
{
	weft_list_each (&conn->offers, struct weft_op, awaiting, op) {
		put_windows(op, false);
		weft_op_unpin(op, 0);
		op->xfer.remote_count = 0;
	}
}

static struct weft_op *find_offer(struct weft_conn *conn, uint32_t number)
{
	struct weft_hash_node *node = weft_hash_find(&conn->rx->offers, number);
	struct weft_op *op = node ? weft_container(node, struct weft_op, offer.node) : NULL;

	return op && op->conn == conn && !weft_op_queued(op) ? op : NULL;
}

static int step_chunks(struct weft_op *op)
{
	struct weft_packet packet = { .type = WEFT_PACKET_CHUNK,
				      .number = (uint32_t)op->offer.node.key };

	while (op->offset < op->offer.wanted) {
		int err;

		packet.word = op->offset;
		err = weft_post_piece(op, &packet, op->offer.wanted, 0);
		if (err)
			return err;
	}
	return 0;
}

const char *weft_rendezvous_on_pull(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct weft_op *op = find_offer(conn, packet->number);

	if (!op || op->xfer.remote_count || op->offer.wanted)
		return "a pull of nothing that we offered so";
	if (!packet->word || packet->word > op->xfer.local.len)
		return "a pull of the wrong length";
	weft_work_cancel(&op->offer.standby);
	op->offer.wanted = packet->word;
	op->offset = 0;
	op->step = step_chunks;
	op->holds++;
	weft_op_urge(op);
	return NULL;
}

static int step_revoke(struct weft_op *op)
{
	struct weft_channel *channel = op->conn->channel;

	for (; op->offset < op->offer.window_count; op->offset++) {
		struct weft_window *window = op->offer.windows[op->offset];
		int err;

		if (!window || window->revoked)
			continue;
		op->holds++;
		err = channel->transport->revoke_window(channel, window, weft_post_op_done, op, 0);
		if (err) {
			op->holds--;
			return weft_post_result(op->conn, err);
		}
	}
	return 0;
}

const char *weft_rendezvous_on_done(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct weft_op *op = find_offer(conn, packet->number);

	if (!op)
		return "the end of nothing that we offered";
	weft_hash_remove(&conn->rx->offers, &op->offer.node);
	weft_op_stop_awaiting(op);
	if (packet->word != WEFT_OUTCOME_OK)
		weft_op_fail(op, weft_post_outcome_error(packet->word), NULL);
	op->offer.taken = packet->word == WEFT_OUTCOME_OK;
	op->offset = 0;
	op->step = step_revoke;
	if (conn->branches)
		weft_stripes_revoke(op);
	weft_op_urge(op);
	return NULL;
}
