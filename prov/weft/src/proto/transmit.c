/* The general path of a transmit: posts it at once if it can, and else queues an operation. */
#include "transport/dynamic.h"

#include "proto/atomic.h"
#include "proto/framed.h"
#include "proto/rma.h"
#include "proto/send.h"
#include "proto/transmit.h"

/* So that a first contact needs no progress, while what closing must deliver stays bounded. */
enum { INJECTS_WHILE_CONNECTING = 32 };

static bool is_one_access(const struct weft_xfer *xfer)
{
	return xfer->local.count == 1 && xfer->remote_count == 1 &&
	       !(xfer->flags & FI_REMOTE_CQ_DATA);
}

static bool is_one_sum(const struct weft_xfer *xfer)
{
	return xfer->op == FI_SUM && weft_atomic_suits_device(xfer->datatype) &&
	       xfer->len == sizeof(uint64_t) && !(xfer->remote->addr % sizeof(uint64_t));
}

/* Returns -FI_EAGAIN, having done nothing, if it needs an operation. */
static int post_at_once(struct weft_conn *conn, const struct weft_xfer *xfer)
{
	struct weft_transmit transmit = { .buf = xfer->local.iov->iov_base,
					  .len = xfer->local.len,
					  .context = xfer->context,
					  .flags = weft_report_silence(conn->ep, xfer->flags),
					  .chains = true };
	struct weft_tx tx;

	if (xfer->flags & FI_FENCE)
		return -FI_EAGAIN;
	if (xfer->flags & FI_SEND) {
		transmit.buffers = &xfer->local;
		transmit.tag = xfer->tag;
		transmit.data = xfer->data;
		if (xfer->flags & (FI_MATCH_COMPLETE | FI_DELIVERY_COMPLETE))
			return -FI_EAGAIN;
		return weft_may_send(conn, &transmit, &tx) ? weft_send_now(conn, &transmit, &tx) :
							     -FI_EAGAIN;
	}
	if (!is_one_access(xfer))
		return -FI_EAGAIN;
	transmit.remote = xfer->remote->addr;
	transmit.key = xfer->remote->key;
	if ((xfer->flags & (FI_RMA | FI_WRITE)) == (FI_RMA | FI_WRITE))
		return weft_may_write(conn, &transmit) ? weft_write_now(conn, &transmit) :
							 -FI_EAGAIN;
	if (!(xfer->flags & FI_ATOMIC) || !is_one_sum(xfer) || !weft_may_add(conn, &transmit))
		return -FI_EAGAIN;
	transmit.result = xfer->form == WEFT_ATOMIC_PLAIN ? NULL : xfer->result.iov->iov_base;
	return weft_add_now(conn, &transmit);
}

/* Returns the count of the reason why this transmit can't be taken now, or NULL if it can. */
static uint64_t *obstacle(struct weft_conn *conn, const struct weft_xfer *xfer)
{
	struct fi_weft_stats *stats = &conn->ep->stats;
	bool owed = xfer->flags & WEFT_OWED;

	if (xfer->flags & WEFT_HOOKED)
		return NULL;
	if (conn->unfinished < conn->ep->info->tx_attr->size && !owed)
		return NULL;
	if (!weft_conn_up(conn))
		return owed && conn->backlogged < INJECTS_WHILE_CONNECTING ?
			       NULL :
			       &stats->again_connecting;
	if (!conn->credits && (conn->backlogged || !(xfer->flags & FI_RMA))) {
		weft_conn_watch(conn);
		return &stats->again_credit;
	}
	return owed && !conn->backlogged ? NULL : &stats->again_send_queue;
}

static weft_step *first_step(const struct weft_xfer *xfer)
{
	if (xfer->flags & FI_SEND)
		return weft_send_step;
	return xfer->flags & FI_RMA ? weft_rma_step : weft_atomic_step;
}

static int try_transmit(struct weft_framed *framed, const struct weft_xfer *xfer, uint64_t **why)
{
	struct weft_conn *conn;
	int err = weft_framed_find(framed, xfer->addr, &conn);

	*why = NULL;
	if (err)
		return err;
	err = post_at_once(conn, xfer);
	if (err != -FI_EAGAIN && err != -FI_ENOTCONN && err != -FI_ENOBUFS)
		return err;
	*why = obstacle(conn, xfer);
	return *why ? -FI_EAGAIN : weft_op_submit(conn, xfer, first_step(xfer));
}

ssize_t weft_framed_transmit(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	uint64_t *why;
	int err = try_transmit(weft_framed_of(ep), xfer, &why);

	if (likely(!why))
		return err;
	/* The caller may only be reading another CQ, or none, while it injects. */
	weft_loop_poll(ep->loop);
	err = try_transmit(weft_framed_of(ep), xfer, &why);
	if (why)
		++*why;
	return err;
}
