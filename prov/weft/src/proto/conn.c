/* A connection's life: opening, agreeing parameters, watching the peer, and ending its work. */
#include "proto/conn.h"
#include "base/log.h"
#include "base/settings.h"
#include "proto/arrive.h"
#include "proto/buffer_credits.h"
#include "proto/closing.h"
#include "proto/flow.h"
#include "proto/framed.h"
#include "proto/gpu/bridge.h"
#include "proto/op.h"
#include "proto/rails/rails.h"

static void pump(struct weft_work *work)
{
	weft_op_pump(weft_container(work, struct weft_conn, pump));
}

static bool awaits_peer(const struct weft_conn *conn)
{
	/* With no credit, an inject is refused, and so leaves nothing else to wait for. */
	return conn->unfinished || !conn->credits || conn->input == WEFT_INPUT_ASSEMBLING ||
	       !weft_list_empty(&conn->streams) || conn->fence.asking ||
	       weft_closing_has_begun(conn) ||
	       !weft_buffer_credits_allow(conn, WEFT_SENDER_APPLICATION);
}

static void watch(struct weft_work *work)
{
	struct weft_conn *conn = weft_container(work, struct weft_conn, watch);

	if (!awaits_peer(conn)) {
		weft_work_cancel(work);
	} else if (weft_conn_up(conn)) {
		weft_channel_watch(conn->channel);
		/* What made it stay may have ended. */
		if (conn->closing.wished)
			weft_closing_advance(conn);
	}
}

int weft_conn_open(struct weft_conn *conn, struct weft_ep *ep, struct weft_rx *rx,
		   const union weft_addr *name)
{
	*conn = (struct weft_conn){ .ep = ep, .rx = rx, .packet_limit = INT64_MAX };
	weft_list_init(&conn->urgent);
	weft_list_init(&conn->backlog);
	weft_list_init(&conn->replies);
	weft_list_init(&conn->offers);
	weft_list_init(&conn->streams);
	weft_list_init(&conn->throttle_link);
	weft_work_init(&conn->pump, pump);
	weft_work_init(&conn->watch, watch);
	weft_closing_init(conn);
	conn->origin = weft_origin_open(rx, ep, conn, name);
	return conn->origin ? 0 : -FI_ENOMEM;
}

struct weft_channel_attr weft_conn_channel_attr(struct weft_conn *conn,
						void (*failed)(struct weft_work *on_failure))
{
	return (struct weft_channel_attr){
		.owner = conn->ep,
		.user = conn,
		.report = weft_report_slots,
		.failed = failed,
		.reposted = weft_buffer_credits_repay,
		.tclass = weft_info_tclass(conn->ep->info),
	};
}

void weft_conn_use(struct weft_conn *conn, struct weft_channel *channel)
{
	conn->channel = channel;
	channel->flush_error = -FI_ECONNABORTED;
	channel->gpu = &conn->ep->gpu;
	memset(conn->shortcuts, 0, sizeof(conn->shortcuts));
	weft_channel_hold(channel, WEFT_HOLD_OWNER, conn->backlogged);
}

int weft_conn_error(const struct weft_conn *conn)
{
	switch (-conn->channel->error) {
	/* These describe the one operation that broke the connection. */
	case FI_EACCES:
	case FI_EINVAL:
	case FI_EKEYREJECTED:
	case FI_EMSGSIZE:
	case FI_EREMOTEIO:
	case FI_ETRUNC:
		return -FI_ECONNABORTED;
	default:
		return conn->channel->error;
	}
}

/* The backlog doesn't count until the end, since it may be cancelled or go to a new channel. */
static bool has_work(const struct weft_conn *conn)
{
	return conn->unfinished > conn->backlogged || !weft_channel_idle(conn->channel) ||
	       conn->assembly.receive || !weft_list_empty(&conn->streams) ||
	       !weft_list_empty(&conn->urgent) || !weft_list_empty(&conn->closing.postponed);
}

bool weft_conn_stop(struct weft_conn *conn)
{
	struct weft_channel *channel = conn->channel;

	weft_assert(channel->error);
	if (!conn->stopping) {
		conn->errors_before = conn->ep->stats.errors;
		conn->cut_short = false;
		channel->flush_error = weft_conn_error(conn);
		if (channel->error == -FI_ETRUNC)
			weft_conn_reject(conn, "a packet over the agreed size");
	}
	conn->cut_short |= has_work(conn);
	conn->stopping = !channel->transport->stop(channel);
	conn->stopping |= !weft_bridge_stop(conn);
	conn->cut_short |= has_work(conn);
	if (conn->stopping)
		weft_loop_retry(channel->loop, &channel->on_failure);
	return !conn->stopping;
}

void weft_conn_close(struct weft_conn *conn)
{
	struct weft_origin *origin = conn->origin;

	if (!origin)
		return;
	if (conn->channel) {
		weft_assert(weft_channel_idle(conn->channel));
		weft_closing_abandon(conn);
		weft_arrive_abandon(conn);
		weft_op_abandon_all(conn);
		weft_list_remove(&conn->throttle_link);
		conn->channel->transport->count(conn->channel, &conn->ep->post_counts);
	}
	weft_work_cancel(&conn->pump);
	weft_work_cancel(&conn->watch);
	weft_work_cancel(&conn->closing.work);
	conn->origin = NULL;
	origin->conn = NULL;
	weft_origin_tidy(conn->rx, origin);
}

void weft_conn_end(struct weft_conn *conn)
{
	const char *reason = fi_strerror(-conn->channel->error);
	union weft_addr name = conn->origin->name;
	bool cut_short = conn->cut_short || conn->backlogged;
	size_t errors;

	weft_conn_close(conn);
	errors = (size_t)(conn->ep->stats.errors - conn->errors_before);
	if (errors && cut_short)
		weft_warn(
			"the connection to %s has ended (%s), and %zu more operations have failed "
			"since; check that peer and the link",
			weft_addr_str(&name), reason, errors);
	else if (!conn->ep->closing)
		weft_info("the connection to %s has ended: %s", weft_addr_str(&name), reason);
}

struct weft_params weft_conn_params(const struct weft_conn *conn)
{
	return (struct weft_params){
		.packet_size = (uint32_t)conn->channel->caps.packet_size,
		.eager_size = (uint32_t)weft_settings.eager_size,
		.credits = WEFT_CREDITS,
		.buffers = (uint16_t)conn->channel->caps.buffers,
		.counts_buffers = true,
		.joins_replies = true,
		.device_atomics = conn->rx->domain->device_atomics,
		.gpu = conn->rx->domain->hmem,
		.copies_gpu = conn->ep->gpu.p2p == FI_HMEM_P2P_DISABLED,
		.rma_events = conn->ep->caps & FI_RMA_EVENT,
		.revokes = conn->channel->caps.revokes,
		.rails = weft_rails_serve(conn),
		.closes = conn->closing.wake,
		.resumes = conn->closing.resumes,
	};
}

void weft_conn_agree(struct weft_conn *conn, const struct weft_params *params)
{
	conn->params = *params;
	conn->params.packet_size =
		(uint32_t)weft_min(params->packet_size, conn->channel->caps.packet_size);
	conn->params.eager_size = (uint32_t)weft_min(params->eager_size, weft_settings.eager_size);
	conn->params.revokes = params->revokes && conn->channel->caps.revokes;
	conn->params.rails = params->rails && weft_rails_serve(conn);
	conn->params.closes = params->closes && conn->closing.wake;
	conn->fence.credits = conn->credits = params->credits;
	conn->gpu.checks_keys = params->gpu && !conn->rx->domain->hmem;
	weft_buffer_credits_start(conn);
	weft_closing_start(conn, params->resumes);
	weft_conn_tune(conn);
}

unsigned weft_conn_withhold(struct weft_conn *conn)
{
	conn->owed = 0;
	return conn->withheld = conn->held;
}

void weft_conn_start_without(struct weft_conn *conn, unsigned credits)
{
	conn->fence.credits = conn->credits -= (unsigned)weft_min(credits, conn->credits);
}

void weft_conn_reject(struct weft_conn *conn, const char *fault)
{
	weft_warn("dropping the connection to %s, which sent %s; check that it runs a sound weft",
		  weft_addr_str(&conn->origin->name), fault);
	conn->input = WEFT_INPUT_DEAF;
	weft_channel_fail(conn->channel, -FI_EIO);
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
	if (any_owed(&conn->urgent) || any_owed(&conn->backlog) ||
	    any_owed(&conn->closing.postponed))
		return WEFT_UNACKED_PROMISED;
	return conn->channel->error ? WEFT_UNACKED_NONE :
				      conn->channel->transport->unacked(conn->channel);
}
