/* The pipes that stand for device files. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { PIPE_SIZE_MAX = 1 << 20 };

static void *files;

static int compare(const void *a, const void *b)
{
	const struct file *first = a, *second = b;

	return (first->inode > second->inode) - (first->inode < second->inode);
}

static void on_close(struct watch *watch)
{
	struct file *file = CONTAINER(watch, struct file, watch);

	tdelete(file, &files, compare);
	watch_end(watch);
	watch->fd = -1;
	if (file->operations->closed)
		file->operations->closed(file);
	file_release(file);
}

struct file *file_open(struct call *call, const struct file_operations *operations, void *owner)
{
	struct file *file = allocate(sizeof(*file));
	struct stat status;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) || fchmod(ends[1], CARD_FILE_MODE) ||
	    fcntl(ends[1], F_SETFL, O_NONBLOCK) || fstat(ends[1], &status))
		err(STATUS_BROKEN, "cannot make a device file; check ulimit -Hn");
	*file = (struct file){
		.inode = status.st_ino, .operations = operations, .owner = owner, .references = 1
	};
	watch_start(&file->watch, ends[1], 0, on_close);
	if (!tsearch(file, &files, compare))
		err(STATUS_BROKEN, "cannot keep a device file");
	call->fd = ends[0];
	return file;
}

struct file *file_hold(struct file *file)
{
	file->references++;
	return file;
}

void file_release(struct file *file)
{
	if (!--file->references)
		free(file);
}

struct file *file_find(ino_t inode)
{
	struct file **found = tfind(&(struct file){ .inode = inode }, &files, compare);

	return found ? *found : NULL;
}

struct file *file_of_descriptor(const struct process *process, int fd)
{
	struct stat status;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", process->pid, fd);
	return stat(path, &status) || !S_ISFIFO(status.st_mode) ? NULL : file_find(status.st_ino);
}

int file_reopen(const struct process *process, int fd)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", process->pid, fd);
	return open(path, O_RDWR | O_CLOEXEC);
}

void file_post(struct file *file, const void *record, size_t size)
{
	int fd = file->watch.fd;

	if (fd < 0 || write(fd, record, size) > 0 || errno != EAGAIN)
		return;
	fcntl(fd, F_SETPIPE_SZ, PIPE_SIZE_MAX);
	if (write(fd, record, size) < 0 && errno == EAGAIN)
		errx(STATUS_BROKEN, "a process has left more events unread than a pipe holds");
}

unsigned int file_withdraw(struct file *file, uint64_t subject, size_t size)
{
	static uint8_t records[PIPE_SIZE_MAX];
	unsigned int withdrawn = 0;
	int unread, reader;
	char path[32];
	ssize_t length;

	if (ioctl(file->watch.fd, FIONREAD, &unread) || !unread)
		return 0;
	/* A reading end that the card kept would hide the closing of the others. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file->watch.fd);
	reader = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (reader < 0)
		err(STATUS_BROKEN, "cannot reopen a device file");
	length = read(reader, records, sizeof(records));
	for (ssize_t at = 0; at < length; at += size) {
		if (!memcmp(records + at, &subject, sizeof(subject)))
			withdrawn++;
		else
			file_post(file, records + at, size);
	}
	close(reader);
	return withdrawn;
}
