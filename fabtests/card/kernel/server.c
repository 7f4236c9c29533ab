/* One thread does everything, so nothing in the model has a lock. */
#include "kernel/server.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "base/report.h"
#include "kernel/ucma.h"
#include "kernel/uverbs.h"
#include "nic/doorbell.h"

/* Nothing tells of a ring, so the card naps: the longer it has been idle, the longer. */
#define NAP_MIN (5 * MICROSECOND)
#define NAP_MAX (2 * MILLISECOND)
enum { IDLE_PER_NAP = 8, SETTLING_ROUNDS = 256 };

struct client {
	struct watch watch;
	struct process *process;
};

static bool run_card(void)
{
	bool rung = doorbells_poll();

	timers_fire();
	return qps_take_turns() || rung;
}

static void settle(void)
{
	doorbells_poll();
	doorbells_sweep();
	for (int i = 0; i < SETTLING_ROUNDS && qps_take_turns(); i++)
		continue;
}

static int set_link(uint64_t lid, bool down)
{
	struct port *port = port_of_lid(lid);

	if (!port)
		return ENOENT;
	if (port->down != down)
		context_announce(port, down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
	port->down = down;
	return 0;
}

static int reroute(uint64_t lid)
{
	struct port *port = port_of_lid(lid);

	if (!port)
		return ENOENT;
	port->service_level = (port->service_level + 1) % SERVICE_LEVELS;
	return 0;
}

static int serve(struct call *call)
{
	const struct card_request *request = &call->request;
	struct file *file = file_find(request->file);

	switch (request->call) {
	case CARD_OPEN_VERBS:
		return uverbs_open(call);
	case CARD_OPEN_CM:
		return ucma_open(call);
	case CARD_WRITE:
		if (!request->file)
			return uverbs_operations.write(NULL, call);
		return file && file->operations->write ? file->operations->write(file, call) :
							 EBADF;
	case CARD_SETTLE:
		return 0;
	case CARD_COUNTS:
		call->reply_length = report_counts((char *)call->reply.data,
						   sizeof(call->reply.data), request->argument);
		return 0;
	case CARD_LINK_DOWN:
	case CARD_LINK_UP:
		return set_link(request->argument, request->call == CARD_LINK_DOWN);
	case CARD_REROUTE:
		return reroute(request->argument);
	default:
		return ENOSYS;
	}
}

static void send_reply(int fd, struct call *call)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
	struct iovec reply = { &call->reply, offsetof(struct card_reply, data) };
	struct msghdr message = { .msg_iov = &reply, .msg_iovlen = 1 };
	struct cmsghdr *rights = (void *)control;

	if (!call->reply.error)
		reply.iov_len += call->reply_length;
	if (call->fd >= 0) {
		*rights = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(rights), &call->fd, sizeof(int));
		message.msg_control = control;
		message.msg_controllen = sizeof(control);
	}
	sendmsg(fd, &message, MSG_NOSIGNAL);
	if (call->fd >= 0)
		close(call->fd);
}

static void on_call(struct watch *watch)
{
	struct client *client = CONTAINER(watch, struct client, watch);
	struct call call = { .process = client->process, .fd = -1 };

	if (recv(watch->fd, &call.request, sizeof(call.request), 0) <= 0) {
		watch_end(watch);
		process_release(client->process);
		free(client);
		return;
	}
	/* A real card would have seen the earlier doorbells long before a system call arrives. */
	settle();
	call.reply.error = serve(&call);
	timers_fire();
	qps_take_turns();
	send_reply(watch->fd, &call);
}

static void on_connection(struct watch *listener)
{
	int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	socklen_t size = sizeof(struct ucred);
	struct process *process;
	struct client *client;
	struct ucred peer;

	if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		err(STATUS_BROKEN, "cannot accept a process; check ulimit -Hn");
	process = process_open(peer.pid);
	if (!process) {
		if (errno != ENOENT && errno != ESRCH)
			warn("cannot open the memory of process %d", peer.pid);
		close(fd);
		return;
	}
	client = allocate(sizeof(*client));
	client->process = process;
	watch_start(&client->watch, fd, EPOLLIN, on_call);
}

void server_listen(void)
{
	static struct watch listener;
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (void *)&CARD_SOCKET, sizeof(CARD_SOCKET)) || listen(fd, SOMAXCONN))
		err(STATUS_BROKEN, "cannot listen for processes");
	watch_start(&listener, fd, EPOLLIN, on_connection);
}

void server_step(void)
{
	static int64_t last_work;
	int64_t nap = SECOND;
	bool worked = run_card();

	if (worked)
		nap = 0;
	else if (doorbells_exist())
		nap = MIN(NAP_MIN + (now() - last_work) / IDLE_PER_NAP, NAP_MAX);
	if (watches_serve(timers_wait(nap)) || worked)
		last_work = now();
}
