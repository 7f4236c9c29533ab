/* Binds a name, picks up callers, and hands each one's request to the endpoint. */
#include "transport/shm/listener.h"
#include "base/log.h"
#include "transport/shm/connect.h"
#include "transport/shm/shm.h"
#include "transport/shm/socket.h"
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PORT_FIRST = 32768, PORTS = 28000 };

struct listener {
	struct weft_listener listener;
	struct weft_shm_source source;
	struct weft_list callers;
	int spare_fd; /* given up to turn a caller away when descriptors run out */
	bool has_warned;
};

/* One that has connected, and whose request has not been read. */
struct caller {
	struct weft_shm_source source;
	struct listener *listener;
	struct weft_list link;
};

static struct listener *own_of(struct weft_listener *listener)
{
	return weft_container(listener, struct listener, listener);
}

static struct weft_shm_rail *rail_of(const struct listener *own)
{
	return weft_shm_rail_of(own->listener.rail);
}

/* Starts anywhere, so that a name is unlikely to be a dead endpoint's. */
static int take_any_port(struct weft_private *socket, union weft_addr *name)
{
	size_t first = weft_hash_mix((uint64_t)weft_now_ns() ^ (uint64_t)getpid() << 32);
	int err = -FI_EADDRINUSE;

	for (size_t i = 0; i < PORTS && err == -FI_EADDRINUSE; i++) {
		weft_addr_set_port(name, (uint16_t)(PORT_FIRST + (first + i) % PORTS));
		err = weft_shm_take_name(socket, name);
	}
	return err;
}

int weft_shm_bind(struct weft_listener **bound, union weft_addr *name)
{
	struct listener *own = calloc(1, sizeof(*own));
	int err;

	if (!own)
		return -FI_ENOMEM;
	err = weft_addr_port(name) ? weft_shm_take_name(&own->source.socket, name) :
				     take_any_port(&own->source.socket, name);
	if (err) {
		free(own);
		return err;
	}
	own->listener.transport = &weft_shm;
	own->spare_fd = -1;
	weft_list_init(&own->callers);
	*bound = &own->listener;
	return 0;
}

static void dismiss(struct caller *caller)
{
	weft_shm_rail_drop(rail_of(caller->listener), &caller->source);
	weft_list_unlink(&caller->link);
	free(caller);
}

static void explain(struct listener *own, int err)
{
	if (!own->has_warned)
		weft_warn("turning local peers away from shared memory: %s; check ulimit -n, and "
			  "that one user runs one version of weft at both ends",
			  fi_strerror(-err));
	own->has_warned = true;
}

static void on_request(struct weft_shm_source *source)
{
	struct caller *caller = weft_container(source, struct caller, source);
	struct weft_listener *listener = &caller->listener->listener;
	struct weft_shm_request request = { .socket = &source->socket };
	struct weft_cm_event event = { .kind = WEFT_CM_REQUEST, .request = &request };
	int err = weft_shm_hear(&source->socket, &request.note, request.fds);

	if (err == -FI_EAGAIN)
		return;
	if (!err && (request.note.kind != WEFT_NOTE_REQUEST || request.fds[0] < 0 ||
		     weft_addr_set(&event.from, request.note.from, sizeof(request.note.from))))
		err = -FI_EIO;
	if (err && err != -FI_ECONNRESET)
		explain(caller->listener, err);
	/* One that has hung up has withdrawn its request. */
	if (!err && !weft_shm_has_hung_up(&source->socket)) {
		event.data = request.note.data;
		event.len = request.note.len;
		listener->on_event(listener, &event);
	}
	weft_shm_close_fds(request.fds);
	dismiss(caller);
}

static int admit(struct listener *own, struct weft_private *socket)
{
	struct caller *caller = calloc(1, sizeof(*caller));
	int err;

	if (!caller)
		return -FI_ENOMEM;
	weft_private_move(&caller->source.socket, socket);
	caller->source.ready = on_request;
	caller->listener = own;
	weft_list_append(&own->callers, &caller->link);
	err = weft_shm_rail_watch(rail_of(own), &caller->source, false);
	if (err)
		dismiss(caller);
	return err;
}

static void find_spare(struct listener *own)
{
	if (own->spare_fd < 0)
		own->spare_fd = fcntl(rail_of(own)->rail.poller.fd, F_DUPFD_CLOEXEC, 0);
}

/* Left in the queue, a caller would wait for an answer when it could use the device. */
static bool turn_away(struct listener *own)
{
	struct weft_private socket = { 0 };
	int err;

	if (own->spare_fd < 0)
		return false;
	close(own->spare_fd);
	own->spare_fd = -1;
	err = weft_shm_pick_up(&socket, &own->source.socket);
	weft_private_drop(&socket);
	find_spare(own);
	return !err || err == -FI_EACCES;
}

static void on_callers(struct weft_shm_source *source)
{
	struct listener *own = weft_container(source, struct listener, source);
	bool more = true;

	find_spare(own);
	while (more) {
		struct weft_private socket = { 0 };
		int err = weft_shm_pick_up(&socket, &source->socket);

		more = !err || err == -FI_EACCES || (err == -FI_EMFILE && turn_away(own));
		if (!err)
			err = admit(own, &socket);
		weft_private_drop(&socket);
		if (err && err != -FI_EAGAIN && (more || err != -FI_EMFILE))
			explain(own, err);
	}
}

int weft_shm_listen(struct weft_listener *base, struct weft_rail *rail, int tclass)
{
	struct listener *own = own_of(base);

	base->rail = rail;
	own->source.ready = on_callers;
	find_spare(own);
	if (listen(own->source.socket.fd, SOMAXCONN))
		return weft_errno();
	return weft_shm_rail_watch(rail_of(own), &own->source, true);
}

void weft_shm_unbind(struct weft_listener *base)
{
	struct listener *own = own_of(base);

	weft_list_each (&own->callers, struct caller, link, caller)
		dismiss(caller);
	if (base->rail)
		weft_shm_rail_drop(rail_of(own), &own->source);
	else
		weft_private_drop(&own->source.socket);
	if (own->spare_fd >= 0)
		close(own->spare_fd);
	free(own);
}
