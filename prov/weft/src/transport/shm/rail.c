/* Opens and closes a rail, and has the service thread attend to its sockets. */
#include "transport/shm/memory.h"
#include "transport/shm/poll.h"
#include "transport/shm/shm.h"
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { EVENT_BATCH = 16, EVENTS_FRESH_NS = 100000 };

/* One event at a time, since handling it may close any other socket. */
static void on_events(struct weft_watch *watch)
{
	struct weft_shm_rail *rail = weft_container(watch, struct weft_shm_rail, watch);
	struct weft_loop *loop = rail->rail.poller.loop;
	struct epoll_event event;

	weft_loop_seize(loop);
	for (int i = 0; i < EVENT_BATCH && epoll_wait(rail->epoll_fd, &event, 1, 0) == 1; i++) {
		struct weft_shm_source *source = event.data.ptr;

		source->ready(source);
		weft_loop_settle(loop);
	}
	weft_loop_release(loop);
}

int weft_shm_rail_watch(struct weft_shm_rail *rail, struct weft_shm_source *source, bool edges)
{
	struct epoll_event event = { .events = EPOLLIN | (edges ? EPOLLET : 0),
				     .data.ptr = source };
	int fd = source->socket.fd;

	if (epoll_ctl(rail->epoll_fd, EPOLL_CTL_ADD, fd, &event) &&
	    (errno != EEXIST || epoll_ctl(rail->epoll_fd, EPOLL_CTL_MOD, fd, &event)))
		return weft_errno();
	return 0;
}

void weft_shm_rail_drop(struct weft_shm_rail *rail, struct weft_shm_source *source)
{
	if (source->socket.held)
		epoll_ctl(rail->epoll_fd, EPOLL_CTL_DEL, source->socket.fd, NULL);
	weft_private_drop(&source->socket);
}

bool weft_shm_rail_has_events(struct weft_shm_rail *rail)
{
	int64_t now = weft_now_ns();

	if (now - rail->events_seen_at >= EVENTS_FRESH_NS) {
		rail->has_events = poll(&(struct pollfd){ rail->epoll_fd, POLLIN, 0 }, 1, 0) > 0;
		rail->events_seen_at = now;
	}
	return rail->has_events;
}

void weft_shm_rail_wake(struct weft_shm_rail *rail)
{
	if (!rail->armed)
		return;
	rail->armed = false;
	atomic_store_explicit(&rail->bell->sleeping, 0, memory_order_relaxed);
	eventfd_write(rail->rail.poller.fd, 1);
}

static void close_rail(struct weft_poller *poller)
{
	struct weft_shm_rail *rail = weft_shm_rail_of(weft_rail_of(poller));
	const int fds[] = { poller->fd, rail->epoll_fd, rail->bell_fd };

	weft_service_unwatch(&rail->watch);
	for (size_t i = 0; i < weft_count(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	weft_private_drop(&rail->bell_memory);
	weft_hash_destroy(&rail->windows);
	free(rail->by_bit);
	free(rail);
}

int weft_shm_rail_open(struct weft_rail **opened, struct weft_device *device,
		       struct weft_loop *loop, size_t buffers)
{
	struct weft_shm_rail *rail = calloc(1, sizeof(*rail));
	int err;

	if (!rail)
		return -FI_ENOMEM;
	rail->rail = (struct weft_rail){
		.poller = { .poll = weft_shm_poll,
			    .arm = weft_shm_arm,
			    .close = close_rail,
			    .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) },
		.transport = &weft_shm,
		.device = device,
	};
	rail->bell_fd = -1;
	rail->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	weft_list_init(&rail->busy);
	weft_hash_init(&rail->windows);
	weft_work_init(&rail->parked, NULL);
	weft_work_init(&rail->tick, weft_shm_tick);
	if (rail->rail.poller.fd < 0 || rail->epoll_fd < 0) {
		err = weft_errno();
		close_rail(&rail->rail.poller);
		return err;
	}
	weft_loop_add(loop, &rail->rail.poller);
	*opened = &rail->rail;
	return weft_service_watch(&rail->watch, rail->epoll_fd, on_events);
}

int weft_shm_rail_start(struct weft_rail *base)
{
	struct weft_shm_rail *rail = weft_shm_rail_of(base);
	int fd = weft_shm_create(&rail->bell_memory, "weft-bell", sizeof(*rail->bell));

	if (fd < 0)
		return fd;
	rail->bell_fd = fd;
	rail->bell = rail->bell_memory.map;
	rail->bell->unattended = 1;
	return 0;
}
