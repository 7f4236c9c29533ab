/* A connected endpoint's connection: names, connect, accept, shutdown, and the events of each. */
#include "api/ep/naming.h"
#include "api/info/siblings.h"
#include "base/log.h"
#include "endpoint/handshake.h"
#include "endpoint/msg/passive.h"
#include "endpoint/msg/request.h"
#include "proto/op.h"
#include "proto/receive.h"
#include "transport/verbs/sendq.h"

static struct weft_msg *msg_of(struct fid *fid)
{
	return weft_msg_of(weft_ep_of(fid));
}

static bool is_framed(const struct weft_msg *msg)
{
	return weft_ep_framed(&msg->ep);
}

static void report_failure(struct weft_msg *msg, int err, int status, const void *data, size_t len)
{
	struct weft_ep *ep = &msg->ep;

	if (ep->eq && !ep->closing)
		weft_eq_add_error(ep->eq, &ep->handle.fid.fid, err, status, data, len);
}

static void report(struct weft_msg *msg, uint32_t event, const void *data, size_t len)
{
	struct weft_ep *ep = &msg->ep;

	if (ep->eq && !ep->closing &&
	    weft_eq_add_cm(ep->eq, event, &ep->handle.fid.fid, NULL, data, len))
		weft_channel_fail(&msg->qp.channel, -FI_ENOMEM);
}

static void cancel_receives(struct weft_msg *msg)
{
	if (is_framed(msg) && !msg->ep.srx)
		weft_receive_cancel_all(msg->framed.rx, &msg->ep);
}

void weft_msg_ended(struct weft_msg *msg, int err)
{
	enum weft_msg_state state = msg->state;

	msg->state = WEFT_MSG_ENDED;
	msg->route = NULL;
	weft_cm_wait_rest(&msg->wait);
	weft_cm_hang_up(&msg->cm);
	cancel_receives(msg);
	if (state == WEFT_MSG_CONNECTED)
		report(msg, FI_SHUTDOWN, NULL, 0);
	else if (state == WEFT_MSG_CONNECTING || state == WEFT_MSG_ACCEPTING)
		report_failure(msg, err, 0, NULL, 0);
}

static void on_connected(struct weft_msg *msg, const struct weft_cm_event *event)
{
	struct weft_handshake answer = { 0 };

	if (msg->state == WEFT_MSG_CONNECTING) {
		if (!weft_handshake_read_answer(event, weft_msg_handshake_kind(msg->ep.flavor),
						&msg->peer, &answer)) {
			weft_channel_fail(&msg->qp.channel, -FI_ECONNABORTED);
			return;
		}
		if (is_framed(msg))
			weft_conn_agree(&msg->conn, &answer.params);
	}
	weft_cm_wait_rest(&msg->wait);
	msg->state = WEFT_MSG_CONNECTED;
	msg->ep.stats.connects++;
	report(msg, FI_CONNECTED, answer.user, answer.user_len);
	if (is_framed(msg))
		weft_op_pump(&msg->conn);
}

static void on_failed_attempt(struct weft_msg *msg, const struct weft_cm_event *event)
{
	struct weft_handshake refusal;

	if (!weft_handshake_read_refusal(event, &refusal)) {
		refusal = (struct weft_handshake){ 0 };
		weft_warn("cannot connect to %s: %s; check that it listens, and the link",
			  weft_addr_str(&msg->peer), fi_strerror(-event->err));
	} else if (refusal.reason != WEFT_REFUSED_BY_USER) {
		weft_warn("%s refused to connect because %s", weft_addr_str(&msg->peer),
			  weft_refusal_text(refusal.reason));
	}
	if (refusal.reason == WEFT_REFUSED_UNANSWERED)
		report_failure(msg, -FI_ETIMEDOUT, 0, NULL, 0);
	else
		report_failure(msg, event->err, event->status, refusal.user, refusal.user_len);
	msg->state = WEFT_MSG_ENDED;
}

static void on_event(struct weft_cm *cm, const struct weft_cm_event *event)
{
	struct weft_msg *msg = weft_container(cm, struct weft_msg, cm);
	bool pending = msg->state == WEFT_MSG_CONNECTING || msg->state == WEFT_MSG_ACCEPTING;

	if (msg->qp.channel.error)
		return;
	if (event->kind == WEFT_CM_CONNECTED) {
		if (pending)
			on_connected(msg, event);
		return;
	}
	if (pending)
		on_failed_attempt(msg, event);
	weft_channel_fail(&msg->qp.channel, event->err);
}

static void on_tick(struct weft_work *work)
{
	struct weft_msg *msg = weft_container(work, struct weft_msg, tick);

	switch (msg->state) {
	case WEFT_MSG_CONNECTING:
	case WEFT_MSG_ACCEPTING:
		if (!msg->qp.channel.error &&
		    weft_cm_wait_lost(&msg->wait, &weft_engine_on(msg->ep.loop)->cm, &msg->name,
				      &msg->peer, -FI_ETIMEDOUT))
			weft_channel_fail(&msg->qp.channel, -FI_ETIMEDOUT);
		break;
	case WEFT_MSG_CONNECTED:
		/* The application may be waiting on its EQ alone, which drives nothing. */
		if (weft_sendq_awaits(&msg->qp))
			weft_engine_drain(msg->qp.engine);
		weft_channel_watch(&msg->qp.channel);
		break;
	case WEFT_MSG_ENDED:
		/* Those posted since could still take a message that was waiting, but no other. */
		cancel_receives(msg);
		break;
	default:
		break;
	}
}

int weft_msg_take_name(struct weft_msg *msg, const struct fi_info *info)
{
	struct weft_ep *ep = &msg->ep;

	weft_work_init(&msg->tick, on_tick);
	ep->cm_data_size = weft_handshake_room(weft_msg_handshake_kind(ep->flavor));
	if (info->handle)
		return weft_passive_hand_over(info->handle, msg);
	return weft_ep_choose_name(ep, info->src_addr, info->src_addrlen, &msg->name);
}

/* Has the engine deliver the identifier's events. Under its lock. */
static int hear_events(struct weft_msg *msg)
{
	struct weft_cm_channel *channel = &weft_engine_on(msg->ep.loop)->cm;
	int err = msg->cm.id ? weft_cm_move(&msg->cm, channel) :
			       weft_cm_open_bound(&msg->cm, channel, false, &msg->name, NULL);

	if (err)
		return err;
	msg->cm.handler = on_event;
	msg->cm.tclass = weft_info_tclass(msg->ep.info);
	return 0;
}

int weft_msg_attach(struct weft_msg *msg)
{
	struct weft_loop *loop = msg->ep.loop;
	int err;

	weft_lock_enter(loop->lock);
	err = msg->request ? 0 : hear_events(msg);
	if (!err)
		weft_loop_tick(loop, &msg->tick);
	weft_lock_leave(loop->lock);
	return err;
}

static enum weft_unacked unacked(void *arg)
{
	struct weft_msg *msg = arg;

	if (msg->qp.channel.error)
		return WEFT_UNACKED_NONE;
	return is_framed(msg) ? weft_conn_unacked(&msg->conn) : weft_qp_unacked(&msg->qp.channel);
}

void weft_msg_linger(struct weft_msg *msg)
{
	if (msg->ep.enabled)
		weft_loop_linger(msg->ep.loop, unacked, msg);
}

void weft_msg_detach(struct weft_msg *msg)
{
	weft_cm_hang_up(&msg->cm);
	weft_cm_wait_rest(&msg->wait);
	weft_work_cancel(&msg->tick);
}

static int msg_setname(struct fid *fid, void *addr, size_t len)
{
	struct weft_msg *msg = msg_of(fid);
	union weft_addr name;
	int err;

	if (msg->ep.enabled || msg->request)
		return -FI_EOPBADSTATE;
	err = addr ? weft_ep_choose_name(&msg->ep, addr, len, &name) : -FI_EINVAL;
	return err ? err : weft_cm_rebind(&msg->cm, NULL, false, &msg->name, &name);
}

static int msg_getname(struct fid *fid, void *addr, size_t *len)
{
	struct weft_msg *msg = msg_of(fid);
	int err = 0;

	if (!weft_addr_port(&msg->name))
		err = weft_cm_open_bound(&msg->cm, NULL, false, &msg->name, NULL);
	return err ? err : weft_addr_get(&msg->name, addr, len);
}

static int msg_getpeer(struct fid_ep *fid, void *addr, size_t *len)
{
	struct weft_msg *msg = msg_of(&fid->fid);

	return msg->peer.any.sa_family ? weft_addr_get(&msg->peer, addr, len) : -FI_ENOTCONN;
}

static int check_idle(const struct weft_msg *msg)
{
	if (msg->state == WEFT_MSG_IDLE)
		return 0;
	return msg->state == WEFT_MSG_ENDED ? -FI_ECONNABORTED : -FI_EOPBADSTATE;
}

/* Connects to `dest`, or with none accepts. The endpoint is idle, and we are under its lock. */
static int begin(struct weft_msg *msg, const union weft_addr *dest, const void *data, size_t len)
{
	struct weft_handshake handshake = { .kind = weft_msg_handshake_kind(msg->ep.flavor),
					    .user = data,
					    .user_len = len };
	uint8_t encoded[WEFT_HANDSHAKE_MAX];
	int err;

	if (is_framed(msg))
		handshake.params = weft_conn_params(&msg->conn);
	if (dest) {
		msg->peer = *dest;
		if (is_framed(msg))
			msg->conn.origin->name = *dest;
		err = weft_cm_connect(&msg->cm, &msg->qp, NULL, dest, encoded,
				      weft_handshake_encode(&handshake, encoded));
	} else {
		if (is_framed(msg))
			weft_conn_agree(&msg->conn, &msg->request->handshake.params);
		err = weft_cm_accept(&msg->cm, &msg->qp, encoded,
				     weft_handshake_encode(&handshake, encoded));
		if (err == -FI_EINVAL)
			err = -FI_ECONNABORTED; /* the peer has given up */
	}
	if (err) {
		weft_warn("cannot connect to %s: %s; check its address, and that it still waits",
			  weft_addr_str(&msg->peer), fi_strerror(-err));
		return err;
	}
	msg->state = dest ? WEFT_MSG_CONNECTING : WEFT_MSG_ACCEPTING;
	weft_patience_start(&msg->wait.patience);
	weft_patience_await(&msg->wait.patience);
	msg->route = &msg->conn;
	return 0;
}

/* What fi_connect and fi_accept both need first. */
static int prepare(struct weft_msg *msg, const void *data, size_t len)
{
	if (len && !data)
		return -FI_EINVAL;
	weft_naming_default_eq(&msg->ep);
	if (!msg->ep.eq) {
		weft_warn("bind an EQ to the endpoint, or to its domain, before connecting");
		return -FI_ENOEQ;
	}
	return weft_ep_enable(&msg->ep);
}

static int read_destination(const struct weft_msg *msg, const void *addr, union weft_addr *dest)
{
	const struct fi_info *info = msg->ep.info;

	if (addr ? weft_addr_set(dest, addr, SIZE_MAX) :
		   weft_addr_set(dest, info->dest_addr, info->dest_addrlen)) {
		weft_warn("fi_connect needs an IPv4 or IPv6 socket address");
		return -FI_EINVAL;
	}
	if (weft_addr_is_any(dest) || weft_addr_is_loopback(dest))
		*dest = weft_siblings_resolve(&msg->name, weft_addr_port(dest));
	return 0;
}

static int msg_connect(struct fid_ep *fid, const void *addr, const void *data, size_t len)
{
	struct weft_msg *msg = msg_of(&fid->fid);
	union weft_addr dest;
	int err = msg->request ? -FI_EOPBADSTATE : read_destination(msg, addr, &dest);

	if (!err)
		err = prepare(msg, data, len);
	if (err)
		return err;
	weft_lock_enter(msg->ep.lock);
	err = check_idle(msg);
	if (!err)
		err = begin(msg, &dest, data, len);
	weft_lock_leave(msg->ep.lock);
	return err;
}

static int msg_accept(struct fid_ep *fid, const void *data, size_t len)
{
	struct weft_msg *msg = msg_of(&fid->fid);
	int err = msg->request ? prepare(msg, data, len) : -FI_EOPBADSTATE;
	struct weft_cm taken;

	if (!err)
		err = weft_connreq_take(msg->request, &taken);
	if (err)
		return err;
	weft_lock_enter(msg->ep.lock);
	weft_cm_adopt(&msg->cm, &taken, NULL);
	err = check_idle(msg);
	if (!err)
		err = hear_events(msg);
	if (!err)
		err = begin(msg, NULL, data, len);
	if (err)
		weft_cm_close(&msg->cm);
	weft_lock_leave(msg->ep.lock);
	if (!err)
		weft_connreq_accepted(msg->request);
	return err;
}

static bool has_ended(void *arg)
{
	const struct weft_msg *msg = arg;

	return !msg->qp.qp;
}

static int msg_shutdown(struct fid_ep *fid, uint64_t flags)
{
	struct weft_msg *msg = msg_of(&fid->fid);
	int err = 0;

	if (flags)
		return -FI_EBADFLAGS;
	if (!msg->ep.enabled)
		return -FI_EOPBADSTATE;
	weft_msg_linger(msg);
	weft_lock_enter(msg->ep.lock);
	if (msg->state == WEFT_MSG_IDLE) {
		err = -FI_ENOTCONN;
	} else {
		/* This end gets FI_SHUTDOWN too, which programs written for verbs wait for. */
		if (msg->state != WEFT_MSG_CONNECTED)
			msg->state = WEFT_MSG_ENDED;
		weft_channel_fail(&msg->qp.channel, -FI_ECANCELED);
	}
	weft_lock_leave(msg->ep.lock);
	if (!err)
		weft_loop_await(msg->ep.loop, has_ended, msg);
	return err;
}

struct fi_ops_cm weft_msg_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = msg_setname,
	.getname = msg_getname,
	.getpeer = msg_getpeer,
	.connect = msg_connect,
	.accept = msg_accept,
	.shutdown = msg_shutdown,
};
