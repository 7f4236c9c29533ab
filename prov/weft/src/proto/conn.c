/* A connection's life: opening, agreeing params, watching the peer, and ending what it carried. */
#include "proto/conn.h"
#include "base/log.h"
#include "base/settings.h"
#include "proto/arrive.h"
#include "proto/flow.h"
#include "proto/framed.h"
#include "proto/op.h"

/* Devices allocate in powers of two. One more slot is for draining, and some keep one spare. */
enum { SEND_DEPTH = 62 };

static void on_failure(struct weft_work *work)
{
	struct weft_conn *conn = weft_conn_of(weft_container(work, struct weft_qp, on_failure));
	uint64_t errors = conn->ep->stats.errors;
	union weft_addr name = conn->origin->name;
	int err = conn->qp.error;

	if (err == -FI_ETRUNC)
		weft_conn_reject(conn, "a packet over the agreed size");
	weft_conn_close(conn);
	if (conn->ep->stats.errors != errors)
		weft_warn("the connection to %s has ended (%s), and with it %zu more operations; "
			  "check that peer and the link",
			  weft_addr_str(&name), fi_strerror(-err),
			  (size_t)(conn->ep->stats.errors - errors));
	else
		weft_info("the connection to %s has ended: %s", weft_addr_str(&name),
			  fi_strerror(-err));
	conn->ended(conn, err);
}

static void pump(struct weft_work *work)
{
	weft_op_pump(weft_container(work, struct weft_conn, pump));
}

static int open_qp(struct weft_conn *conn)
{
	struct weft_domain *domain = conn->rx->domain;
	const struct weft_limits *limits = &domain->device.limits;
	struct weft_qp_attr attr = {
		.port = domain->port.number,
		.depth = weft_min(SEND_DEPTH, limits->max_send_wr - 1),
		.max_sge = weft_min(WEFT_SEND_SGES, limits->max_sge),
		.max_inline = weft_min(WEFT_INLINE_MAX, limits->max_inline),
		.recvq = &conn->rx->recvq,
		.owner = conn->ep,
		.reap = weft_framed_reap,
		.failed = on_failure,
	};
	int err = weft_qp_open(&conn->qp, conn->rx->engine, &attr);

	/* Most devices pin their queues, under the same limit as the cache. */
	if (err == -FI_ENOMEM && weft_cache_trim())
		err = weft_qp_open(&conn->qp, conn->rx->engine, &attr);
	conn->qp.sendq.flush_error = -FI_ECONNABORTED;
	return err;
}

int weft_conn_open(struct weft_conn *conn, struct weft_ep *ep, struct weft_rx *rx,
		   const union weft_addr *name, void (*ended)(struct weft_conn *conn, int err))
{
	int err;

	*conn = (struct weft_conn){ .ep = ep, .rx = rx, .ended = ended };
	weft_list_init(&conn->urgent);
	weft_list_init(&conn->backlog);
	weft_list_init(&conn->replies);
	weft_list_init(&conn->offers);
	weft_list_init(&conn->streams);
	weft_list_init(&conn->throttle_link);
	weft_work_init(&conn->pump, pump);
	err = open_qp(conn);
	if (err)
		return err;
	conn->origin = weft_origin_open(rx, ep, conn, name);
	if (!conn->origin) {
		weft_qp_close(&conn->qp);
		return -FI_ENOMEM;
	}
	return 0;
}

int weft_conn_renew(struct weft_conn *conn)
{
	int err;

	weft_qp_close(&conn->qp);
	err = open_qp(conn);
	if (err) {
		conn->qp.sendq.engine = conn->rx->engine;
		conn->qp.error = 0;
		weft_qp_fail(&conn->qp, err);
	}
	return err;
}

int weft_conn_error(const struct weft_conn *conn)
{
	switch (-conn->qp.error) {
	/* These describe the one operation that broke the connection. */
	case FI_EACCES:
	case FI_EINVAL:
	case FI_EKEYREJECTED:
	case FI_EMSGSIZE:
	case FI_EREMOTEIO:
	case FI_ETRUNC:
		return -FI_ECONNABORTED;
	default:
		return conn->qp.error;
	}
}

void weft_conn_close(struct weft_conn *conn)
{
	struct weft_origin *origin = conn->origin;

	if (!origin)
		return;
	weft_qp_fail(&conn->qp, -FI_ECANCELED);
	conn->qp.sendq.flush_error = weft_conn_error(conn);
	weft_qp_stop(&conn->qp);
	weft_arrive_abandon(conn);
	weft_list_remove(&conn->throttle_link);
	weft_op_abandon_all(conn);
	weft_work_cancel(&conn->pump);
	weft_sendq_count(&conn->qp.sendq, &conn->ep->post_counts);
	weft_qp_close(&conn->qp);
	conn->origin = NULL;
	origin->conn = NULL;
	weft_origin_tidy(conn->rx, origin);
}

struct weft_params weft_conn_params(const struct weft_conn *conn)
{
	return (struct weft_params){
		.packet_size = (uint32_t)conn->rx->buffer_size,
		.eager_size = (uint32_t)weft_settings.eager_size,
		.credits = WEFT_CREDITS,
		.device_atomics = conn->rx->domain->device_atomics,
		.rma_events = conn->ep->caps & FI_RMA_EVENT,
	};
}

void weft_conn_tune(struct weft_conn *conn)
{
	const struct weft_ep *ep = conn->ep;
	size_t max_inline = conn->qp.sendq.max_inline;
	size_t header = WEFT_HEADER_BYTES + WEFT_DATA_BYTES;
	size_t send = max_inline >= header ? max_inline - header + 1 : 0;
	/* Neither a notice nor a fence comes with an access. */
	bool bare = !conn->params.rma_events && !conn->fence.owed && !conn->fence.asking;
	size_t write = bare ? max_inline + 1 : 0, any = ep->max_message + 1;
	size_t inject = weft_min(any, ep->inject_size + 1);

	conn->short_limits =
		(struct weft_short_limits){ weft_min(send, any), weft_min(write, any) };
	conn->inject_limits =
		(struct weft_short_limits){ weft_min(send, inject), weft_min(write, inject) };
	conn->short_atomics = bare && conn->params.device_atomics && any > sizeof(uint64_t) &&
			      conn->rx->domain->device.limits.atomics;
}

void weft_conn_agree(struct weft_conn *conn, const struct weft_params *params)
{
	conn->params = *params;
	conn->params.packet_size = (uint32_t)weft_min(params->packet_size, conn->rx->buffer_size);
	conn->params.eager_size = (uint32_t)weft_min(params->eager_size, weft_settings.eager_size);
	conn->fence.credits = conn->credits = params->credits;
	weft_conn_tune(conn);
}

void weft_conn_reject(struct weft_conn *conn, const char *fault)
{
	weft_warn("dropping the connection to %s, which sent %s; check that it runs a sound weft",
		  weft_addr_str(&conn->origin->name), fault);
	conn->input = WEFT_INPUT_DEAF;
	weft_qp_fail(&conn->qp, -FI_EIO);
}

static bool awaits_peer(const struct weft_conn *conn)
{
	/* With no credit, an inject is refused, and so leaves nothing else to wait for. */
	return conn->unfinished || !conn->credits || conn->input == WEFT_INPUT_ASSEMBLING ||
	       !weft_list_empty(&conn->streams) || conn->fence.asking;
}

void weft_conn_tick(struct weft_conn *conn)
{
	if (weft_conn_up(conn) && awaits_peer(conn))
		weft_qp_probe(&conn->qp);
}

static bool any_owed(struct weft_list *queue)
{
	weft_list_each (queue, struct weft_op, link, op)
		if (op->xfer.flags & WEFT_OWED)
			return true;
	return false;
}

enum weft_unacked weft_conn_unacked(struct weft_conn *conn)
{
	if (conn->qp.error)
		return WEFT_UNACKED_NONE;
	if (any_owed(&conn->urgent) || any_owed(&conn->backlog))
		return WEFT_UNACKED_PROMISED;
	return weft_qp_unacked(&conn->qp);
}
