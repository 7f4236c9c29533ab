/* Other processes and threads of a case. Waiting for one progresses the waiter's own nodes. */
#ifndef HARNESS_PEER_H
#define HARNESS_PEER_H

#include <pthread.h>
#include <sys/types.h>

#include "node.h"

/* One end of the link between a case and a process that it forked. */
struct peer {
	pid_t pid; /* of the child; 0 in the child itself */
	int fd;
	struct peer *next;
};

/* Runs body in a new process, which has no nodes. Unless killed, it must succeed. */
struct peer *peer_fork(void (*body)(struct peer *parent, void *arg), void *arg);
/* Both free the peer. Any that remain are joined when the case ends. */
void peer_join(struct peer *peer);
void peer_kill(struct peer *peer);
void peers_join_all(void);

/* Stops every thread of the process, as a paused node does not, and lets it go on. */
void peer_suspend(struct peer *peer);
void peer_resume(struct peer *peer);

/* Messages outside the fabric. */
void peer_put(struct peer *peer, const void *data, size_t len);
void peer_get(struct peer *peer, void *data, size_t len);
/* Returns once both ends have called it. */
void peer_sync(struct peer *peer);
/* node_connect across the link: both ends call it. On MSG the parent accepts. */
fi_addr_t peer_connect(struct peer *peer, struct node *node);

/* Runs body in a new thread, and then closes the nodes that the thread opened. */
pthread_t thread_start(void (*body)(void *arg), void *arg);
void thread_join(pthread_t thread);

/* The entries of a folder such as /proc/self/fd or /proc/self/task, with "." and "..". */
size_t count_entries(const char *path);

#endif
