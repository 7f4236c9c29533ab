/*
 * The one body of each transmit that is a single post, and so needs no steps. Each is compiled for
 * whichever posts were included first: transport/dynamic.h, or a transport's own inline.h. Its
 * `may` half says whether it can go now; after a yes, the other half must follow. Under the lock.
 */
#ifndef WEFT_PROTO_TRANSMIT_H
#define WEFT_PROTO_TRANSMIT_H

#include "proto/buffer_credits.h"
#include "proto/flow.h"
#include "proto/post.h"
#include "proto/receive.h"
#include "proto/reply.h"

/* One of the application's transmits. `flags` are those of a struct weft_xfer, and WEFT_SILENT. */
struct weft_transmit {
	struct weft_channel *channel; /* the connection's */
	const void *buf;
	const struct weft_buffers *buffers; /* a send's, in place of `buf`; may be NULL */
	size_t len;
	void *desc; /* may be NULL */
	uint64_t tag, data; /* a send's */
	uint64_t remote, key; /* an access's or an atomic's */
	void *context;
	uint64_t flags;
	unsigned way; /* without WEFT_TX_LONG, `len` is at most WEFT_BRIEF */
};

WEFT_INLINE const struct weft_sizes *weft_transmit_sizes(const struct weft_conn *conn,
							 const struct weft_transmit *transmit)
{
	const struct weft_shortcuts *shortcuts = &conn->shortcuts[WEFT_TX_PATH];
	bool brief = !(transmit->way & WEFT_TX_LONG);

	/* For a brief one, the lower limits seldom differ and save a test. */
	return brief || (transmit->flags & FI_INJECT) ? &shortcuts->injected : &shortcuts->any;
}

/* The region that the application has named for its buffer, if it may be used for that. */
WEFT_INLINE const struct weft_region *weft_transmit_region(const struct weft_conn *conn,
							   const struct weft_transmit *transmit)
{
	bool usable = transmit->desc && !(transmit->flags & FI_INJECT) &&
		      conn->rx->domain->trust_desc && transmit->channel->caps.pins;

	return usable ? transmit->desc : NULL;
}

/* Only the general copy sends packets to a peer whose buffers are counted. */
WEFT_INLINE bool weft_transmit_reserve(struct weft_conn *conn, const struct weft_transmit *transmit,
				       struct weft_tx *tx, size_t size)
{
	const enum weft_path path = WEFT_TX_PATH;

	return (path != WEFT_PATH_GENERAL ||
		weft_buffer_credits_allow(conn, WEFT_SENDER_APPLICATION)) &&
	       weft_tx_reserve(transmit->channel, tx, size, transmit->way);
}

/* Commits the packet of a transmit that the next reply will end, so that its slot has no part. */
WEFT_INLINE int weft_commit_answered(struct weft_conn *conn, const struct weft_transmit *transmit,
				     struct weft_tx *tx, unsigned cost)
{
	int err = weft_tx_commit(transmit->channel, tx, weft_post_control_done, NULL,
				 (transmit->flags & (FI_MORE | WEFT_OWED)) | WEFT_SILENT,
				 transmit->way);

	if (likely(!err))
		weft_flow_spend_answered(conn, cost);
	return err;
}

WEFT_INLINE unsigned weft_send_cost(const struct weft_transmit *send)
{
	return send->way & WEFT_TX_LONG ? weft_packet_cost(send->len) : 1;
}

WEFT_INLINE size_t weft_send_header_size(const struct weft_transmit *send)
{
	return WEFT_HEADER_BYTES + (send->flags & FI_REMOTE_CQ_DATA ? WEFT_DATA_BYTES : 0);
}

/* Only the long way takes a send that does. */
WEFT_INLINE bool weft_send_wants_reply(const struct weft_transmit *send)
{
	return (send->way & WEFT_TX_LONG) && (send->flags & FI_DELIVERY_COMPLETE);
}

WEFT_INLINE bool weft_send_is_one_copy(const struct weft_conn *conn,
				       const struct weft_transmit *send)
{
	const struct weft_sizes *sizes = weft_transmit_sizes(conn, send);

	if (!(send->way & WEFT_TX_LONG))
		return send->len < sizes->send;
	return send->len < sizes->long_send &&
	       (send->len < WEFT_ZERO_COPY_MIN || !weft_transmit_region(conn, send));
}

/* For a send that wants neither a match nor a fence. */
WEFT_INLINE bool weft_may_send(struct weft_conn *conn, const struct weft_transmit *send,
			       struct weft_tx *tx)
{
	size_t header = weft_send_header_size(send);

	return likely(weft_send_is_one_copy(conn, send) && conn->credits >= weft_send_cost(send) &&
		      (!weft_send_wants_reply(send) || weft_reply_may_await(conn)) &&
		      weft_transmit_reserve(conn, send, tx, header + send->len));
}

WEFT_INLINE void weft_send_fill(const struct weft_transmit *send, struct weft_tx *tx)
{
	const enum weft_path path = WEFT_TX_PATH;
	uint8_t *start = tx->start, *body = start + weft_send_header_size(send);
	unsigned flags = weft_packet_flags_of(send->flags) |
			 (weft_send_wants_reply(send) ? WEFT_PACKET_WANTS_REPLY : 0);

	/* The header comes last for a local peer, which may be polling its cache line. */
	if (path == WEFT_PATH_DEVICE)
		weft_packet_encode_short(start, flags, send->len, send->tag, send->data);
	if (send->buffers)
		weft_tx_gather(tx, body, send->buffers, 0, send->len);
	else if (send->way & WEFT_TX_LONG)
		WEFT_TX_COPY(body, send->buf, send->len);
	else
		weft_copy_brief(body, send->buf, send->len);
	if (path != WEFT_PATH_DEVICE)
		weft_packet_encode_short(start, flags, send->len, send->tag, send->data);
}

/*
 * These count first and undo that if need be, so that little must be kept across a
 * driver's call.
 */
WEFT_INLINE int weft_send_now(struct weft_conn *conn, const struct weft_transmit *send,
			      struct weft_tx *tx)
{
	size_t header = weft_send_header_size(send);
	int err;

	weft_traffic_add(&conn->ep->stats.eager, send->len);
	if (weft_send_wants_reply(send)) {
		weft_send_fill(send, tx);
		err = weft_commit_answered(conn, send, tx, weft_send_cost(send));
		if (likely(!err))
			weft_reply_await(conn, send->context, send->flags);
	} else {
		conn->credits -= weft_send_cost(send);
		weft_send_fill(send, tx);
		err = weft_tx_commit(send->channel, tx, weft_report_slot, send->context,
				     send->flags, send->way);
		if (unlikely(err))
			weft_conn_of(send->channel)->credits += weft_packet_cost(tx->size - header);
	}
	if (unlikely(err))
		weft_traffic_undo(&weft_conn_of(send->channel)->ep->stats.eager, tx->size - header);
	return err;
}

WEFT_INLINE void weft_access_init(struct weft_access *access, const struct weft_transmit *transmit,
				  enum weft_opcode opcode, const void *buf)
{
	access->buffer = (struct weft_sge){ (void *)buf, transmit->len, NULL };
	access->request = (struct weft_request){ opcode,
						 .remote = transmit->remote,
						 .key = transmit->key,
						 .done = weft_report_slot,
						 .context = transmit->context,
						 .flags = transmit->flags };
}

WEFT_INLINE struct fi_weft_traffic *weft_access_traffic(struct weft_conn *conn,
							enum weft_opcode opcode)
{
	struct fi_weft_stats *stats = &conn->ep->stats;

	if (opcode > WEFT_READ)
		return &stats->device_atomic;
	return opcode == WEFT_READ ? &stats->read : &stats->write;
}

/* The second half of any access. */
WEFT_INLINE int weft_access_now(struct weft_conn *conn, const struct weft_transmit *transmit,
				const struct weft_access *access)
{
	enum weft_opcode opcode = access->request.opcode;
	int err;

	weft_traffic_add(weft_access_traffic(conn, opcode), transmit->len);
	err = weft_tx_access(transmit->channel, access, transmit->way);
	if (unlikely(err))
		weft_traffic_undo(weft_access_traffic(weft_conn_of(transmit->channel), opcode),
				  transmit->len);
	return err;
}

/* Whether a buffer that is not inline can be used in place, or is better copied than pinned. */
WEFT_INLINE bool weft_rma_find_buffer(const struct weft_conn *conn, const struct weft_transmit *rma,
				      struct weft_access *access)
{
	const struct weft_region *region = weft_transmit_region(conn, rma);

	access->buffer.region = region;
	if (!region)
		return rma->len <= rma->channel->caps.copy_size;
	return weft_region_holds(region, (uintptr_t)rma->buf, rma->len) &&
	       (access->request.opcode == WEFT_WRITE || weft_region_is_writable(region));
}

/* For a read or write of one buffer, not empty, and one place, with neither CQ data nor a fence. */
WEFT_INLINE bool weft_may_rma(struct weft_conn *conn, const struct weft_transmit *rma,
			      enum weft_opcode opcode, struct weft_access *access)
{
	const struct weft_sizes *sizes = weft_transmit_sizes(conn, rma);

	weft_access_init(access, rma, opcode, rma->buf);
	if (opcode == WEFT_WRITE && rma->len < sizes->write)
		access->request.flags |= FI_INJECT;
	else if (!(rma->way & WEFT_TX_LONG) || rma->len >= sizes->long_access ||
		 !weft_rma_find_buffer(conn, rma, access))
		return false;
	return likely(weft_tx_ready(rma->channel, access, rma->way));
}

#endif
