/* Connection requests, from their arrival until they are answered. */
#include "endpoint/msg/request.h"
#include "api/domain/unsupported.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/stopwatch.h"
#include "endpoint/handshake.h"
#include "transport/verbs/verbs.h"
#include <stdio.h>
#include <stdlib.h>

/*
 * A program that gives up on a new endpoint may close it and then call fi_reject, or may only close
 * it. So the peer is refused after a grace, and the handle stays known for a while longer, lest a
 * late fi_reject hit a new request at the same address.
 */
enum stage {
	WAITING, /* for an answer, up to the peer timeout */
	RELEASED, /* by its endpoint, for GRACE_MS */
	REMEMBERED, /* after that, for REMEMBERED_MS */
	SETTLED, /* with the peer, but the application still holds it */
	STAGES,
};

enum { GRACE_MS = 1000, REMEMBERED_MS = 60000 };

/* The requests of one fabric. */
struct weft_backlog {
	struct weft_cm_channel channel;
	struct weft_watch tick;
	struct weft_stopwatch clock;
	struct weft_list stages[STAGES]; /* each by deadline */
};

struct weft_lock weft_listen_lock = { .closed = true, .stays_closed = true };

static struct weft_hash by_handle = { .buckets = &by_handle.first_bucket };

struct weft_connreq *weft_connreq_find(const struct fid *handle)
{
	struct weft_hash_node *node = weft_hash_find(&by_handle, (uintptr_t)handle);

	return node ? weft_container(node, struct weft_connreq, node) : NULL;
}

static void enter(struct weft_connreq *request, enum stage stage)
{
	const int64_t lasts[STAGES] = { [WAITING] = weft_peer_timeout_ms() - WEFT_TICK_MS,
					[RELEASED] = GRACE_MS,
					[REMEMBERED] = REMEMBERED_MS };
	struct weft_backlog *backlog = request->backlog;

	request->deadline = weft_stopwatch_read(&backlog->clock) + lasts[stage];
	weft_list_unlink(&request->link);
	weft_list_append(&backlog->stages[stage], &request->link);
}

static void destroy(struct weft_connreq *request)
{
	weft_hash_remove(&by_handle, &request->node);
	if (!by_handle.count)
		weft_hash_destroy(&by_handle);
	weft_list_unlink(&request->link);
	free(request);
}

/* Closing the identifier refuses the peer too, so only the data can be lost. */
static int refuse(struct weft_connreq *request, struct weft_handshake refusal)
{
	int err = request->cm.id ? weft_handshake_refuse(&weft_verbs, &request->cm, refusal) : 0;

	weft_cm_close(&request->cm);
	return err == -FI_EINVAL ? 0 : err; /* the peer has given up already */
}

int weft_connreq_reject(struct weft_connreq *request, enum weft_refusal reason, const void *data,
			size_t len)
{
	size_t room = weft_handshake_room(request->handshake.kind);
	int err;

	if (request->accepted || request->rejected) {
		weft_warn("the request from %s has been answered already",
			  weft_addr_str(&request->peer));
		return -FI_EINVAL;
	}
	err = refuse(request, (struct weft_handshake){ .reason = reason,
						       .user = data,
						       .user_len = weft_min(len, room) });
	request->rejected = true;
	if (!request->claimed)
		destroy(request);
	return err;
}

static int close_handle(struct fid *handle)
{
	struct weft_connreq *request = weft_container(handle, struct weft_connreq, handle);

	weft_lock_enter(&weft_listen_lock);
	if (!request->accepted && !request->rejected)
		weft_connreq_reject(request, WEFT_REFUSED_BY_USER, NULL, 0);
	weft_lock_leave(&weft_listen_lock);
	return 0;
}

static struct fi_ops handle_ops =
	WEFT_FID_OPS(close_handle, weft_no_bind, weft_no_control, weft_no_ops_open);

struct weft_connreq *weft_connreq_open(struct weft_fabric *fabric, struct weft_cm *cm,
				       const struct weft_handshake *handshake)
{
	struct weft_connreq *request = malloc(sizeof(*request));

	if (!request)
		return NULL;
	*request = (struct weft_connreq){
		.handle = { FI_CLASS_CONNREQ, NULL, &handle_ops },
		.handshake = { .kind = handshake->kind, .params = handshake->params },
		.backlog = fabric->backlog,
	};
	snprintf(request->device, sizeof(request->device), "%s", weft_cm_device(cm));
	weft_cm_local(cm, &request->local);
	weft_cm_peer(cm, &request->peer);
	weft_cm_adopt(&request->cm, cm, NULL);
	weft_hash_insert(&by_handle, &request->node, (uintptr_t)&request->handle);
	weft_list_init(&request->link);
	enter(request, WAITING);
	return request;
}

int weft_connreq_claim(struct weft_connreq *request)
{
	if (request->claimed) {
		weft_warn("the request from %s has an endpoint already; use each request once",
			  weft_addr_str(&request->peer));
		return -FI_EINVAL;
	}
	request->claimed = true;
	enter(request, WAITING);
	return 0;
}

int weft_connreq_take(struct weft_connreq *request, struct weft_cm *cm)
{
	int err;

	weft_lock_enter(&weft_listen_lock);
	if (request->cm.id)
		err = weft_cm_move(&request->cm, NULL);
	else
		err = request->accepted ? -FI_EOPBADSTATE : -FI_ECONNABORTED;
	if (!err)
		weft_cm_adopt(cm, &request->cm, NULL);
	weft_lock_leave(&weft_listen_lock);
	return err;
}

void weft_connreq_accepted(struct weft_connreq *request)
{
	weft_lock_enter(&weft_listen_lock);
	request->accepted = true;
	weft_lock_leave(&weft_listen_lock);
}

void weft_connreq_release(struct weft_connreq *request)
{
	weft_lock_enter(&weft_listen_lock);
	request->claimed = false;
	if (request->backlog && !request->accepted && !request->rejected)
		enter(request, RELEASED);
	else
		destroy(request);
	weft_lock_leave(&weft_listen_lock);
}

/* Takes the first request out of a stage, if its time there is up. */
static struct weft_connreq *take_due(struct weft_list *stage, int64_t now)
{
	struct weft_connreq *first = weft_list_first(stage, struct weft_connreq, link);

	if (weft_list_empty(stage) || now < first->deadline)
		return NULL;
	weft_list_unlink_next(stage);
	weft_list_init(&first->link);
	return first;
}

static void on_tick(struct weft_watch *watch)
{
	struct weft_backlog *backlog = weft_container(watch, struct weft_backlog, tick);
	struct weft_connreq *request;
	int64_t now;

	weft_lock_seize(&weft_listen_lock);
	now = weft_stopwatch_read(&backlog->clock);
	while ((request = take_due(&backlog->stages[WAITING], now))) {
		if (request->cm.id)
			weft_warn(
				"refusing %s, whose request has had no answer for %zu s; accept or "
				"reject sooner, or raise FI_WEFT_PEER_TIMEOUT",
				weft_addr_str(&request->peer), weft_settings.peer_timeout);
		refuse(request, (struct weft_handshake){ .reason = WEFT_REFUSED_UNANSWERED });
		enter(request, SETTLED);
	}
	while ((request = take_due(&backlog->stages[RELEASED], now))) {
		refuse(request, (struct weft_handshake){ .reason = WEFT_REFUSED_BY_USER });
		enter(request, REMEMBERED);
	}
	while ((request = take_due(&backlog->stages[REMEMBERED], now)))
		destroy(request);
	weft_lock_release(&weft_listen_lock);
}

static void close_backlog(struct weft_backlog *backlog)
{
	weft_service_unwatch(&backlog->tick);
	weft_lock_enter(&weft_listen_lock);
	for (size_t stage = 0; stage < STAGES; stage++) {
		weft_list_each (&backlog->stages[stage], struct weft_connreq, link, request) {
			refuse(request, (struct weft_handshake){ .reason = WEFT_REFUSED_BY_USER });
			weft_list_remove(&request->link);
			request->backlog = NULL;
			/* An endpoint of another fabric may have claimed it. */
			if (!request->claimed)
				destroy(request);
		}
	}
	weft_lock_leave(&weft_listen_lock);
	weft_cm_channel_close(&backlog->channel);
	free(backlog);
}

static int open_backlog(struct weft_fabric *fabric)
{
	struct weft_backlog *backlog = calloc(1, sizeof(*backlog));
	int err;

	if (!backlog)
		return -FI_ENOMEM;
	for (size_t stage = 0; stage < STAGES; stage++)
		weft_list_init(&backlog->stages[stage]);
	weft_stopwatch_start(&backlog->clock);
	err = weft_cm_channel_open(&backlog->channel, &weft_listen_lock);
	if (!err)
		err = weft_service_watch(&backlog->tick, -1, on_tick);
	if (err) {
		close_backlog(backlog);
		return err;
	}
	fabric->backlog = backlog;
	fabric->close_backlog = close_backlog;
	return 0;
}

int weft_connreq_channel(struct weft_fabric *fabric, struct weft_cm_channel **channel)
{
	int err;

	pthread_mutex_lock(&fabric->lock);
	err = fabric->backlog ? 0 : open_backlog(fabric);
	if (!err)
		*channel = &fabric->backlog->channel;
	pthread_mutex_unlock(&fabric->lock);
	return err;
}
