/* Takes a connection through the steps of closing by agreement, and on to its next channel. */
#include "proto/closing.h"
#include "proto/flow.h"
#include "proto/post.h"
#include "proto/rendezvous.h"

static void set_stage(struct weft_conn *conn, enum weft_closing_stage stage)
{
	conn->closing.stage = stage;
	weft_channel_hold(conn->channel, WEFT_HOLD_CLOSING, stage != WEFT_STAGE_OPEN);
}

static void reopen(struct weft_conn *conn)
{
	set_stage(conn, WEFT_STAGE_OPEN);
	weft_list_splice(&conn->urgent, &conn->closing.postponed);
	conn->closing.postponed_fetches = 0;
}

/* It is signalled, since the end of a FINISH is waited for. */
static int step_say(struct weft_op *op)
{
	struct weft_conn *conn = op->conn;
	struct weft_channel *channel = conn->channel;
	struct weft_tx tx;
	uint8_t *body;
	int err = weft_post_start(conn, &tx, &op->control, 0, &body);

	if (err)
		return err;
	err = channel->transport->commit(channel, &tx, weft_post_control_done, NULL, WEFT_URGENT);
	if (!err && op->control.number == WEFT_CLOSE_FINISH) {
		set_stage(conn, WEFT_STAGE_FINISHED);
		conn->closing.mark = channel->posted;
	}
	return weft_post_result(conn, err);
}

static void say(struct weft_conn *conn, enum weft_close_step step)
{
	struct weft_op *op = weft_op_control(conn, step_say, 0);

	if (!op)
		return;
	op->control = (struct weft_packet){ .type = WEFT_PACKET_CLOSE, .number = step };
	weft_op_urge(op);
}

bool weft_closing_must_stay(const struct weft_conn *conn)
{
	return conn->channel->loans ||
	       (conn->closing.unreachable && !weft_list_empty(&conn->offers));
}

/* The wish is now ours to bring up again. Returns false if it must wait for earlier answers. */
static bool decline(struct weft_conn *conn)
{
	struct weft_closing *closing = &conn->closing;
	bool finished = closing->peer_finished;

	if (!weft_list_empty(&conn->urgent))
		return false;
	closing->invited = closing->peer_finished = false;
	closing->asked &= !finished;
	closing->wished = true;
	say(conn, finished ? WEFT_CLOSE_RESUME : WEFT_CLOSE_STAY);
	return true;
}

static bool is_drained(const struct weft_conn *conn)
{
	const struct weft_closing *closing = &conn->closing;

	return !(closing->midway && conn->backlogged) && weft_list_empty(&conn->replies) &&
	       closing->fetches == closing->postponed_fetches;
}

static bool has_passed_mark(const struct weft_conn *conn)
{
	return weft_channel_ended(conn->channel) >= conn->closing.mark;
}

/* Each of these takes one stage as far as it goes, and returns whether to look again soon. */
static bool consider(struct weft_conn *conn)
{
	struct weft_closing *closing = &conn->closing;

	if (weft_closing_must_stay(conn))
		return closing->invited && !decline(conn);
	if (closing->invited) {
		set_stage(conn, WEFT_STAGE_DRAINING);
	} else if (closing->wished && !closing->asked) {
		closing->wished = false;
		closing->asked = true;
		say(conn, WEFT_CLOSE_ASK);
	}
	return false;
}

static bool drain(struct weft_conn *conn)
{
	if (!is_drained(conn))
		return true;
	conn->closing.midway = false;
	/* The last operation may have been an offer. */
	if (weft_closing_must_stay(conn)) {
		reopen(conn);
		weft_op_pump(conn);
		return true;
	}
	set_stage(conn, WEFT_STAGE_SETTLING);
	conn->closing.mark = conn->channel->posted;
	return false;
}

/* An acknowledgement can be lost once the peer has gone, so all of ours come before the FINISH. */
static bool settle(struct weft_conn *conn)
{
	if (!has_passed_mark(conn)) {
		conn->channel->transport->keepalive(conn->channel);
		return true;
	}
	set_stage(conn, WEFT_STAGE_FINISHING);
	say(conn, WEFT_CLOSE_FINISH);
	return conn->closing.stage == WEFT_STAGE_FINISHING;
}

static bool finish(struct weft_conn *conn)
{
	if (!conn->closing.peer_finished)
		return false;
	if (!has_passed_mark(conn))
		return true;
	weft_channel_fail(conn->channel, -FI_ESHUTDOWN);
	return false;
}

static void advance(struct weft_work *work)
{
	struct weft_conn *conn = weft_container(work, struct weft_conn, closing.work);
	struct weft_closing *closing = &conn->closing;
	bool again = closing->stage == WEFT_STAGE_FINISHING;

	if (!weft_conn_up(conn))
		return;
	if (closing->stage == WEFT_STAGE_OPEN)
		again = consider(conn);
	if (closing->stage == WEFT_STAGE_DRAINING)
		again = drain(conn);
	if (closing->stage == WEFT_STAGE_SETTLING)
		again = settle(conn);
	if (closing->stage == WEFT_STAGE_FINISHED)
		again = finish(conn);
	/* A peer that is draining waits for our answers, whether or not our application polls. */
	if (again)
		weft_loop_retry(conn->rx->loop, work);
	else if (closing->asked || closing->stage)
		weft_loop_park(conn->rx->loop, work);
}

void weft_closing_advance(struct weft_conn *conn)
{
	weft_conn_watch(conn);
	weft_loop_defer(conn->rx->loop, &conn->closing.work);
}

void weft_closing_wish(struct weft_conn *conn)
{
	weft_assert(conn->params.closes);
	conn->closing.wished |= !conn->closing.asked;
	weft_closing_advance(conn);
}

const char *weft_closing_on_packet(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct weft_closing *closing = &conn->closing;

	if (!conn->params.closes)
		return "a close, which its handshake did not allow";
	switch (packet->number) {
	case WEFT_CLOSE_ASK:
		closing->invited = true;
		break;
	case WEFT_CLOSE_STAY:
		closing->asked = false;
		break;
	case WEFT_CLOSE_FINISH:
		if (closing->peer_finished)
			return "a second finish";
		closing->invited = closing->peer_finished = true;
		break;
	default:
		if (closing->stage != WEFT_STAGE_FINISHED || closing->peer_finished)
			return "a refusal to close that answers nothing";
		closing->wished = closing->asked = closing->invited = false;
		reopen(conn);
		weft_loop_defer(conn->rx->loop, &conn->pump);
	}
	weft_closing_advance(conn);
	return NULL;
}

void weft_closing_wake(struct weft_conn *conn)
{
	if (conn->closing.stage == WEFT_STAGE_CLOSED)
		weft_loop_retry(conn->rx->loop, conn->closing.wake);
}

void weft_closing_postpone(struct weft_op *op)
{
	weft_list_append(&op->conn->closing.postponed, &op->link);
	weft_closing_wake(op->conn);
}

static void fail_urgent(struct weft_conn *conn, int err)
{
	while (!weft_list_empty(&conn->urgent)) {
		struct weft_op *op = weft_list_first(&conn->urgent, struct weft_op, link);

		weft_list_remove(&op->link);
		weft_op_fail(op, err, NULL);
		weft_op_release(op);
	}
	conn->crediting = false;
}

static void forget_exchange(struct weft_conn *conn)
{
	struct weft_closing *closing = &conn->closing;

	closing->wished = closing->asked = closing->invited = closing->peer_finished = false;
	weft_work_cancel(&closing->work);
}

void weft_closing_suspend(struct weft_conn *conn)
{
	/*
	 * All that a sound peer leaves here are credits, and revokes of keys that have
	 * now ended.
	 */
	if (weft_closing_has_finished(conn)) {
		fail_urgent(conn, -FI_ECONNABORTED);
		weft_rendezvous_withdraw_keys(conn);
		weft_rendezvous_forget_keys(conn);
		conn->closing.resumes = true;
	}
	conn->channel->transport->count(conn->channel, &conn->ep->post_counts);
	/* The peer takes in all that came over this channel before it starts another. */
	conn->fence = (struct weft_fence){ 0 };
	if (conn->backlogged)
		weft_list_first(&conn->backlog, struct weft_op, link)->fence = -1;
	forget_exchange(conn);
	weft_work_cancel(&conn->pump);
	conn->closing.stage = WEFT_STAGE_CLOSED;
}

/* The peer's offers that are kept go with the old origin, as they do when a connection fails. */
static void replace_origin(struct weft_conn *conn)
{
	struct weft_origin *old = conn->origin;
	struct weft_origin *fresh = weft_origin_open(conn->rx, conn->ep, conn, &old->name);

	if (!fresh) {
		weft_channel_fail(conn->channel, -FI_ENOMEM);
		return;
	}
	old->conn = NULL;
	conn->origin = fresh;
	weft_flow_release(conn);
}

/* The peer has restarted, or has given up waiting for us. Our backlog goes to it all the same. */
static void forget_offers(struct weft_conn *conn)
{
	struct weft_closing *closing = &conn->closing;

	/* The channel may be up, and must carry none of this. */
	closing->forgetting = conn->pumping = true;
	closing->stage = WEFT_STAGE_CLOSED;
	do {
		weft_list_splice(&conn->urgent, &closing->postponed);
		fail_urgent(conn, -FI_ECONNRESET);
		weft_op_abandon_offers(conn, -FI_ECONNRESET);
	} while (!weft_list_empty(&closing->postponed));
	if (conn->origin->offers)
		replace_origin(conn);
	closing->forgetting = closing->resumes = conn->pumping = false;
}

void weft_closing_start(struct weft_conn *conn, bool peer_resumes)
{
	if (conn->closing.resumes && !peer_resumes)
		forget_offers(conn);
	forget_exchange(conn);
	reopen(conn);
	/* So each channel carries something, however soon it is asked to close. */
	conn->closing.midway = true;
	weft_flow_charge(conn, 0);
}

void weft_closing_abandon(struct weft_conn *conn)
{
	conn->closing.forgetting = true;
	reopen(conn);
}

void weft_closing_init(struct weft_conn *conn)
{
	weft_list_init(&conn->closing.postponed);
	weft_work_init(&conn->closing.work, advance);
}
