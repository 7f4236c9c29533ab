/* The service thread: started by the first watch, stopped by the last unwatch. */
#include "base/service.h"
#include "base/fork.h"
#include "base/log.h"
#include "base/thread.h"
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { EVENT_BATCH = 16, LATE_MS = 100 };

static struct {
	pthread_mutex_t life; /* held to watch and unwatch; taken before `busy` */
	pthread_mutex_t busy; /* held while a watch is being called */
	pthread_t thread;
	int epoll_fd, wake_fd;
	atomic_bool stopping;
	size_t watches;
	struct weft_list tickers;
	atomic_int_least64_t next_tick; /* 0 while there is no thread */
	unsigned generation; /* rises at a fork, so that inherited watches are left alone */
} service = {
	.life = PTHREAD_MUTEX_INITIALIZER,
	.busy = PTHREAD_MUTEX_INITIALIZER,
	.epoll_fd = -1,
	.wake_fd = -1,
	.tickers = { &service.tickers, &service.tickers },
	.generation = 1,
};

/* Events are fetched under `busy`, so none can name a watch that has gone. */
static void call_ready(void)
{
	struct epoll_event events[EVENT_BATCH];
	int count = epoll_wait(service.epoll_fd, events, EVENT_BATCH, 0);

	for (int i = 0; i < count; i++) {
		struct weft_watch *watch = events[i].data.ptr;

		watch->ready(watch);
		/* The descriptors of a device that was removed stay in error for good. */
		if (!(events[i].events & EPOLLIN))
			epoll_ctl(service.epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	}
}

/* Returns when to do it again. */
static int64_t look_in(void)
{
	int soonest = 0;

	weft_list_each (&service.tickers, struct weft_watch, link, watch) {
		int wait = watch->look_in ? watch->look_in(watch) : 0;

		if (wait && (!soonest || wait < soonest))
			soonest = wait;
	}
	return soonest ? weft_now_ms() + soonest : INT64_MAX;
}

static void *serve(void *unused)
{
	struct pollfd fds[] = { { service.epoll_fd, POLLIN, 0 }, { service.wake_fd, POLLIN, 0 } };
	int64_t next_look = INT64_MAX;

	for (;;) {
		int64_t next_tick = service.next_tick;
		int64_t wait = (next_look < next_tick ? next_look : next_tick) - weft_now_ms();
		eventfd_t wakes;

		if (poll(fds, weft_count(fds), wait > 0 ? (int)wait : 0) > 0 && fds[1].revents) {
			eventfd_read(service.wake_fd, &wakes);
			if (service.stopping)
				return NULL;
			next_look = 0;
		}
		pthread_mutex_lock(&service.busy);
		call_ready();
		if (weft_now_ms() >= next_tick) {
			weft_list_each (&service.tickers, struct weft_watch, link, watch)
				watch->ready(watch);
			service.next_tick = weft_now_ms() + WEFT_TICK_MS;
		}
		if (weft_now_ms() >= next_look)
			next_look = look_in();
		pthread_mutex_unlock(&service.busy);
	}
}

void weft_service_hurry(void)
{
	eventfd_write(service.wake_fd, 1);
}

bool weft_service_is_late(int64_t now)
{
	int64_t due = service.next_tick;

	return due && now > due + LATE_MS;
}

static void close_descriptors(void)
{
	if (service.epoll_fd >= 0)
		close(service.epoll_fd);
	if (service.wake_fd >= 0)
		close(service.wake_fd);
	service.epoll_fd = service.wake_fd = -1;
	service.next_tick = 0;
}

static void before_fork(void)
{
	pthread_mutex_lock(&service.life);
	pthread_mutex_lock(&service.busy);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&service.busy);
	pthread_mutex_unlock(&service.life);
}

static void after_fork_in_child(void)
{
	close_descriptors();
	weft_list_init(&service.tickers);
	service.watches = 0;
	service.generation++;
	after_fork();
}

WEFT_AT_FORK(WEFT_FORK_SERVICE, before_fork, after_fork, after_fork_in_child)

static int start(void)
{
	int err;

	service.stopping = false;
	service.next_tick = weft_now_ms() + WEFT_TICK_MS;
	service.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	service.wake_fd = eventfd(0, EFD_CLOEXEC);
	if (service.epoll_fd < 0 || service.wake_fd < 0)
		err = -errno;
	else
		err = weft_thread_start(&service.thread, serve, NULL);
	if (err) {
		weft_warn("cannot start the service thread: %s; check ulimit -u and ulimit -n",
			  strerror(-err));
		close_descriptors();
		return err;
	}
	pthread_setname_np(service.thread, "weft-service");
	return 0;
}

static void stop(void)
{
	service.stopping = true;
	weft_service_hurry();
	pthread_join(service.thread, NULL);
	close_descriptors();
}

static int add(struct weft_watch *watch)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = watch };
	int err = 0;

	pthread_mutex_lock(&service.busy);
	if (watch->fd < 0)
		weft_list_append(&service.tickers, &watch->link);
	else if (epoll_ctl(service.epoll_fd, EPOLL_CTL_ADD, watch->fd, &event))
		err = -errno;
	pthread_mutex_unlock(&service.busy);
	return err;
}

int weft_service_watch(struct weft_watch *watch, int fd, void (*ready)(struct weft_watch *watch))
{
	int err;

	watch->fd = fd;
	watch->ready = ready;
	pthread_mutex_lock(&service.life);
	err = service.watches ? 0 : start();
	if (!err) {
		err = add(watch);
		if (!err) {
			watch->generation = service.generation;
			service.watches++;
		} else if (!service.watches) {
			stop();
		}
	}
	pthread_mutex_unlock(&service.life);
	return err;
}

void weft_service_unwatch(struct weft_watch *watch)
{
	pthread_mutex_lock(&service.life);
	if (watch->generation == service.generation) {
		pthread_mutex_lock(&service.busy);
		if (watch->fd < 0)
			weft_list_remove(&watch->link);
		else
			epoll_ctl(service.epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
		pthread_mutex_unlock(&service.busy);
		if (!--service.watches)
			stop();
	}
	watch->generation = 0;
	pthread_mutex_unlock(&service.life);
}
