/* Names, connects and checks sockets, and passes notes and descriptors over them. */
#include "transport/shm/socket.h"
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { SOCKET_FLAGS = SOCK_CLOEXEC | SOCK_NONBLOCK };

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(2 * sizeof(int))];
};

static socklen_t abstract_name(struct sockaddr_un *path, const union weft_addr *name)
{
	int len;

	*path = (struct sockaddr_un){ .sun_family = AF_UNIX };
	len = snprintf(path->sun_path + 1, sizeof(path->sun_path) - 1, "weft/%s",
		       weft_addr_str(name));
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)len);
}

static int keep(struct weft_private *item, int fd)
{
	if (fd < 0)
		return weft_errno();
	weft_private_keep_socket(item, fd);
	return 0;
}

static int drop_on_error(struct weft_private *item, int err)
{
	if (err)
		weft_private_drop(item);
	return err;
}

static int check_user(int fd)
{
	struct ucred peer;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }))
		return weft_errno();
	return peer.uid == geteuid() ? 0 : -FI_EACCES;
}

int weft_shm_take_name(struct weft_private *item, const union weft_addr *name)
{
	int err = keep(item, socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0));
	struct sockaddr_un path;
	socklen_t len = abstract_name(&path, name);

	if (!err && bind(item->fd, (struct sockaddr *)&path, len))
		err = weft_errno();
	return drop_on_error(item, err);
}

int weft_shm_dial(struct weft_private *item, const union weft_addr *name)
{
	int err = keep(item, socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0));
	struct sockaddr_un path;
	socklen_t len = abstract_name(&path, name);

	/* A listener whose queue is full is like one that has not started. */
	if (!err && connect(item->fd, (struct sockaddr *)&path, len))
		err = errno == EAGAIN ? -FI_ECONNREFUSED : weft_errno();
	return drop_on_error(item, err ? err : check_user(item->fd));
}

int weft_shm_pick_up(struct weft_private *item, const struct weft_private *listener)
{
	int err, fd = accept4(listener->fd, NULL, NULL, SOCKET_FLAGS);

	if (fd < 0 && errno == EAGAIN)
		return -FI_EAGAIN;
	err = keep(item, fd);
	return drop_on_error(item, err ? err : check_user(fd));
}

int weft_shm_say(const struct weft_private *item, struct weft_note *note, const int fds[2])
{
	union rights rights = { .space = { 0 } };
	struct msghdr message = { .msg_iov = &(struct iovec){ note, sizeof(*note) },
				  .msg_iovlen = 1 };

	note->version = WEFT_RING_VERSION;
	if (fds) {
		message.msg_control = &rights;
		message.msg_controllen = sizeof(rights);
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		rights.header.cmsg_len = CMSG_LEN(2 * sizeof(int));
		memcpy(CMSG_DATA(&rights.header), fds, 2 * sizeof(int));
	}
	if (sendmsg(item->fd, &message, MSG_NOSIGNAL) >= 0)
		return 0;
	/* The user's descriptors in flight are held to ulimit -n, and will soon be fewer. */
	return errno == ETOOMANYREFS || errno == EPIPE ? -FI_ECONNREFUSED : weft_errno();
}

void weft_shm_close_fds(int fds[2])
{
	for (int i = 0; i < 2; i++) {
		if (fds[i] >= 0)
			close(fds[i]);
		fds[i] = -1;
	}
}

int weft_shm_hear(const struct weft_private *item, struct weft_note *note, int fds[2])
{
	union rights rights;
	struct msghdr message = { .msg_iov = &(struct iovec){ note, sizeof(*note) },
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = sizeof(rights) };
	ssize_t len = recvmsg(item->fd, &message, MSG_CMSG_CLOEXEC);
	const struct cmsghdr *header;

	fds[0] = fds[1] = -1;
	/* The kernel reports a peer that left a note unread before it gives that peer's own. */
	if (len < 0 && errno == ECONNRESET)
		len = recvmsg(item->fd, &message, MSG_CMSG_CLOEXEC);
	if (len < 0)
		return errno == EAGAIN ? -FI_EAGAIN : -FI_ECONNRESET;
	header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(header),
		       weft_min(header->cmsg_len - CMSG_LEN(0), 2 * sizeof(int)));
	if (len == sizeof(*note) && !(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) &&
	    note->version == WEFT_RING_VERSION && note->len <= sizeof(note->data) &&
	    (fds[0] < 0) == (fds[1] < 0))
		return 0;
	weft_shm_close_fds(fds);
	if (message.msg_flags & MSG_CTRUNC)
		return -FI_EMFILE;
	return len ? -FI_EIO : -FI_ECONNRESET;
}

bool weft_shm_has_hung_up(const struct weft_private *item)
{
	return poll(&(struct pollfd){ item->fd, POLLRDHUP, 0 }, 1, 0) > 0;
}
