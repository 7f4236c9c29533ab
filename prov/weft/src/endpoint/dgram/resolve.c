/* Both sides of rdma_cm's exchange that turns a socket address into a datagram queue pair. */
#include "endpoint/dgram/resolve.h"
#include "base/log.h"
#include "base/settings.h"
#include "wire/datagram.h"
#include <stdlib.h>
#include <string.h>

enum { REFRESH_MS = 5000, RETRY_MIN_MS = 10, RETRY_MAX_MS = 1000, REPEAT_MIN_MS = 1000 };

static size_t introduce(const struct weft_dgram *dgram, uint8_t out[WEFT_HANDSHAKE_MAX])
{
	struct weft_introduction self = { .qp_number = (uint32_t)dgram->qp.node.key,
					  .port = weft_addr_port(&dgram->name),
					  .lid = dgram->lid };

	return weft_introduction_encode(&self, out);
}

static void drop_path(struct weft_destination *to)
{
	if (to->path)
		weft_ud_path_retire(to->path, &to->dgram->retired_paths, &to->dgram->qp);
	to->path = NULL;
	to->fresh_until = 0;
}

static int take_answer(struct weft_destination *to, const struct weft_cm_event *event)
{
	struct weft_ep *ep = &to->dgram->ep;
	struct weft_introduction peer;
	const char *fault = weft_introduction_decode(&peer, event->data, event->len);
	struct weft_ud_path *path;
	int err;

	if (fault) {
		weft_warn("%s answered with %s; both ends must be weft's datagram endpoints",
			  weft_addr_str(&to->addr), fault);
		return -FI_ECONNREFUSED;
	}
	err = weft_ud_path_open(&path, weft_nic_of(ep->domain->device), event->datagram);
	if (err)
		return err;
	ep->stats.connects += !to->answered_at;
	ep->stats.reconnects +=
		to->answered_at && (!to->path || to->path->qp_number != path->qp_number);
	drop_path(to);
	to->path = path;
	to->answered_at = weft_now_ms();
	to->fresh_until =
		to->answered_at + (int64_t)weft_min(REFRESH_MS, (size_t)weft_peer_timeout_ms() / 3);
	return 0;
}

static void start_waiting(struct weft_destination *to)
{
	to->waiting = true;
	to->retry_at = 0;
	to->err = -FI_ETIMEDOUT;
	weft_patience_start(&to->wait.patience);
	weft_loop_tick(to->dgram->ep.loop, &to->tick);
}

static void stop_waiting(struct weft_destination *to)
{
	to->waiting = false;
	weft_cm_close(&to->cm);
	weft_cm_wait_rest(&to->wait);
	weft_work_cancel(&to->tick);
}

/* Keeps the clock running between calls, and ends a wait that the application has given up. */
static void on_tick(struct weft_work *work)
{
	struct weft_destination *to = weft_container(work, struct weft_destination, tick);

	if (weft_stopwatch_read(&to->wait.patience.clock) - to->wanted_at >= weft_peer_timeout_ms())
		stop_waiting(to);
}

static void retry_later(struct weft_destination *to, int err)
{
	int64_t waited = weft_stopwatch_read(&to->wait.patience.clock);

	weft_cm_close(&to->cm);
	weft_cm_wait_rest(&to->wait);
	to->err = err;
	to->retry_at = waited + (int64_t)weft_min(RETRY_MIN_MS + (size_t)waited / 4, RETRY_MAX_MS);
}

static void on_answer(struct weft_cm *cm, const struct weft_cm_event *event)
{
	struct weft_destination *to = weft_container(cm, struct weft_destination, cm);
	int err = event->kind == WEFT_CM_CONNECTED ? take_answer(to, event) : event->err;

	if (err)
		retry_later(to, err);
	else
		stop_waiting(to);
}

static int ask(struct weft_destination *to)
{
	struct weft_dgram *dgram = to->dgram;
	union weft_addr source = dgram->name;
	uint8_t data[WEFT_HANDSHAKE_MAX];
	int err;

	/* Repeating a request that is still out must not put off the question to its host. */
	if (!to->cm.id)
		weft_patience_await(&to->wait.patience);
	weft_cm_close(&to->cm);
	err = weft_cm_open(&to->cm, &weft_engine_on(dgram->ep.loop)->cm, true, on_answer);
	if (!err) {
		to->cm.tclass = weft_info_tclass(dgram->ep.info);
		weft_addr_set_port(&source, 0);
		err = weft_cm_connect(&to->cm, NULL, &source, &to->addr, data,
				      introduce(dgram, data));
	}
	if (err)
		retry_later(to, err);
	return err;
}

/* The old path, if there is one, serves until the answer comes. */
static int refresh(struct weft_destination *to)
{
	struct weft_dgram *dgram = to->dgram;
	int64_t waited;

	if (weft_now_ms() - to->answered_at >= WEFT_RESOLUTION_LIFE_MS)
		drop_path(to);
	if (!to->waiting)
		start_waiting(to);
	waited = to->wanted_at = weft_stopwatch_read(&to->wait.patience.clock);
	if (weft_cm_wait_lost(&to->wait, &weft_engine_on(dgram->ep.loop)->cm, &dgram->name,
			      &to->addr, to->err)) {
		drop_path(to);
		stop_waiting(to);
		return to->err;
	}
	if (waited >= to->retry_at) {
		int err;

		/* The kernel waits seconds before it repeats a lost request, so we do it sooner. */
		to->retry_at = waited + (int64_t)weft_max(REPEAT_MIN_MS, (size_t)waited);
		err = ask(to);
		if (err && !to->path)
			return err;
	}
	return to->path ? 0 : -FI_EAGAIN;
}

static struct weft_destination *known(const struct weft_dgram *dgram, fi_addr_t index)
{
	return index < dgram->destination_count ? dgram->destinations[index] : NULL;
}

static int add_destination(struct weft_dgram *dgram, fi_addr_t index)
{
	size_t old = dgram->destination_count;
	struct weft_destination *to;
	union weft_addr addr;
	int err = weft_av_get(dgram->ep.av, index, &addr);

	if (err)
		return err;
	if (index >= old) {
		size_t count = weft_max(index + 1, 2 * old);
		struct weft_destination **grown =
			reallocarray(dgram->destinations, count, sizeof(void *));

		if (!grown)
			return -FI_ENOMEM;
		memset(grown + old, 0, (count - old) * sizeof(void *));
		dgram->destinations = grown;
		dgram->destination_count = count;
	}
	to = calloc(1, sizeof(*to));
	if (!to)
		return -FI_ENOMEM;
	to->dgram = dgram;
	to->addr = addr;
	weft_work_init(&to->tick, on_tick);
	dgram->destinations[index] = to;
	return 0;
}

int weft_resolve(struct weft_dgram *dgram, fi_addr_t index, const struct weft_ud_path **path)
{
	int err;

	*path = weft_resolved(dgram, index);
	if (*path)
		return 0;
	err = known(dgram, index) ? 0 : add_destination(dgram, index);
	if (err)
		return err;
	err = refresh(dgram->destinations[index]);
	*path = dgram->destinations[index]->path;
	dgram->ep.stats.again_connecting += err == -FI_EAGAIN;
	return err;
}

void weft_resolve_forget(struct weft_dgram *dgram, fi_addr_t index)
{
	struct weft_destination *to = known(dgram, index);

	if (!to)
		return;
	drop_path(to);
	stop_waiting(to);
	free(to);
	dgram->destinations[index] = NULL;
}

void weft_resolve_forget_all(struct weft_dgram *dgram)
{
	for (size_t i = 0; i < dgram->destination_count; i++)
		weft_resolve_forget(dgram, i);
	free(dgram->destinations);
	dgram->destinations = NULL;
	dgram->destination_count = 0;
}

static int meet(struct weft_dgram *dgram, const union weft_addr *name,
		const struct weft_introduction *peer)
{
	struct weft_destination *to = known(dgram, weft_av_find(dgram->ep.av, name));
	struct weft_ud_origin origin;

	/* It has restarted, and our reply to what it sends next must not go to its old self. */
	if (to && to->path && to->path->qp_number != peer->qp_number)
		drop_path(to);
	if (!(dgram->ep.caps & FI_SOURCE))
		return 0;
	weft_ud_origin_of_sender(&origin, name, peer->lid, peer->qp_number);
	return weft_senders_add(&dgram->senders, &origin, name);
}

void weft_resolve_answer(struct weft_cm *cm, const struct weft_cm_event *event)
{
	struct weft_dgram *dgram = weft_container(cm, struct weft_dgram, listener);
	uint8_t data[WEFT_HANDSHAKE_MAX];
	struct weft_introduction peer;
	union weft_addr name;
	const char *fault;

	if (event->kind != WEFT_CM_REQUEST)
		return;
	name = event->from;
	fault = weft_introduction_decode(&peer, event->data, event->len);
	if (fault)
		weft_warn("%s sent %s; both ends must be weft's datagram endpoints",
			  weft_addr_str(&name), fault);
	else
		weft_addr_set_port(&name, peer.port);
	if (fault || !dgram->qp.qp || meet(dgram, &name, &peer) ||
	    weft_ud_reply(event->request, &dgram->qp, data, introduce(dgram, data)))
		weft_cm_reject(event->request, NULL, 0);
}
