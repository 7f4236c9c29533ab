/* Starts, talks to and reaps a case's processes and threads. */
#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "harness.h"

struct thread_job {
	void (*body)(void *arg);
	void *arg;
};

static struct peer *children;

#ifdef __SANITIZE_ADDRESS__

static size_t count_awake_threads(void)
{
	size_t count = 0;
	glob_t found;

	if (glob("/proc/self/task/*/stat", 0, NULL, &found))
		return 0;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		FILE *file = fopen(found.gl_pathv[i], "re");
		char state;

		if (!file)
			continue;
		count += fscanf(file, "%*d (%*[^)]) %c", &state) == 1 && strchr("RD", state);
		fclose(file);
	}
	globfree(&found);
	return count;
}

/*
 * Before GCC 14, AddressSanitizer doesn't lock its allocator for a fork. A thread that is only just
 * starting is in that allocator, which would stay locked in the child. Some threads never sleep.
 */
static void let_threads_start(void)
{
	for (int ms = 0; ms < 1000 && count_awake_threads() > 1; ms++)
		usleep(1000);
}

__attribute__((constructor)) static void guard_forks(void)
{
	pthread_atfork(let_threads_start, NULL, NULL);
}

#endif

static void release(struct peer *peer)
{
	struct peer **link = &children;

	while (*link != peer)
		link = &(*link)->next;
	*link = peer->next;
	close(peer->fd);
	free(peer);
}

struct peer *peer_fork(void (*body)(struct peer *parent, void *arg), void *arg)
{
	struct peer *peer;
	int ends[2];
	pid_t pid;

	CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
	pid = fork();
	CHECK(pid >= 0);
	if (!pid) {
		close(ends[0]);
		while (children)
			release(children);
		nodes_forget_all();
		body(&(struct peer){ .fd = ends[1] }, arg);
		peers_join_all();
		nodes_close_all();
		exit(0);
	}
	close(ends[1]);
	peer = malloc(sizeof(*peer));
	CHECK(peer);
	*peer = (struct peer){ .pid = pid, .fd = ends[0], .next = children };
	children = peer;
	return peer;
}

void peer_join(struct peer *peer)
{
	int status;

	WAIT_UNTIL(waitpid(peer->pid, &status, WNOHANG) == peer->pid);
	if (status)
		FAIL("a peer process ended with wait status %#x", status);
	release(peer);
}

void peer_kill(struct peer *peer)
{
	CHECK_EQ(kill(peer->pid, SIGKILL), 0);
	CHECK_EQ(waitpid(peer->pid, NULL, 0), peer->pid);
	release(peer);
}

void peer_suspend(struct peer *peer)
{
	int status;

	CHECK_OK(kill(peer->pid, SIGSTOP));
	CHECK_EQ(waitpid(peer->pid, &status, WUNTRACED), peer->pid);
	CHECK(WIFSTOPPED(status));
}

void peer_resume(struct peer *peer)
{
	CHECK_OK(kill(peer->pid, SIGCONT));
}

void peers_join_all(void)
{
	while (children)
		peer_join(children);
}

void peer_put(struct peer *peer, const void *data, size_t len)
{
	CHECK_EQ(send(peer->fd, data, len, MSG_NOSIGNAL), len);
}

void peer_get(struct peer *peer, void *data, size_t len)
{
	ssize_t got;

	WAIT_UNTIL((got = recv(peer->fd, data, len, MSG_DONTWAIT)) >= 0 || errno != EAGAIN);
	if (got <= 0)
		FAIL("the process at the other end has gone");
	CHECK_EQ(got, len);
}

void peer_sync(struct peer *peer)
{
	char token = 0;

	peer_put(peer, &token, 1);
	peer_get(peer, &token, 1);
}

fi_addr_t peer_connect(struct peer *peer, struct node *node)
{
	bool connected = node_is(node, CONNECTED);
	struct address address;

	if (!connected || peer->pid) {
		address = node_address(node);
		peer_put(peer, &address, sizeof(address));
	}
	if (connected && peer->pid) {
		node_accept(node, node);
		return node->peer;
	}
	peer_get(peer, &address, sizeof(address));
	node_dial(node, &address);
	if (connected)
		expect_event(node, FI_CONNECTED);
	return node->peer;
}

static void *run_thread(void *arg)
{
	struct thread_job *job = arg;

	job->body(job->arg);
	nodes_close_all();
	free(job);
	return NULL;
}

pthread_t thread_start(void (*body)(void *arg), void *arg)
{
	struct thread_job *job = malloc(sizeof(*job));
	pthread_t thread;

	CHECK(job);
	*job = (struct thread_job){ body, arg };
	CHECK_EQ(pthread_create(&thread, NULL, run_thread, job), 0);
	return thread;
}

void thread_join(pthread_t thread)
{
	WAIT_UNTIL(pthread_tryjoin_np(thread, NULL) == 0);
}

size_t count_entries(const char *path)
{
	DIR *folder = opendir(path);
	size_t count = 0;

	CHECK(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}
