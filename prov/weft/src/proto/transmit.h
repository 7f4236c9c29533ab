/*
 * The one body of each transmit that is a single post, and so needs no operation. Each is compiled
 * for whichever posts were included first: transport/dynamic.h, or a transport's own inline.h. Its
 * `may` half says whether it can go now; after a yes, the other half must follow. Under the lock.
 */
#ifndef WEFT_PROTO_TRANSMIT_H
#define WEFT_PROTO_TRANSMIT_H

#include "proto/conn.h"
#include "proto/receive.h"

/* One of the application's transmits. `flags` are those of a struct weft_xfer, and WEFT_SILENT. */
struct weft_transmit {
	const void *buf;
	const struct weft_buffers *buffers; /* a send's, in place of `buf`; may be NULL */
	size_t len;
	uint64_t tag, data; /* a send's */
	uint64_t remote, key; /* an access's */
	void *result; /* a fetch's */
	void *context;
	uint64_t flags;
	bool injects; /* the endpoint's inject size is still to be checked */
	bool chains; /* `flags` may have FI_MORE */
};

WEFT_INLINE const struct weft_sizes *weft_transmit_sizes(const struct weft_conn *conn,
							 const struct weft_transmit *transmit)
{
	const struct weft_shortcuts *shortcuts = &conn->shortcuts[WEFT_TX_PATH];

	return transmit->injects ? &shortcuts->injected : &shortcuts->any;
}

WEFT_INLINE unsigned weft_transmit_cost(size_t len)
{
	return WEFT_TX_BOUND <= WEFT_CREDIT_BYTES ? 1 : weft_packet_cost(len);
}

WEFT_INLINE size_t weft_send_header_size(const struct weft_transmit *send)
{
	return WEFT_HEADER_BYTES + (send->flags & FI_REMOTE_CQ_DATA ? WEFT_DATA_BYTES : 0);
}

/* For a send that wants neither a reply nor a fence. */
WEFT_INLINE bool weft_may_send(struct weft_conn *conn, const struct weft_transmit *send,
			       struct weft_tx *tx)
{
	size_t header = weft_send_header_size(send);

	return likely(send->len < weft_transmit_sizes(conn, send)->send &&
		      conn->credits >= weft_transmit_cost(send->len) &&
		      weft_tx_reserve(conn->channel, tx, header + send->len, send->chains));
}

WEFT_INLINE int weft_send_now(struct weft_conn *conn, const struct weft_transmit *send,
			      struct weft_tx *tx)
{
	uint8_t *start = tx->start, *body = start + weft_send_header_size(send);
	int err;

	/* The header comes last, since a local peer may be polling its cache line. */
	if (send->buffers)
		weft_tx_gather(tx, body, send->buffers, 0, send->len);
	else
		WEFT_TX_COPY(body, send->buf, send->len);
	weft_packet_encode_short(start, weft_packet_flags_of(send->flags), send->len, send->tag,
				 send->data);
	err = weft_tx_commit(conn->channel, tx, weft_report_slot, send->context, send->flags,
			     send->chains);
	if (unlikely(err))
		return err;
	conn->credits -= weft_transmit_cost(send->len);
	weft_traffic_add(&conn->ep->stats.eager, send->len);
	return 0;
}

WEFT_INLINE int weft_access_now(struct weft_conn *conn, const struct weft_transmit *access,
				struct weft_request request, struct fi_weft_traffic *traffic)
{
	int err;

	request.count = 1;
	request.remote = access->remote;
	request.key = access->key;
	request.done = weft_report_slot;
	request.context = access->context;
	err = weft_tx_access(conn->channel, &request, access->chains);
	if (likely(!err))
		weft_traffic_add(traffic, request.sges->len);
	return err;
}

/* For a write of one buffer, not empty, to one place, with neither CQ data nor a fence. */
WEFT_INLINE bool weft_may_write(struct weft_conn *conn, const struct weft_transmit *write)
{
	return likely(write->len < weft_transmit_sizes(conn, write)->write &&
		      weft_tx_ready(conn->channel, WEFT_WRITE, write->chains));
}

WEFT_INLINE int weft_write_now(struct weft_conn *conn, const struct weft_transmit *write)
{
	struct weft_sge buffer = { (void *)write->buf, write->len, NULL };
	struct weft_request request = { WEFT_WRITE, &buffer, .flags = write->flags | FI_INJECT };

	return weft_access_now(conn, write, request, &conn->ep->stats.write);
}

/* Likewise for a sum on one aligned 64-bit integer. `buf` holds the operand. */
WEFT_INLINE bool weft_may_add(struct weft_conn *conn, const struct weft_transmit *add)
{
	return likely(conn->shortcuts[WEFT_TX_PATH].atomics &&
		      weft_tx_ready(conn->channel, WEFT_FETCH_ADD, add->chains));
}

WEFT_INLINE int weft_add_now(struct weft_conn *conn, const struct weft_transmit *add)
{
	struct weft_sge result = { add->result, sizeof(uint64_t), NULL };
	struct weft_request request = { WEFT_FETCH_ADD, &result, .flags = add->flags };

	memcpy(&request.operand, add->buf, sizeof(request.operand));
	return weft_access_now(conn, add, request, &conn->ep->stats.device_atomic);
}

#endif
