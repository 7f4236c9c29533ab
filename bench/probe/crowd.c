/* Starts the crowd's process, passes it orders, and carries them out there. */
#include "crowd.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct order {
	enum { ADD, ECHO, FLOOD } kind;
	int first, count;
	struct address address;
};

static int channel = STDIN_FILENO;
static pid_t crowd_pid;
static int node_count, hub_of[MAX_NODES];

static void put(const struct order *order)
{
	MUST(write(channel, order, sizeof(*order)) != sizeof(*order));
}

static bool get(struct order *order, int milliseconds)
{
	if (poll(&(struct pollfd){ .fd = channel, .events = POLLIN }, 1, milliseconds) < 1)
		return false;
	MUST(read(channel, order, sizeof(*order)) != sizeof(*order));
	return true;
}

/* The hub would otherwise poll for its messages without end. */
static void on_crowd_death(int number)
{
	static const char line[] = "the process of the peers has died\n";

	(void)!write(STDERR_FILENO, line, sizeof(line) - 1);
	_exit(1);
}

/* A fresh exec, because valgrind follows a fork but not that. */
void crowd_spawn(char **argv, const char *command)
{
	int ends[2];

	MUST(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
	signal(SIGCHLD, on_crowd_death);
	crowd_pid = fork();
	MUST(crowd_pid < 0);
	if (!crowd_pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(ends[1], STDIN_FILENO);
		dup2(STDERR_FILENO, STDOUT_FILENO);
		MUST(execlp(argv[0], argv[0], argv[1], command, NULL));
	}
	close(ends[1]);
	channel = ends[0];
}

void crowd_dismiss(void)
{
	signal(SIGCHLD, SIG_DFL);
	kill(crowd_pid, SIGKILL);
	waitpid(crowd_pid, NULL, 0);
}

void crowd_add(const struct address *hub, struct address *added)
{
	struct order order = { .kind = ADD, .address = *hub };

	put(&order);
	MUST(!get(&order, -1));
	*added = order.address;
}

void crowd_echo(int first, int count)
{
	put(&(struct order){ .kind = ECHO, .first = first, .count = count });
}

void crowd_flood(void)
{
	put(&(struct order){ .kind = FLOOD });
}

bool crowd_wait(int milliseconds)
{
	struct order order;

	return get(&order, milliseconds);
}

static void send_to_hub(const struct node_ops *nodes, int node, const void *buf, size_t len,
			uint64_t tag)
{
	while (!nodes->send(node, hub_of[node], buf, len, tag))
		nodes->poll(node);
}

static void add(const struct node_ops *nodes, struct order *order)
{
	struct address hub = order->address;

	MUST(node_count == MAX_NODES);
	nodes->add(&order->address);
	hub_of[node_count] = nodes->connect(node_count, &hub);
	node_count++;
}

static void echo(const struct node_ops *nodes, const struct order *order)
{
	MUST(!node_count);
	for (int tag = 0; tag < order->count; tag++) {
		int node = (order->first + tag) % node_count;

		nodes->receive(node, &mem[RECEIVED][tag], 8, tag);
		while (!nodes->poll(node))
			;
		send_to_hub(nodes, node, &mem[RECEIVED][tag], 8, tag);
	}
}

static void flood(const struct node_ops *nodes)
{
	static char payload[FLOOD_SIZE]; /* not const, which UCX could not register */

	for (int i = 0; i < FLOOD_MESSAGES; i++) {
		send_to_hub(nodes, 0, payload, sizeof(payload), 0);
		nodes->poll(0);
	}
	send_to_hub(nodes, 0, payload, 0, 1);
}

void crowd_serve(const struct node_ops *nodes, bool lean)
{
	struct order order;

	nodes->start(lean);
	for (;;) {
		while (!get(&order, 1))
			for (int node = 0; node < node_count; node++)
				nodes->poll(node);
		if (order.kind == ADD)
			add(nodes, &order);
		else if (order.kind == ECHO)
			echo(nodes, &order);
		else
			flood(nodes);
		put(&order);
	}
}
