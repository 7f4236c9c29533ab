/* The general path of a transmit: posts it at once if it can, and else queues an operation. */
#include "transport/dynamic.h"

#include "proto/atomic.h"
#include "proto/buffer_credits.h"
#include "proto/framed.h"
#include "proto/gpu/gpu.h"
#include "proto/rma.h"
#include "proto/send.h"
#include "proto/transmit_atomic.h"

/*
 * So that neither a first contact nor a burst to a peer with few buffers needs progress, while what
 * closing must deliver stays bounded.
 */
enum { INJECTS_WAITING = 32 };

WEFT_INLINE struct weft_transmit describe(const struct weft_conn *conn,
					  const struct weft_xfer *xfer, unsigned way)
{
	return (struct weft_transmit){ .channel = conn->channel,
				       .buf = xfer->local.iov->iov_base,
				       .len = xfer->local.len,
				       .desc = xfer->local.desc[0],
				       .context = xfer->context,
				       .flags = weft_report_silence(conn->ep, xfer->flags),
				       .way = way };
}

/* These return -FI_EAGAIN, having done nothing, if it needs steps. */
static int send_at_once(struct weft_conn *conn, const struct weft_xfer *xfer)
{
	struct weft_transmit send = describe(conn, xfer, WEFT_TX_CHAINS | WEFT_TX_LONG);
	struct weft_tx tx;

	send.buffers = &xfer->local;
	send.tag = xfer->tag;
	send.data = xfer->data;
	if ((xfer->flags & FI_MATCH_COMPLETE) || !weft_may_send(conn, &send, &tx))
		return -FI_EAGAIN;
	return weft_send_now(conn, &send, &tx);
}

static int write_at_once(struct weft_conn *conn, const struct weft_xfer *xfer)
{
	struct weft_transmit write = describe(conn, xfer, WEFT_TX_CHAINS | WEFT_TX_LONG);
	struct weft_access access;

	write.remote = xfer->remote->addr;
	write.key = xfer->remote->key;
	if (xfer->local.count != 1 || !weft_may_rma(conn, &write, WEFT_WRITE, &access))
		return -FI_EAGAIN;
	return weft_access_now(conn, &write, &access);
}

static int atomic_at_once(struct weft_conn *conn, const struct weft_xfer *xfer)
{
	struct weft_transmit transmit = describe(conn, xfer, WEFT_TX_CHAINS);
	struct weft_atomic atomic = { xfer->form, .datatype = xfer->datatype, .op = xfer->op };
	size_t most_buffers = xfer->local.count;
	struct weft_access access;
	struct weft_tx tx;

	transmit.len = xfer->len;
	transmit.remote = xfer->remote->addr;
	transmit.key = xfer->remote->key;
	if (xfer->form != WEFT_ATOMIC_PLAIN) {
		atomic.result = xfer->result.iov->iov_base;
		most_buffers = weft_max(most_buffers, xfer->result.count);
	}
	if (xfer->form == WEFT_ATOMIC_COMPARE) {
		atomic.compare = xfer->compare.iov->iov_base;
		most_buffers = weft_max(most_buffers, xfer->compare.count);
	}
	if (most_buffers != 1 || xfer->len > WEFT_BRIEF)
		return -FI_EAGAIN;
	if (weft_atomic_is_devices(conn, xfer->datatype))
		return weft_may_device_atomic(conn, &transmit, &atomic, &access) ?
			       weft_access_now(conn, &transmit, &access) :
			       -FI_EAGAIN;
	return weft_may_target_atomic(conn, &transmit, &atomic, &tx) ?
		       weft_target_atomic_now(conn, &transmit, &atomic, &tx) :
		       -FI_EAGAIN;
}

static int post_at_once(struct weft_conn *conn, const struct weft_xfer *xfer)
{
	if (xfer->flags & (FI_FENCE | WEFT_GPU))
		return -FI_EAGAIN;
	if (xfer->flags & FI_SEND)
		return send_at_once(conn, xfer);
	if (xfer->remote_count != 1 || (xfer->flags & FI_REMOTE_CQ_DATA))
		return -FI_EAGAIN;
	if (xfer->flags & FI_ATOMIC)
		return atomic_at_once(conn, xfer);
	return xfer->flags & FI_WRITE ? write_at_once(conn, xfer) : -FI_EAGAIN;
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
		return owed && conn->backlogged < INJECTS_WAITING ? NULL : &stats->again_connecting;
	if (!conn->credits && (conn->backlogged || !(xfer->flags & FI_RMA))) {
		weft_conn_watch(conn);
		return &stats->again_credit;
	}
	/* Buffers come back with no call by the peer's application, but credits may not. */
	if (owed && !weft_buffer_credits_allow(conn, WEFT_SENDER_APPLICATION))
		return conn->backlogged < weft_min(INJECTS_WAITING, conn->credits) ?
			       NULL :
			       &stats->again_credit;
	return owed && !conn->backlogged ? NULL : &stats->again_send_queue;
}

static weft_step *first_step(const struct weft_xfer *xfer)
{
	if (xfer->flags & FI_SEND)
		return weft_send_step;
	if (xfer->flags & FI_RMA)
		return weft_rma_step;
	return unlikely(xfer->flags & WEFT_GPU) ? weft_gpu_step_atomic : weft_atomic_step;
}

static int try_transmit(struct weft_framed *framed, const struct weft_xfer *xfer, bool stepped,
			uint64_t **why)
{
	struct weft_conn *conn;
	int err = weft_framed_find(framed, xfer->addr, xfer->flags, &conn);

	*why = err == -FI_EAGAIN ? &framed->ep.stats.again_connecting : NULL;
	if (err)
		return err;
	err = stepped ? -FI_EAGAIN : post_at_once(conn, xfer);
	if (err != -FI_EAGAIN && err != -FI_ENOTCONN && err != -FI_ENOBUFS)
		return err;
	*why = obstacle(conn, xfer);
	return *why ? -FI_EAGAIN : weft_op_submit(conn, xfer, first_step(xfer));
}

WEFT_INLINE ssize_t transmit(struct weft_ep *ep, const struct weft_xfer *xfer, bool stepped)
{
	uint64_t *why;
	int err = try_transmit(weft_framed_of(ep), xfer, stepped, &why);

	if (likely(!why))
		return err;
	/* The caller may only be reading another CQ, or none, while it injects. */
	weft_loop_poll(ep->loop);
	err = try_transmit(weft_framed_of(ep), xfer, stepped, &why);
	if (why)
		++*why;
	return err;
}

ssize_t weft_framed_transmit(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	return transmit(ep, xfer, false);
}

ssize_t weft_framed_transmit_stepped(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	return transmit(ep, xfer, true);
}
