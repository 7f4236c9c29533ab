/* Gives credits back, holds them back, and takes them. */
#include "proto/flow.h"
#include "base/settings.h"
#include "proto/closing.h"
#include "proto/post.h"
#include <limits.h>

static bool overspent(struct weft_conn *conn)
{
	if (conn->owed + conn->held <= WEFT_CREDITS)
		return false;
	weft_conn_reject(conn, "more than it had credit for");
	return true;
}

static int step_credit(struct weft_op *op)
{
	struct weft_packet packet = { .type = WEFT_PACKET_CREDIT, .number = op->conn->owed };
	/* A handshake may have given them back meanwhile. */
	int err = packet.number ? weft_post_packet(op, &packet, 0) : 0;

	if (!err) {
		op->conn->owed = 0;
		op->conn->crediting = false;
	}
	return err;
}

void weft_flow_repay(struct weft_conn *conn)
{
	struct weft_op *op;

	if (overspent(conn) || conn->crediting || !conn->owed ||
	    conn->closing.stage == WEFT_STAGE_CLOSED)
		return;
	op = weft_op_control(conn, step_credit, 0);
	if (op) {
		conn->crediting = true;
		weft_list_append(&conn->urgent, &op->link);
		weft_loop_defer(conn->rx->loop, &conn->pump);
	}
}

void weft_flow_hold_back(struct weft_conn *conn, unsigned cost)
{
	conn->held += cost;
	if (weft_list_empty(&conn->throttle_link))
		weft_list_append(&conn->rx->throttled, &conn->throttle_link);
	weft_flow_charge(conn, 0);
}

static void let_go(struct weft_conn *conn, unsigned most)
{
	unsigned freed = (unsigned)weft_min(conn->held, most);

	conn->held -= freed;
	if (!conn->held) {
		weft_list_remove(&conn->throttle_link);
		weft_closing_wake(conn);
	}
	weft_flow_charge(conn, freed);
	/* This is no poll, and the application may make none for long. */
	weft_op_pump(conn);
}

void weft_flow_release(struct weft_conn *conn)
{
	conn->owed += conn->held;
	conn->held = 0;
	weft_list_remove(&conn->throttle_link);
}

void weft_flow_ease(struct weft_rx *rx, struct weft_origin *origin, unsigned cost)
{
	if (rx->unexpected_bytes <= weft_settings.unexpected_max) {
		while (!weft_list_empty(&rx->throttled))
			let_go(weft_list_first(&rx->throttled, struct weft_conn, throttle_link),
			       UINT_MAX);
	} else if (origin->conn) {
		let_go(origin->conn, weft_list_empty(&origin->messages) ? UINT_MAX : cost);
	}
}

const char *weft_flow_on_credit(struct weft_conn *conn, const struct weft_packet *packet)
{
	if (!packet->number || packet->number > conn->params.credits - conn->credits)
		return "credits that we had not spent";
	conn->credits += packet->number;
	conn->fence.credits += packet->number;
	if (conn->credits == conn->params.credits)
		conn->fence.credits = conn->credits;
	weft_op_pump(conn);
	return NULL;
}
