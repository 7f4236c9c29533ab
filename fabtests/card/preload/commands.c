/*
 * Hands writes to device files to the card. The kernel refuses them, so only a write that has
 * failed is looked at. It also refuses the ioctls, whereupon libibverbs writes its commands.
 */
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <rdma/ib_user_verbs.h>
#include <string.h>
#include <sys/mman.h>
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

/* Returns false, and leaves errno alone, unless fd is a device file. */
static bool identify(int fd, uint64_t *file)
{
	struct card_label label = { 0 };
	struct stat status;
	int before = errno;
	bool ours = !fstatat(fd, "", &status, AT_EMPTY_PATH) && is_device_file(&status);

	errno = before;
	if (!ours || (!S_ISFIFO(status.st_mode) && pread(fd, &label, sizeof(label), 0) < 0))
		return false;
	*file = S_ISFIFO(status.st_mode) ? status.st_ino : label.file;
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
	    madvise((void *)start, command->body.start + command->body.length - start,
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

	request.call = CARD_WRITE;
	request.host = 0;
	request.argument = fd;
	if (!identify(fd, &request.file))
		return -1;
	errno = run_command(fd, &request, data, length);
	return errno ? -1 : (ssize_t)length;
}

static ssize_t write_any(int fd, const void *data, size_t length)
{
	ssize_t written = NEXT(write)(fd, data, length);

	return written < 0 && (errno == EBADF || errno == EPERM) ? write_device(fd, data, length) :
								   written;
}
REPLACE(write, write_any);
