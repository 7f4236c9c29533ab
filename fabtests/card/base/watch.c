/* One epoll set. */
#include "base/watch.h"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/timer.h"

enum { BATCH = 256 };

static int set = -1;

void watch_start(struct watch *watch, int fd, uint32_t events, void (*ready)(struct watch *watch))
{
	*watch = (struct watch){ fd, ready };
	if (set < 0)
		set = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){ events, { .ptr = watch } }))
		err(STATUS_BROKEN, "cannot watch a descriptor");
}

void watch_end(struct watch *watch)
{
	close(watch->fd);
}

bool watches_serve(int64_t timeout)
{
	struct timespec span = { timeout / SECOND, timeout % SECOND };
	struct epoll_event events[BATCH];
	bool closings = false;
	int count;

	if (ppoll(&(struct pollfd){ set, POLLIN, 0 }, 1, &span, NULL) <= 0)
		return false;
	count = epoll_wait(set, events, BATCH, 0);
	/* To its caller a close is over when it returns, so later calls wait for the next round. */
	for (int i = 0; i < count; i++)
		closings |= events[i].events & EPOLLERR;
	for (int i = 0; i < count; i++) {
		struct watch *watch = events[i].data.ptr;

		if (!closings || events[i].events & EPOLLERR)
			watch->ready(watch);
	}
	return true;
}
