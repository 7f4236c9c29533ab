/* Learns from userfaultfd which memory has been released, and keeps the news in a ring. */
#include "nic/monitor.h"
#include "base/fork.h"
#include "base/service.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

enum { RING_SIZE = 1024, READ_BATCH = 16, SETTLE_TRIES = 32 };

static struct {
	pthread_mutex_t lock; /* of starting and stopping; the thread never takes it */
	unsigned readers;
	unsigned epoch; /* changes in a forked child */
	int fd, stop_fd;
	pthread_t thread;
	atomic_bool reading; /* an event may have left the kernel and not be in the ring yet */
	atomic_uint_least64_t head;
	struct {
		atomic_uintptr_t start, end;
	} ring[RING_SIZE];
} monitor = { .lock = PTHREAD_MUTEX_INITIALIZER, .epoch = 1 };

static void record(uintptr_t start, uintptr_t end)
{
	uint64_t head = monitor.head;

	monitor.ring[head % RING_SIZE].start = start;
	monitor.ring[head % RING_SIZE].end = end;
	monitor.head = head + 1;
}

static void read_events(void)
{
	struct uffd_msg events[READ_BATCH];
	ssize_t len;

	/* Reading an event wakes the thread that caused it, which may look in the ring at once. */
	monitor.reading = true;
	len = read(monitor.fd, events, sizeof(events));
	for (ssize_t i = 0; i < len / (ssize_t)sizeof(*events); i++) {
		const struct uffd_msg *event = &events[i];

		if (event->event == UFFD_EVENT_REMAP)
			record(event->arg.remap.from, event->arg.remap.from + event->arg.remap.len);
		else
			record(event->arg.remove.start, event->arg.remove.end);
	}
	monitor.reading = false;
}

static void *run(void *unused)
{
	struct pollfd fds[] = { { monitor.fd, POLLIN, 0 }, { monitor.stop_fd, POLLIN, 0 } };

	while (!fds[1].revents) {
		if (poll(fds, weft_count(fds), -1) <= 0)
			continue;
		if (fds[0].revents & POLLNVAL)
			return NULL;
		if (fds[0].revents)
			read_events();
	}
	/* An ending thread releases its stack, which may be watched: stop the events first. */
	close(monitor.fd);
	return NULL;
}

static int open_userfaultfd(void)
{
	struct uffdio_api api = {
		.api = UFFD_API,
		.features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
			    UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_PAGEFAULT_FLAG_WP,
	};
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
	int err;

	/* Linux has had the flag, which spares us the need for privilege, since 5.11. */
	if (fd < 0 && errno == EINVAL)
		fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return -errno;
	if (!ioctl(fd, UFFDIO_API, &api))
		return fd;
	err = -errno;
	close(fd);
	return err;
}

static int start(void)
{
	int err;

	monitor.fd = open_userfaultfd();
	if (monitor.fd < 0)
		return monitor.fd;
	monitor.stop_fd = eventfd(0, EFD_CLOEXEC);
	if (monitor.stop_fd < 0) {
		err = -errno;
		goto close_fd;
	}
	err = weft_thread_start(&monitor.thread, run, NULL);
	if (!err)
		return 0;
	close(monitor.stop_fd);
close_fd:
	close(monitor.fd);
	return err;
}

static void stop(void)
{
	eventfd_write(monitor.stop_fd, 1);
	pthread_join(monitor.thread, NULL);
	close(monitor.stop_fd);
}

static void lock(void)
{
	pthread_mutex_lock(&monitor.lock);
}

static void unlock(void)
{
	pthread_mutex_unlock(&monitor.lock);
}

/* The child's copy of the descriptor would keep the parent's memory watched, with no reader. */
static void reset_in_child(void)
{
	if (monitor.readers) {
		close(monitor.fd);
		close(monitor.stop_fd);
	}
	monitor.readers = 0;
	monitor.reading = false;
	monitor.epoch++;
	unlock();
}

WEFT_AT_FORK(WEFT_FORK_MONITOR, lock, unlock, reset_in_child)

int weft_monitor_open(struct weft_monitor_reader *reader)
{
	int err;

	lock();
	err = monitor.readers ? 0 : start();
	if (!err) {
		monitor.readers++;
		*reader = (struct weft_monitor_reader){ monitor.head, monitor.epoch };
	}
	unlock();
	return err;
}

static bool is_open(const struct weft_monitor_reader *reader)
{
	return reader->epoch && reader->epoch == monitor.epoch;
}

void weft_monitor_close(struct weft_monitor_reader *reader)
{
	if (!is_open(reader))
		return;
	lock();
	if (!--monitor.readers)
		stop();
	unlock();
	reader->epoch = 0;
}

/* `rest` is what follows the addresses in a line of /proc/self/maps. */
static bool is_watchable(const char *rest)
{
	return !strncmp(rest, " rw", 3) && rest[3] && rest[4] == 'p' &&
	       (!strncmp(rest + 5, " 00000000 00:00 0 ", 18) ||
		strstr(rest, "  /anon_hugepage (deleted)\n"));
}

/* Widens a span to the mappings that it lies in. Returns false unless each can be watched. */
static bool find_mappings(struct weft_span *span)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	uintptr_t covered = span->start;
	char *line = NULL;
	size_t size = 0;

	if (!maps)
		return false;
	while (covered < span->end && getline(&line, &size, maps) > 0) {
		char *rest;
		uintptr_t start = strtoul(line, &rest, 16);
		uintptr_t end = strtoul(rest + 1, &rest, 16);

		if (end <= covered)
			continue;
		if (start > covered || !is_watchable(rest))
			break;
		span->start = weft_min(span->start, start);
		covered = end;
	}
	free(line);
	fclose(maps);
	if (covered < span->end)
		return false;
	span->end = covered;
	return true;
}

bool weft_monitor_watch(const struct weft_monitor_reader *reader, struct weft_span span)
{
	/* We never protect a page, so in this mode no fault comes to us: only events do. */
	struct uffdio_register request = { .mode = UFFDIO_REGISTER_MODE_WP };

	/* Watching part of a mapping would split it, and mremap refuses a split mapping. */
	if (!is_open(reader) || !find_mappings(&span))
		return false;
	request.range = (struct uffdio_range){ span.start, span.end - span.start };
	return !ioctl(monitor.fd, UFFDIO_REGISTER, &request);
}

/*
 * The kernel frees an address before it sends the event, so another thread may be using it again
 * already. Until the event has been read, it answers this empty request with EAGAIN, not EINVAL.
 */
static bool kernel_is_quiet(void)
{
	struct uffdio_writeprotect nothing = { 0 };

	return ioctl(monitor.fd, UFFDIO_WRITEPROTECT, &nothing) && errno == EINVAL;
}

bool weft_monitor_settle(const struct weft_monitor_reader *reader)
{
	if (!is_open(reader))
		return false;
	for (int i = 0; i < SETTLE_TRIES; i++) {
		if (kernel_is_quiet() && !monitor.reading)
			return true;
		sched_yield();
	}
	return false;
}

bool weft_monitor_next(struct weft_monitor_reader *reader, struct weft_span *span)
{
	uint64_t head = monitor.head;

	if (reader->cursor == head || !is_open(reader))
		return false;
	span->start = monitor.ring[reader->cursor % RING_SIZE].start;
	span->end = monitor.ring[reader->cursor % RING_SIZE].end;
	head = monitor.head;
	if (head - reader->cursor < RING_SIZE) {
		reader->cursor++;
	} else {
		*span = (struct weft_span){ 0, UINTPTR_MAX };
		reader->cursor = head;
	}
	return true;
}
