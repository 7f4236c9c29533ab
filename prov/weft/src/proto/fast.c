/*
 * The fast paths of an endpoint that speaks weft's packets: single-buffer calls that need one work
 * request, or none. Each begin_* either enters the lock, or says to go the general path.
 */
#include "api/ep/fast.h"
#include "proto/framed.h"
#include "proto/post.h"
#include "proto/receive.h"

#define SENT FI_COMPLETION
#define INJECTED (WEFT_INJECTED | WEFT_SILENT)

static inline struct weft_framed *framed_of(struct fid_ep *fid)
{
	return weft_framed_of(weft_handle_of(fid)->ep);
}

/* Tries the lock, and finds a connection that can post a send, or else an access, at once. */
WEFT_INLINE struct weft_conn *reach(bool biased, struct weft_framed *framed, fi_addr_t addr,
				    bool sends)
{
	struct weft_conn *conn;

	if (unlikely(!weft_lock_try(framed->ep.lock, biased)))
		return NULL;
	conn = weft_framed_conn(framed, addr);
	return likely(conn && weft_sendq_clear(&conn->qp.sendq, sends)) ? conn : NULL;
}

WEFT_INLINE const struct weft_short_limits *limits_of(const struct weft_conn *conn, uint64_t flags)
{
	return flags & FI_INJECT ? &conn->inject_limits : &conn->short_limits;
}

WEFT_INLINE bool is_buffer(const void *buf, size_t len)
{
	return likely(buf) || !len;
}

WEFT_INLINE void *give_up(bool biased, struct weft_framed *framed)
{
	weft_lock_quit(framed->ep.lock, biased);
	return NULL;
}

WEFT_INLINE struct weft_conn *begin_send(bool biased, struct fid_ep *fid, const void *buf,
					 size_t len, fi_addr_t addr, uint64_t flags)
{
	struct weft_conn *conn = reach(biased, framed_of(fid), addr, true);

	if (likely(conn && len < limits_of(conn, flags)->send && is_buffer(buf, len) &&
		   conn->credits))
		return conn;
	return give_up(biased, framed_of(fid));
}

WEFT_COLD static ssize_t refused(bool biased, struct weft_conn *conn, int result)
{
	int err = weft_sendq_refused(&conn->qp.sendq, result);

	weft_lock_quit(conn->ep->lock, biased);
	return err;
}

WEFT_COLD static ssize_t take_back_send(bool biased, struct weft_conn *conn, size_t header,
					int result)
{
	int err = weft_sendq_refused(&conn->qp.sendq, result);

	if (err) {
		conn->credits++;
		conn->ep->stats.eager.messages--;
		conn->ep->stats.eager.bytes -= conn->qp.sendq.sge.length - header;
	}
	weft_lock_quit(conn->ep->lock, biased);
	return err;
}

WEFT_INLINE ssize_t finish_send(bool biased, struct weft_conn *conn, const void *buf, size_t len,
				uint64_t tag, uint64_t data, void *context, uint64_t flags)
{
	unsigned packet_flags =
		weft_space_of(flags) | (flags & FI_REMOTE_CQ_DATA ? WEFT_PACKET_HAS_DATA : 0);
	struct weft_sendq *sendq = &conn->qp.sendq;
	uint8_t packet[WEFT_INLINE_MAX];
	uint8_t *body = weft_packet_encode_short(packet, packet_flags, len, tag, data);
	size_t header = (size_t)(body - packet);
	int err;

	conn->credits--;
	weft_traffic_add(&conn->ep->stats.eager, len);
	weft_sendq_fill(sendq, IBV_WR_SEND, IBV_SEND_INLINE, weft_report_slot, context,
			flags | FI_SEND);
	sendq->sge.addr = (uintptr_t)packet;
	sendq->sge.length = (uint32_t)(header + len);
	weft_copy_short(body, buf, len);
	err = weft_sendq_ring(sendq);
	if (unlikely(err))
		return take_back_send(biased, conn, header, err);
	weft_lock_quit(conn->ep->lock, biased);
	return 0;
}

WEFT_FAST_PATH(msg_send, (fid, buf, len, desc, addr, context), struct fid_ep *fid, const void *buf,
	       size_t len, void *desc, fi_addr_t addr, void *context)
{
	struct weft_conn *conn = begin_send(biased, fid, buf, len, addr, SENT);

	if (!conn)
		return weft_calls_msg.send(fid, buf, len, desc, addr, context);
	return finish_send(biased, conn, buf, len, 0, 0, context, FI_MSG | SENT);
}

WEFT_FAST_PATH(msg_inject, (fid, buf, len, addr), struct fid_ep *fid, const void *buf, size_t len,
	       fi_addr_t addr)
{
	struct weft_conn *conn = begin_send(biased, fid, buf, len, addr, INJECTED);

	if (!conn)
		return weft_calls_msg.inject(fid, buf, len, addr);
	return finish_send(biased, conn, buf, len, 0, 0, NULL, FI_MSG | INJECTED);
}

WEFT_FAST_PATH(tagged_send, (fid, buf, len, desc, addr, tag, context), struct fid_ep *fid,
	       const void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t tag, void *context)
{
	struct weft_conn *conn = begin_send(biased, fid, buf, len, addr, SENT);

	if (!conn)
		return weft_calls_tagged.send(fid, buf, len, desc, addr, tag, context);
	return finish_send(biased, conn, buf, len, tag, 0, context, FI_TAGGED | SENT);
}

WEFT_FAST_PATH(tagged_senddata, (fid, buf, len, desc, data, addr, tag, context), struct fid_ep *fid,
	       const void *buf, size_t len, void *desc, uint64_t data, fi_addr_t addr, uint64_t tag,
	       void *context)
{
	struct weft_conn *conn = begin_send(biased, fid, buf, len, addr, SENT);

	if (!conn)
		return weft_calls_tagged.senddata(fid, buf, len, desc, data, addr, tag, context);
	return finish_send(biased, conn, buf, len, tag, data, context,
			   FI_TAGGED | FI_REMOTE_CQ_DATA | SENT);
}

WEFT_FAST_PATH(tagged_inject, (fid, buf, len, addr, tag), struct fid_ep *fid, const void *buf,
	       size_t len, fi_addr_t addr, uint64_t tag)
{
	struct weft_conn *conn = begin_send(biased, fid, buf, len, addr, INJECTED);

	if (!conn)
		return weft_calls_tagged.inject(fid, buf, len, addr, tag);
	return finish_send(biased, conn, buf, len, tag, 0, NULL, FI_TAGGED | INJECTED);
}

WEFT_FAST_PATH(tagged_injectdata, (fid, buf, len, data, addr, tag), struct fid_ep *fid,
	       const void *buf, size_t len, uint64_t data, fi_addr_t addr, uint64_t tag)
{
	struct weft_conn *conn = begin_send(biased, fid, buf, len, addr, INJECTED);

	if (!conn)
		return weft_calls_tagged.injectdata(fid, buf, len, data, addr, tag);
	return finish_send(biased, conn, buf, len, tag, data, NULL,
			   FI_TAGGED | FI_REMOTE_CQ_DATA | INJECTED);
}

WEFT_NOINLINE static ssize_t post_slowly(bool biased, struct weft_framed *framed,
					 struct weft_match *match, struct weft_receive *receive)
{
	weft_receive_post(framed->rx, match, receive);
	weft_lock_quit(framed->ep.lock, biased);
	return 0;
}

WEFT_INLINE ssize_t receive_one(bool biased, struct fid_ep *fid, void *buf, size_t len, void *desc,
				fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context,
				uint64_t kind)
{
	struct weft_framed *framed = framed_of(fid);
	struct weft_rx *rx = framed->rx;
	struct weft_match *match = &rx->match[weft_space_of(kind)];
	struct weft_receive *receive;

	if (unlikely(!weft_lock_try(framed->ep.lock, biased) || !rx->receives.free || !buf ||
		     !len)) {
		give_up(biased, framed);
		if (kind == FI_MSG)
			return weft_calls_msg.recv(fid, buf, len, desc, addr, context);
		return weft_calls_tagged.recv(fid, buf, len, desc, addr, tag, ignore, context);
	}
	receive = weft_pool_get(&rx->receives);
	weft_buffers_one(&receive->buffers, buf, len, desc);
	receive->room = (ssize_t)len;
	receive->flags = (weft_handle_of(fid)->rx_flags & FI_COMPLETION) | kind | FI_RECV;
	receive->context = context;
	receive->posted.tag = tag;
	receive->posted.ignore = ignore;
	receive->posted.source = addr | framed->any_source;
	if (unlikely(!weft_match_try_post(match, &receive->posted)))
		return post_slowly(biased, framed, match, receive);
	weft_lock_quit(framed->ep.lock, biased);
	return 0;
}

WEFT_FAST_PATH(msg_recv, (fid, buf, len, desc, addr, context), struct fid_ep *fid, void *buf,
	       size_t len, void *desc, fi_addr_t addr, void *context)
{
	return receive_one(biased, fid, buf, len, desc, addr, 0, 0, context, FI_MSG);
}

WEFT_FAST_PATH(tagged_recv, (fid, buf, len, desc, addr, tag, ignore, context), struct fid_ep *fid,
	       void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t tag, uint64_t ignore,
	       void *context)
{
	return receive_one(biased, fid, buf, len, desc, addr, tag, ignore, context, FI_TAGGED);
}

WEFT_INLINE struct weft_conn *begin_write(bool biased, struct fid_ep *fid, const void *buf,
					  size_t len, fi_addr_t addr, uint64_t flags)
{
	struct weft_conn *conn = reach(biased, framed_of(fid), addr, false);

	if (likely(conn && len < limits_of(conn, flags)->write && len && buf))
		return conn;
	return give_up(biased, framed_of(fid));
}

WEFT_INLINE ssize_t finish_write(bool biased, struct weft_conn *conn, const void *buf, size_t len,
				 uint64_t remote, uint64_t key, void *context, uint64_t flags)
{
	struct weft_sendq *sendq = &conn->qp.sendq;
	int result;

	weft_sendq_fill(sendq, IBV_WR_RDMA_WRITE, IBV_SEND_INLINE, weft_report_slot, context,
			flags | FI_RMA | FI_WRITE);
	sendq->sge.addr = (uintptr_t)buf;
	sendq->sge.length = (uint32_t)len;
	sendq->wr.wr.rdma.remote_addr = remote;
	sendq->wr.wr.rdma.rkey = (uint32_t)key;
	result = weft_sendq_ring(sendq);
	if (unlikely(result))
		return refused(biased, conn, result);
	weft_traffic_add(&conn->ep->stats.write, sendq->sge.length);
	weft_lock_quit(conn->ep->lock, biased);
	return 0;
}

WEFT_FAST_PATH(rma_write, (fid, buf, len, desc, addr, remote, key, context), struct fid_ep *fid,
	       const void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t remote,
	       uint64_t key, void *context)
{
	struct weft_conn *conn = begin_write(biased, fid, buf, len, addr, SENT);

	if (!conn)
		return weft_calls_rma.write(fid, buf, len, desc, addr, remote, key, context);
	return finish_write(biased, conn, buf, len, remote, key, context, SENT);
}

WEFT_FAST_PATH(rma_inject, (fid, buf, len, addr, remote, key), struct fid_ep *fid, const void *buf,
	       size_t len, fi_addr_t addr, uint64_t remote, uint64_t key)
{
	struct weft_conn *conn = begin_write(biased, fid, buf, len, addr, INJECTED);

	if (!conn)
		return weft_calls_rma.inject(fid, buf, len, addr, remote, key);
	return finish_write(biased, conn, buf, len, remote, key, NULL,
			    weft_report_silence(conn->ep, FI_WRITE | WEFT_INJECTED));
}

/* The cell stays readable until the next atomic. */
static inline struct weft_cell *free_cell(struct weft_slot *slot)
{
	weft_staging_put_cell(&weft_framed_of(slot->owner)->rx->staging, slot->context);
	return slot->context;
}

static inline void *take_fetched(struct weft_slot *slot)
{
	const struct weft_cell *cell = free_cell(slot);

	memcpy(cell->result, &cell->value, sizeof(cell->value));
	return cell->context;
}

static void fetch_done(struct weft_slot *slot, const struct ibv_wc *wc, int err)
{
	if (unlikely(err))
		weft_report_failure(slot->owner, free_cell(slot)->context, slot->flags, err, wc);
	else
		weft_report_sent(slot->owner, take_fetched(slot), slot->flags);
}

WEFT_NOINLINE static const struct ibv_wc *reap_fetches(const struct ibv_wc *wc,
						       const struct ibv_wc *end)
{
	return weft_report_run(wc, end, fetch_done, take_fetched);
}

WEFT_NOINLINE static const struct ibv_wc *reap_transfers(const struct ibv_wc *wc,
							 const struct ibv_wc *end)
{
	return weft_report_run(wc, end, weft_post_xfer_done, weft_report_context);
}

const struct ibv_wc *weft_framed_reap(const struct ibv_wc *wc, const struct ibv_wc *end)
{
	weft_done *done = weft_slot_of(wc)->done;

	if (done == weft_report_slot)
		return weft_report_reap(wc, end);
	return done == fetch_done ? reap_fetches(wc, end) : reap_transfers(wc, end);
}

WEFT_INLINE struct weft_conn *begin_atomic(bool biased, struct fid_ep *fid, fi_addr_t addr)
{
	struct weft_conn *conn = reach(biased, framed_of(fid), addr, false);

	if (likely(conn && conn->short_atomics && conn->rx->staging.free_cells))
		return conn;
	return give_up(biased, framed_of(fid));
}

WEFT_COLD static ssize_t take_back_atomic(bool biased, struct weft_conn *conn, int result)
{
	int err = weft_sendq_refused(&conn->qp.sendq, result);

	if (err)
		free_cell(conn->qp.sendq.head);
	weft_lock_quit(conn->ep->lock, biased);
	return err;
}

/* The result lands in a cell of our own, since the application's buffer may not be registered. */
WEFT_INLINE ssize_t finish_atomic(bool biased, struct weft_conn *conn, void *result, void *context)
{
	struct weft_staging *staging = &conn->rx->staging;
	struct weft_cell *cell = staging->free_cells;
	struct weft_sendq *sendq = &conn->qp.sendq;
	int err;

	cell->result = result;
	cell->context = context;
	weft_sendq_fill(sendq, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, fetch_done, cell,
			FI_ATOMIC | FI_READ | FI_COMPLETION);
	sendq->sge = (struct ibv_sge){ (uintptr_t)&cell->value, sizeof(cell->value), cell->lkey };
	staging->free_cells = cell->next;
	err = weft_sendq_ring(sendq);
	if (unlikely(err))
		return take_back_atomic(biased, conn, err);
	weft_traffic_add(&conn->ep->stats.device_atomic, sizeof(cell->value));
	weft_lock_quit(conn->ep->lock, biased);
	return 0;
}

WEFT_FAST_PATH(atomic_readwrite,
	       (fid, buf, count, desc, result, result_desc, addr, remote, key, datatype, op,
		context),
	       struct fid_ep *fid, const void *buf, size_t count, void *desc, void *result,
	       void *result_desc, fi_addr_t addr, uint64_t remote, uint64_t key,
	       enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct weft_conn *conn;

	if (!weft_fast_is_fetch_add(buf, count, remote, datatype, op) || unlikely(!result) ||
	    !(conn = begin_atomic(biased, fid, addr)))
		return weft_calls_atomic.readwrite(fid, buf, count, desc, result, result_desc, addr,
						   remote, key, datatype, op, context);
	weft_fast_aim_fetch_add(&conn->qp.sendq, buf, remote, key);
	return finish_atomic(biased, conn, result, context);
}

static void tune_transmits(struct weft_handle *handle)
{
	const uint64_t answered = FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

	weft_framed_tune_msg(handle);
	if (handle->tx_flags & FI_FENCE)
		return;
	handle->rma.inject = WEFT_FAST_PATH_FOR(handle, rma_inject);
	if (!(handle->ep->counted & FI_SEND)) {
		handle->msg.inject = WEFT_FAST_PATH_FOR(handle, msg_inject);
		handle->tagged.inject = WEFT_FAST_PATH_FOR(handle, tagged_inject);
		handle->tagged.injectdata = WEFT_FAST_PATH_FOR(handle, tagged_injectdata);
	}
	if (weft_handle_plain(handle, FI_INJECT)) {
		handle->rma.write = WEFT_FAST_PATH_FOR(handle, rma_write);
		handle->atomic.readwrite = WEFT_FAST_PATH_FOR(handle, atomic_readwrite);
	}
	if (weft_handle_plain(handle, answered | FI_INJECT)) {
		handle->msg.send = WEFT_FAST_PATH_FOR(handle, msg_send);
		handle->tagged.send = WEFT_FAST_PATH_FOR(handle, tagged_send);
		handle->tagged.senddata = WEFT_FAST_PATH_FOR(handle, tagged_senddata);
	}
}

void weft_framed_tune(struct weft_handle *handle)
{
	struct weft_framed *framed = weft_framed_of(handle->ep);

	if (!(handle->ep->unable & FI_SEND))
		tune_transmits(handle);
	if ((handle->ep->unable & FI_RECV) || (framed->context_bits && !framed->any_source))
		return;
	handle->tagged.recv = WEFT_FAST_PATH_FOR(handle, tagged_recv);
	if (!(handle->rx_flags & FI_MULTI_RECV))
		handle->msg.recv = WEFT_FAST_PATH_FOR(handle, msg_recv);
}
