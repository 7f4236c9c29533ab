/* The calls on a userfaultfd, some of which we make only for the error that they give. */
#include "mem/uffd.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

/* UFFDIO_CONTINUE and its argument, which older headers lack. */
struct continuation {
	struct uffdio_range range;
	uint64_t mode, mapped;
};

#define CONTINUE _IOWR(UFFDIO, 7, struct continuation)

enum { BUSY_TRIES = 32, MOST_DESCRIPTORS = 256 };

int weft_uffd_open(void)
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

bool weft_uffd_has_rival(int fd)
{
	DIR *fds = opendir("/proc/self/fd");
	const struct dirent *entry;
	bool found = false;

	if (!fds)
		return false;
	for (int i = 0; i < MOST_DESCRIPTORS && !found && (entry = readdir(fds)); i++) {
		char target[32] = "";

		found = readlinkat(dirfd(fds), entry->d_name, target, sizeof(target) - 1) > 0 &&
			!strcmp(target, "anon_inode:[userfaultfd]") &&
			strtol(entry->d_name, NULL, 10) != fd;
	}
	closedir(fds);
	return found;
}

static struct uffdio_range range_of(struct weft_span span)
{
	return (struct uffdio_range){ span.start, span.end - span.start };
}

int weft_uffd_claim(int fd, struct weft_span span)
{
	/* We never protect a page, so in this mode no fault comes to us: only events do. */
	struct uffdio_register request = { range_of(span), UFFDIO_REGISTER_MODE_WP, 0 };

	return ioctl(fd, UFFDIO_REGISTER, &request) ? -errno : 0;
}

void weft_uffd_release(int fd, struct weft_span span)
{
	struct uffdio_range range = range_of(span);

	ioctl(fd, UFFDIO_UNREGISTER, &range);
}

/*
 * UFFDIO_CONTINUE is not meant for anonymous memory, and does nothing to it. But it says so, with
 * EINVAL, only if the span lies in one mapping that belongs to some userfaultfd.
 */
static bool is_one_claimed_mapping(int fd, struct weft_span span)
{
	struct continuation request = { .range = range_of(span) };

	for (int i = 0; i < BUSY_TRIES; i++) {
		if (!ioctl(fd, CONTINUE, &request))
			return false;
		if (errno != EAGAIN)
			return errno == EINVAL;
		sched_yield();
	}
	return false;
}

/* Steps over a mapping at a time, halving the step until it stays within one. */
static bool is_claimed(int fd, struct weft_span span)
{
	struct weft_span step = span;

	while (step.start < span.end) {
		size_t half;

		if (is_one_claimed_mapping(fd, step)) {
			step = (struct weft_span){ step.end, span.end };
			continue;
		}
		half = (step.end - step.start) / 2 & ~((size_t)getpagesize() - 1);
		if (!half)
			return false;
		step.end = step.start + half;
	}
	return true;
}

bool weft_uffd_holds(int fd, struct weft_span span)
{
	int err;

	if (!is_claimed(fd, span))
		return false;
	/* Claiming again changes nothing, but tells whose it is. Part of a huge page is invalid. */
	err = weft_uffd_claim(fd, span);
	return !err || err == -EINVAL;
}

/*
 * The kernel frees an address before it sends the event, so another thread may be using it again
 * already. Until the event has been read, it answers this empty request with EAGAIN, not EINVAL.
 */
bool weft_uffd_is_quiet(int fd)
{
	struct uffdio_writeprotect nothing = { 0 };

	return ioctl(fd, UFFDIO_WRITEPROTECT, &nothing) && errno == EINVAL;
}
