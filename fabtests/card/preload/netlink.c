/* Hides the kernel's RDMA netlink, which knows only of real devices. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "preload/next.h"

/* Without the kernel's list of devices, libibverbs reads sysfs. */
static int open_socket(int family, int type, int protocol)
{
	if (family != AF_NETLINK || protocol != NETLINK_RDMA)
		return NEXT(socket)(family, type, protocol);
	errno = EPROTONOSUPPORT;
	return -1;
}
REPLACE(socket, open_socket);

/* libibverbs would ask over netlink. A fork never takes registered memory from under the model. */
static enum ibv_fork_status fork_status(void)
{
	return IBV_FORK_UNNEEDED;
}
REPLACE(ibv_is_fork_initialized, fork_status);
