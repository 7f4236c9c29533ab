/* Queues, steps and ends operations. */
#include "proto/op.h"
#include "proto/fence.h"
#include "proto/framed.h"
#include "proto/gpu/gpu.h"
#include <stdlib.h>

struct weft_op *weft_op_alloc(struct weft_conn *conn, weft_step *step,
			      void (*end)(struct weft_op *op), uint64_t flags)
{
	struct weft_op *op = weft_pool_get(&conn->rx->ops);

	if (!op)
		return NULL;
	weft_list_init(&op->link);
	weft_list_init(&op->awaiting);
	weft_op_init(op, conn, end, flags);
	op->step = step;
	op->started = op->cancellable = false;
	op->offset = 0;
	return op;
}

struct weft_op *weft_op_control(struct weft_conn *conn, weft_step *step, uint64_t flags)
{
	struct weft_op *op = weft_op_alloc(conn, step, NULL, flags);

	if (!op)
		weft_channel_fail(conn->channel, -FI_ENOMEM);
	return op;
}

void *weft_op_space(struct weft_op *op, size_t len)
{
	if (len <= sizeof(op->small_copy))
		return op->small_copy;
	op->copy = weft_pool_get(&op->conn->rx->copies);
	return op->copy;
}

void weft_op_fail(struct weft_op *op, int err, const struct weft_status *status)
{
	if (op->err)
		return;
	op->err = err;
	op->status = status ? *status : (struct weft_status){ 0 };
}

WEFT_NOINLINE static void give_back(struct weft_op *op)
{
	weft_op_unpin(op, 0);
	if (op->copy && (op->xfer.flags & (WEFT_GPU | FI_INJECT)) == WEFT_GPU)
		free(op->copy);
	else if (op->copy)
		weft_pool_put(&op->conn->rx->copies, op->copy);
	weft_pool_put(&op->conn->rx->ops, op);
}

void weft_op_release(struct weft_op *op)
{
	if (--op->holds)
		return;
	if (op->end)
		op->end(op);
	if (op->region_count || op->copy)
		give_back(op);
	else
		weft_pool_put(&op->conn->rx->ops, op);
}

void weft_op_report(struct weft_op *op)
{
	struct weft_conn *conn = op->conn;

	conn->unfinished--;
	weft_framed_of(conn->ep)->unfinished--;
	if (likely(!op->err))
		weft_report_sent(conn->ep, op->xfer.context, op->xfer.flags);
	else
		weft_report_failure(conn->ep, op->xfer.context, op->xfer.flags, op->err,
				    &op->status);
}

void weft_op_await(struct weft_op *op, struct weft_list *list)
{
	op->holds++;
	weft_list_append(list, &op->awaiting);
	weft_conn_watch(op->conn);
}

struct weft_region *weft_op_pin(struct weft_op *op, size_t index, size_t len, enum weft_pin_use use)
{
	struct weft_domain *domain = op->conn->rx->domain;
	struct weft_region *region = domain->trust_desc ? op->xfer.local.desc[index] : NULL;
	void *buf = op->xfer.local.iov[index].iov_base;

	op->region_count = index + 1;
	if (unlikely(weft_desc_is_gpu(region)))
		return weft_gpu_pin(op, index, len, use);
	op->pinned[index] = false;
	if (!region || !weft_region_holds(region, (uintptr_t)buf, len) || use == WEFT_PIN_EXPOSED ||
	    (use == WEFT_PIN_SINK && !weft_region_is_writable(region))) {
		op->pinned[index] = !weft_cache_pin(domain->cache, buf, len, use, &region);
		if (!op->pinned[index])
			region = NULL;
	}
	op->regions[index] = region;
	return region;
}

void weft_op_unpin(struct weft_op *op, size_t from_index)
{
	while (op->region_count > from_index) {
		size_t i = --op->region_count;

		if (!op->pinned[i])
			continue;
		if (unlikely(op->regions[i]->access & WEFT_ACCESS_GPU))
			weft_gpu_end_loan(op->regions[i]);
		else
			weft_cache_unpin(op->conn->rx->domain->cache, op->regions[i]);
	}
}

static void dequeue(struct weft_op *op, bool backlogged, int err)
{
	if (err)
		weft_op_fail(op, err, NULL);
	if (op->cancellable)
		weft_multimap_remove(&op->conn->rx->backlogged, &op->by_context);
	op->cancellable = false;
	op->conn->backlogged -= backlogged;
	weft_list_remove(&op->link);
	weft_op_release(op);
}

/* Returns 0 when both queues are empty, or what the first in line is waiting for. */
static int step_all(struct weft_conn *conn)
{
	while (weft_conn_up(conn)) {
		bool backlogged = weft_op_backlog_is_next(conn);
		struct weft_list *queue = backlogged ? &conn->backlog : &conn->urgent;
		struct weft_op *op;
		int result;

		if (weft_list_empty(queue) ||
		    (unlikely(conn->closing.stage) && backlogged && !conn->closing.midway))
			return 0;
		op = weft_list_first(queue, struct weft_op, link);
		result = backlogged && unlikely(weft_fence_applies(op)) ? weft_fence_admit(op) : 0;
		conn->closing.midway &= !backlogged;
		if (!result) {
			result = op->step(op);
			conn->closing.midway |= backlogged && result == -FI_EAGAIN;
		}
		if (result == -FI_EAGAIN || result == WEFT_AWAIT_PEER || result == -FI_ENOTCONN)
			return result;
		dequeue(op, backlogged, result);
	}
	return -FI_ENOTCONN;
}

void weft_op_pump(struct weft_conn *conn)
{
	int result;

	if (conn->pumping)
		return;
	conn->pumping = true;
	result = step_all(conn);
	conn->pumping = false;
	weft_channel_hold(conn->channel, WEFT_HOLD_OWNER, conn->backlogged);
	weft_work_cancel(&conn->pump);
	if (result)
		weft_loop_flush(conn->rx->loop);
	if (result == -FI_EAGAIN)
		weft_loop_retry(conn->rx->loop, &conn->pump);
	else if (result == WEFT_AWAIT_PEER)
		weft_loop_park(conn->rx->loop, &conn->pump);
}

void weft_op_urge(struct weft_op *op)
{
	weft_list_append(&op->conn->urgent, &op->link);
	weft_op_pump(op->conn);
}

static void move_to(struct weft_buffers *buffers, uint8_t **space)
{
	weft_buffers_gather(buffers, 0, *space, buffers->len);
	weft_buffers_one(buffers, *space, buffers->len, NULL);
	*space += buffers->len;
}

static bool copy_operands(struct weft_op *op)
{
	struct weft_xfer *xfer = &op->xfer;
	bool compares = (xfer->flags & FI_ATOMIC) && xfer->form == WEFT_ATOMIC_COMPARE;
	uint8_t *space = weft_op_space(op, xfer->local.len + (compares ? xfer->compare.len : 0));

	if (!space)
		return false;
	move_to(&xfer->local, &space);
	if (compares)
		move_to(&xfer->compare, &space);
	return true;
}

int weft_op_submit(struct weft_conn *conn, const struct weft_xfer *xfer, weft_step *step)
{
	struct weft_op *op = weft_op_alloc(conn, step, NULL, 0);
	bool fills_local = (xfer->flags & (FI_RMA | FI_READ)) == (FI_RMA | FI_READ);

	if (!op)
		return -FI_ENOMEM;
	memcpy(&op->xfer, xfer,
	       xfer->flags & FI_SEND ? offsetof(struct weft_xfer, remote_count) : sizeof(*xfer));
	if ((xfer->flags & FI_INJECT) && !fills_local && !copy_operands(op)) {
		weft_op_release(op);
		return -FI_ENOMEM;
	}
	op->end = weft_op_report;
	op->fence = -1;
	conn->unfinished++;
	weft_framed_of(conn->ep)->unfinished++;
	conn->backlogged++;
	weft_conn_watch(conn);
	weft_list_append(&conn->backlog, &op->link);
	weft_op_pump(conn);
	/* It is the last in line, so it still waits if anything does. */
	if (conn->backlogged && xfer->context && !(xfer->flags & WEFT_HOOKED)) {
		op->cancellable = true;
		weft_multimap_insert(&conn->rx->backlogged, &op->by_context,
				     (uintptr_t)xfer->context);
	}
	return 0;
}

static void cancel(struct weft_op *op)
{
	struct weft_conn *conn = op->conn;
	struct weft_list *next = op->link.next;

	if (conn->backlog.next == &op->link)
		conn->binding = false;
	/* Those behind it were promised its fence too. */
	if (next != &conn->backlog)
		weft_container(next, struct weft_op, link)->xfer.flags |= op->xfer.flags & FI_FENCE;
	dequeue(op, true, -FI_ECANCELED);
	weft_op_pump(conn);
}

bool weft_op_cancel(struct weft_rx *rx, const struct weft_ep *ep, void *context)
{
	weft_multimap_each (&rx->backlogged, (uintptr_t)context, struct weft_op, by_context, op) {
		if (!op->started && op->conn->ep == ep) {
			cancel(op);
			return true;
		}
	}
	return false;
}

static void abandon_awaiting(struct weft_list *list, int err)
{
	struct weft_op *op;

	while ((op = weft_op_first_awaiting(list))) {
		weft_op_stop_awaiting(op);
		weft_op_fail(op, err, NULL);
		weft_op_release(op);
	}
}

void weft_op_abandon_offers(struct weft_conn *conn, int err)
{
	weft_list_each (&conn->offers, struct weft_op, awaiting, op)
		weft_hash_remove(&conn->rx->offers, &op->offer.node);
	abandon_awaiting(&conn->offers, err);
}

void weft_op_abandon_all(struct weft_conn *conn)
{
	int err = weft_conn_error(conn);

	weft_op_abandon_offers(conn, err);
	abandon_awaiting(&conn->replies, err);
	abandon_awaiting(&conn->streams, err);
	while (!weft_list_empty(&conn->urgent))
		dequeue(weft_list_first(&conn->urgent, struct weft_op, link), false, err);
	while (!weft_list_empty(&conn->backlog))
		dequeue(weft_list_first(&conn->backlog, struct weft_op, link), true, err);
}
