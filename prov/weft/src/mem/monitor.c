/* Learns from userfaultfd which memory has been released, and keeps the news in a ring. */
#include "mem/monitor.h"
#include "base/fork.h"
#include "base/thread.h"
#include "mem/uffd.h"
#include <errno.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { RING_SIZE = 1024, READ_BATCH = 16, SETTLE_TRIES = 32 };

/* Each watch of part of a mapping may add two mappings, and a process has only so many. */
enum { MOST_SPLITS = 256 };

/* So little of a mapping beside a buffer is not worth a split. */
enum { SLACK_BYTES = 64 << 10 };

/* A search that reads more lines of the maps than this is paid off by the next calls, at a rate. */
enum { FREE_LINES = 2048, LINES_PER_CALL = 32 };

static struct {
	pthread_mutex_t lock; /* of starting and stopping; the thread never takes it */
	unsigned readers;
	unsigned epoch; /* changes in a forked child */
	int fd, stop_fd;
	pthread_t thread;
	sem_t started;
	atomic_bool has_rival; /* the application has a userfaultfd too */
	atomic_uint splits;
	atomic_long unpaid_lines;
	atomic_bool reading; /* an event may have left the kernel and not be in the ring yet */
	pthread_mutex_t recording;
	atomic_uint_least64_t head;
	struct {
		atomic_uintptr_t start, end;
	} ring[RING_SIZE];
} monitor = { .lock = PTHREAD_MUTEX_INITIALIZER,
	      .recording = PTHREAD_MUTEX_INITIALIZER,
	      .epoch = 1 };

static void record(uintptr_t start, uintptr_t end)
{
	uint64_t head;

	pthread_mutex_lock(&monitor.recording);
	head = monitor.head;
	monitor.ring[head % RING_SIZE].start = start;
	monitor.ring[head % RING_SIZE].end = end;
	monitor.head = head + 1;
	pthread_mutex_unlock(&monitor.recording);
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

		if (event->event == UFFD_EVENT_REMAP) {
			record(event->arg.remap.from, event->arg.remap.from + event->arg.remap.len);
			record(event->arg.remap.to, event->arg.remap.to + event->arg.remap.len);
		} else {
			record(event->arg.remove.start, event->arg.remove.end);
		}
	}
	monitor.reading = false;
}

static void *run(void *unused)
{
	struct pollfd fds[] = { { monitor.fd, POLLIN, 0 }, { monitor.stop_fd, POLLIN, 0 } };

	sem_post(&monitor.started);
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

/*
 * A sanitizer or a profiler may release memory in a new thread, before `run`. If that were watched
 * already, the thread would sleep until it had read its own event.
 */
static int start_thread(void)
{
	int err;

	sem_init(&monitor.started, 0, 0);
	err = weft_thread_start(&monitor.thread, run, NULL);
	if (!err)
		TEMP_FAILURE_RETRY(sem_wait(&monitor.started));
	return err;
}

static int start(void)
{
	int err;

	monitor.has_rival = false;
	monitor.splits = 0;
	monitor.unpaid_lines = 0;
	monitor.fd = weft_uffd_open();
	if (monitor.fd < 0)
		return monitor.fd;
	monitor.stop_fd = eventfd(0, EFD_CLOEXEC);
	if (monitor.stop_fd < 0) {
		err = -errno;
		goto close_fd;
	}
	err = start_thread();
	if (!err)
		return 0;
	close(monitor.stop_fd);
close_fd:
	close(monitor.fd);
	return err;
}

static bool settle(void)
{
	for (int i = 0; i < SETTLE_TRIES; i++) {
		if (weft_uffd_is_quiet(monitor.fd) && !monitor.reading)
			return true;
		sched_yield();
	}
	return false;
}

/*
 * Closing the descriptor ends no watch while a child of a raw clone has a copy. Asking whether we
 * hold a reservation could keep it from merging later, so those are claimed to find out.
 */
static void release_all(void)
{
	struct weft_mapping mapping = { 0 };
	struct weft_maps maps;

	if (!weft_maps_open(&maps))
		return;
	while (weft_maps_next(&maps, mapping.span.end, &mapping)) {
		if (mapping.anonymous &&
		    (mapping.reserved ? !weft_uffd_claim(monitor.fd, mapping.span) :
					weft_uffd_holds(monitor.fd, mapping.span)))
			weft_uffd_release(monitor.fd, mapping.span);
	}
	weft_maps_close(&maps);
	settle();
}

static void stop(void)
{
	release_all();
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
	pthread_mutex_init(&monitor.recording, NULL);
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

/* Nothing was heard of a span that we did not hold, so any of it may have changed. */
static bool claim(struct weft_span span)
{
	int err;

	record(span.start, span.end);
	err = weft_uffd_claim(monitor.fd, span);
	if (err == -EBUSY)
		monitor.has_rival = true;
	return !err;
}

static bool has_rival(void)
{
	if (!monitor.has_rival && weft_uffd_has_rival(monitor.fd))
		monitor.has_rival = true;
	return monitor.has_rival;
}

/*
 * Watching part of a mapping splits it, and mremap refuses a split mapping. But the heap is never
 * remapped, and an application with a userfaultfd may want the rest for itself.
 */
static bool claim_part(const struct weft_mapping *mapping, struct weft_span span)
{
	struct weft_span part = { weft_max(span.start, mapping->span.start),
				  weft_min(span.end, mapping->span.end) };
	size_t rest = (part.start - mapping->span.start) + (mapping->span.end - part.end);

	if (rest < SLACK_BYTES || monitor.splits >= MOST_SPLITS ||
	    !(mapping->heap || has_rival()) || !claim(part))
		return false;
	monitor.splits++;
	return true;
}

/* Pages that mprotect adds from a reservation join the mapping only if watched as it is. */
static void claim_reservation(struct weft_maps *maps, uintptr_t start)
{
	struct weft_mapping next;

	if (weft_maps_next(maps, start, &next) && next.span.start == start && next.anonymous &&
	    next.reserved && !has_rival())
		claim(next.span);
}

static bool watch_mappings(struct weft_maps *maps, struct weft_span span)
{
	struct weft_mapping mapping;

	for (uintptr_t at = span.start; at < span.end; at = mapping.span.end) {
		if (!weft_maps_next(maps, at, &mapping) || mapping.span.start > at ||
		    !mapping.anonymous || !mapping.writable)
			return false;
		if (weft_uffd_holds(monitor.fd, mapping.span) || claim_part(&mapping, span))
			continue;
		if (!claim(mapping.span))
			return false;
		if (mapping.span.end >= span.end)
			claim_reservation(maps, mapping.span.end);
	}
	return true;
}

bool weft_monitor_watch(const struct weft_monitor_reader *reader, struct weft_span span)
{
	struct weft_maps maps;
	bool watched;

	if (monitor.unpaid_lines > 0) {
		monitor.unpaid_lines -= LINES_PER_CALL;
		return false;
	}
	if (!is_open(reader) || !weft_maps_open(&maps))
		return false;
	watched = watch_mappings(&maps, span);
	if (maps.lines > FREE_LINES)
		monitor.unpaid_lines += (long)maps.lines;
	weft_maps_close(&maps);
	return watched;
}

bool weft_monitor_confirm(struct weft_span span)
{
	if (likely(weft_uffd_holds(monitor.fd, span)))
		return true;
	record(span.start, span.end);
	return false;
}

bool weft_monitor_settle(const struct weft_monitor_reader *reader)
{
	return is_open(reader) && settle();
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
