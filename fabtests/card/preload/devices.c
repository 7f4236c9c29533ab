/* Makes /dev/infiniband seem to exist, and opens its files. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/client.h"
#include "preload/next.h"

#define FOLDER "/dev/infiniband"

static bool is_device(const char *path)
{
	return path && !strncmp(path, FOLDER "/", strlen(FOLDER "/"));
}

/* A character device that anyone may use stands in for ours, where only its looks matter. */
static const char *looks_of(const char *path)
{
	return is_device(path) ? "/dev/null" : path;
}

static int open_device(const char *name)
{
	struct card_request request = { .call = CARD_OPEN_CM, .host = client_host() };
	struct answer answer;
	int err = 0;

	if (!strncmp(name, "uverbs", strlen("uverbs"))) {
		request.call = CARD_OPEN_VERBS;
		request.argument = strtoul(name + strlen("uverbs"), NULL, 10);
	} else if (strcmp(name, "rdma_cm") != 0) {
		err = ENOENT;
	}
	if (!err)
		err = client_call(&request, 0, &answer);
	if (!err)
		return answer.fd;
	errno = err;
	return -1;
}

static int open_any(const char *path, int flags, ...)
{
	mode_t mode = 0;
	va_list rest;

	if (is_device(path))
		return open_device(path + strlen(FOLDER "/"));
	va_start(rest, flags);
	if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE)
		mode = va_arg(rest, mode_t);
	va_end(rest);
	return openat(AT_FDCWD, path, flags, mode);
}
REPLACE(open, open_any);
REPLACE(open64, open_any);

static int stat_path(const char *path, struct stat *status)
{
	return fstatat(AT_FDCWD, looks_of(path), status, 0);
}
REPLACE(stat, stat_path);
REPLACE(stat64, stat_path);

static int stat_descriptor(int fd, struct stat *status)
{
	int result = NEXT(fstat)(fd, status);

	if (!result && is_device_file(status))
		status->st_mode = S_IFCHR | DEFFILEMODE;
	return result;
}
REPLACE(fstat, stat_descriptor);
REPLACE(fstat64, stat_descriptor);

/* Libraries that were built for glibc before 2.33, as conda-forge's are, call these two. */
static int stat_path_versioned(int version, const char *path, struct stat *status)
{
	return stat_path(path, status);
}
REPLACE(__xstat, stat_path_versioned);
REPLACE(__xstat64, stat_path_versioned);

static int stat_descriptor_versioned(int version, int fd, struct stat *status)
{
	return stat_descriptor(fd, status);
}
REPLACE(__fxstat, stat_descriptor_versioned);
REPLACE(__fxstat64, stat_descriptor_versioned);

static int access_path(const char *path, int mode)
{
	return NEXT(access)(looks_of(path), mode);
}
REPLACE(access, access_path);
