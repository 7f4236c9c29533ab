/*
 * Named shared memory. Each user holds a read lock on the first byte, so whoever gets the write
 * lock is alone. A lock on a later byte claims a number.
 */
#include "base/shared.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int lock_byte(int fd, int command, short type, off_t at)
{
	struct flock lock = { .l_type = type, .l_whence = SEEK_SET, .l_start = at, .l_len = 1 };
	int result;

	do
		result = fcntl(fd, command, &lock);
	while (result && errno == EINTR);
	return result;
}

static int set_lock(int fd, int command, short type)
{
	return lock_byte(fd, command, type, 0);
}

static int make_path(struct weft_shared *shared, const char *name)
{
	int len = snprintf(shared->path, sizeof(shared->path), "/weft-%u-%s", geteuid(), name);

	if (len < 0 || (size_t)len >= sizeof(shared->path))
		return -ENAMETOOLONG;
	for (char *slash = shared->path; (slash = strchr(slash + 1, '/'));)
		*slash = '%';
	return 0;
}

/* Opens and locks the file. Returns whether we are alone with it, or an error. */
static int join(struct weft_shared *shared, bool create)
{
	for (;;) {
		struct stat status;
		bool alone;
		int err = 0;

		shared->fd = shm_open(shared->path, O_RDWR | (create ? O_CREAT : 0), 0600);
		if (shared->fd < 0)
			return -errno;
		alone = !set_lock(shared->fd, F_OFD_SETLK, F_WRLCK);
		if ((!alone && set_lock(shared->fd, F_OFD_SETLKW, F_RDLCK)) ||
		    fstat(shared->fd, &status)) {
			err = -errno;
		} else if (status.st_uid != geteuid()) {
			err = -FI_EACCES;
		} else if (status.st_nlink && (alone || status.st_size)) {
			shared->len = (size_t)status.st_size;
			return alone;
		}
		/* Unless that failed, its last user has just removed it. */
		close(shared->fd);
		if (err)
			return err;
	}
}

/* Reserves the pages, so that a full file system is an error now and not a signal later. */
static int make_afresh(struct weft_shared *shared, size_t len)
{
	if (!len)
		return -FI_ENOENT;
	if (ftruncate(shared->fd, 0))
		return -errno;
	shared->len = len;
	return -posix_fallocate(shared->fd, 0, (off_t)len);
}

int weft_shared_open(struct weft_shared *shared, const char *name, size_t len)
{
	int err = make_path(shared, name);
	int alone = err ? err : join(shared, len != 0);

	if (alone < 0)
		return alone;
	if (alone)
		err = make_afresh(shared, len);
	if (!err) {
		void *base =
			mmap(NULL, shared->len, PROT_READ | PROT_WRITE, MAP_SHARED, shared->fd, 0);

		if (base != MAP_FAILED) {
			shared->base = base;
			shared->opener = getpid();
			return alone;
		}
		err = -errno;
	}
	if (alone)
		shm_unlink(shared->path);
	close(shared->fd);
	return err;
}

void weft_shared_publish(struct weft_shared *shared)
{
	set_lock(shared->fd, F_OFD_SETLK, F_RDLCK);
}

int weft_shared_claim(struct weft_shared *shared, int count)
{
	for (int i = 0; i < count; i++) {
		int number = (shared->opener + i) % count;

		if (!lock_byte(shared->fd, F_OFD_SETLK, F_WRLCK, 1 + number))
			return number;
	}
	return -errno;
}

void weft_shared_close(struct weft_shared *shared)
{
	struct stat status;

	munmap(shared->base, shared->len);
	/* A forked child has its parent's lock, not one of its own. */
	if (shared->opener == getpid()) {
		set_lock(shared->fd, F_OFD_SETLK, F_UNLCK);
		if (!set_lock(shared->fd, F_OFD_SETLK, F_WRLCK) && !fstat(shared->fd, &status) &&
		    status.st_nlink)
			shm_unlink(shared->path);
		set_lock(shared->fd, F_OFD_SETLK, F_UNLCK);
	}
	close(shared->fd);
	shared->base = NULL;
}
