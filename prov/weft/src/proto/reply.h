/*
 * Replies, which end atomics that the target's CPU does and sends that wait for delivery. They come
 * in the order of their requests, and one packet may hold several. Under the lock.
 */
#ifndef WEFT_PROTO_REPLY_H
#define WEFT_PROTO_REPLY_H

#include "proto/framed.h"
#include "proto/op.h"

/*
 * Queues a reply for after the batch, with a copy of `len` bytes of old values. It steps nothing
 * itself, so it ends no operation. Without memory the connection fails.
 */
void weft_reply(struct weft_conn *conn, enum weft_outcome outcome, const void *old, size_t len);

const char *weft_reply_on_packet(struct weft_conn *conn, const struct weft_packet *packet);

/* Whether weft_reply_await may be called. */
WEFT_INLINE bool weft_reply_may_await(const struct weft_conn *conn)
{
	return conn->rx->ops.free && conn->unfinished < conn->ep->info->tx_attr->size;
}

/*
 * Has the next reply end one of the application's transmits, whose only packet has been posted. If
 * that fetches, the caller must set xfer.result.
 */
WEFT_INLINE struct weft_op *weft_reply_await(struct weft_conn *conn, void *context, uint64_t flags)
{
	struct weft_op *op = weft_pool_take(&conn->rx->ops);

	weft_op_init(op, conn, weft_op_report, flags);
	op->xfer.context = context;
	weft_list_append(&conn->replies, &op->awaiting);
	conn->unfinished++;
	weft_framed_of(conn->ep)->unfinished++;
	weft_conn_watch(conn);
	return op;
}

#endif
