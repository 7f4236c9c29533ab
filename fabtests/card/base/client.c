/* Makes calls to the card, one at a time, over a socket that each process opens for itself. */
#include "base/client.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int connection = -1;

static void forget_parent(void)
{
	if (connection >= 0)
		close(connection);
	connection = -1;
	pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_parent);
}

static int connect_once(void)
{
	int fd;

	if (connection >= 0)
		return 0;
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return errno;
	if (TEMP_FAILURE_RETRY(connect(fd, (void *)&CARD_SOCKET, sizeof(CARD_SOCKET)))) {
		close(fd);
		return ENODEV;
	}
	connection = fd;
	return 0;
}

static int exchange(const struct card_request *request, size_t length, struct answer *answer)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct iovec reply = { &answer->reply, sizeof(answer->reply) };
	struct msghdr message = { .msg_iov = &reply,
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	ssize_t got;

	length += offsetof(struct card_request, data);
	if (TEMP_FAILURE_RETRY(send(connection, request, length, MSG_NOSIGNAL)) < 0)
		return EIO;
	got = TEMP_FAILURE_RETRY(recvmsg(connection, &message, MSG_CMSG_CLOEXEC));
	if (got <= 0)
		return EIO;
	if (message.msg_flags & MSG_CTRUNC)
		return EMFILE;
	if (CMSG_FIRSTHDR(&message))
		memcpy(&answer->fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(int));
	answer->length = got - offsetof(struct card_reply, data);
	return answer->reply.error;
}

int client_call(struct card_request *request, size_t length, struct answer *answer)
{
	int cancel_state, err;

	answer->fd = -1;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&lock);
	err = connect_once();
	if (!err)
		err = exchange(request, length, answer);
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel_state, NULL);
	return err;
}

bool client_is_connected(void)
{
	return connection >= 0;
}

unsigned int client_host(void)
{
	return strtoul(getenv(CARD_HOST_VARIABLE) ?: "0", NULL, 10);
}

unsigned int client_host_ports(void)
{
	return strtoul(getenv(CARD_PORTS_VARIABLE) ?: "1", NULL, 10);
}
