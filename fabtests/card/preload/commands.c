/*
 * Hands writes and mappings of device files to the card. The kernel refuses both on the reading end
 * of a pipe, so only a call that has failed is looked at. It also refuses the ioctls, whereupon
 * libibverbs writes its commands.
 */
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <rdma/ib_user_verbs.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/client.h"
#include "preload/next.h"

enum {
	WRITING_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
			 IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND,
};

struct registration {
	struct ib_uverbs_cmd_hdr header;
	struct ib_uverbs_reg_mr body;
};

/* Starts a request about fd, if that is a device file. Leaves errno alone. */
static bool address_request(struct card_request *request, enum card_call call, int fd)
{
	struct stat status;
	int before = errno;
	bool ours = !fstatat(fd, "", &status, AT_EMPTY_PATH) && status.st_mode == CARD_FILE_MODE;

	errno = before;
	if (!ours)
		return false;
	memset(request, 0, offsetof(struct card_request, data));
	request->call = call;
	request->file = status.st_ino;
	return true;
}

/* Pinning brings pages in, and fails where they are missing or lack the access. */
static int fault_in(const void *data, size_t length)
{
	const struct registration *command = data;
	uint64_t start;

	if (length < sizeof(*command) || length > sizeof(*command) + sizeof(uint64_t) ||
	    command->header.command != IB_USER_VERBS_CMD_REG_MR ||
	    command->header.in_words * 4UL != length)
		return 0;
	start = command->body.start & -(uint64_t)getpagesize();
	if (command->body.length &&
	    syscall(SYS_madvise, start, command->body.start + command->body.length - start,
		    command->body.access_flags & WRITING_ACCESS ? MADV_POPULATE_WRITE :
								  MADV_POPULATE_READ))
		return EFAULT;
	return 0;
}

static int run_command(int fd, struct card_request *request, const void *data, size_t length)
{
	struct answer answer;
	int err = length > sizeof(request->data) ? EINVAL : fault_in(data, length);

	if (err)
		return err;
	memcpy(request->data, data, length);
	/* Asking rdma_cm for an event is a write, which may block. */
	while ((err = client_call(request, length, &answer)) == EAGAIN &&
	       !(fcntl(fd, F_GETFL) & O_NONBLOCK))
		if (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1) < 0)
			return errno;
	if (err)
		return err;
	if (answer.fd >= 0)
		memcpy(answer.reply.data, &answer.fd, sizeof(answer.fd));
	if (answer.length)
		memcpy((void *)answer.reply.address, answer.reply.data, answer.length);
	return 0;
}

__attribute__((noinline)) static ssize_t write_device(int fd, const void *data, size_t length)
{
	struct card_request request;

	if (!address_request(&request, CARD_WRITE, fd))
		return -1;
	errno = run_command(fd, &request, data, length);
	return errno ? -1 : (ssize_t)length;
}

static ssize_t write_any(int fd, const void *data, size_t length)
{
	ssize_t written = NEXT(write)(fd, data, length);

	return written < 0 && errno == EBADF ? write_device(fd, data, length) : written;
}
REPLACE(write, write_any);

/* Not through dlsym, which may allocate, and so come back here. */
static void *map(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
}

static void *map_any(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	void *mapped = map(address, length, protection, flags, fd, offset);
	struct card_request request;
	struct answer answer;

	if (mapped != MAP_FAILED || !address_request(&request, CARD_MMAP, fd))
		return mapped;
	request.argument = offset;
	errno = client_call(&request, 0, &answer);
	if (errno)
		return MAP_FAILED;
	mapped = map(address, length, protection, flags, answer.fd, answer.reply.address);
	close(answer.fd);
	return mapped;
}
REPLACE(mmap, map_any);
REPLACE(mmap64, map_any);
