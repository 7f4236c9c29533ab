/* What the tests under faults share, on top of the harness. */
#ifndef FAULTS_SUPPORT_H
#define FAULTS_SUPPORT_H

#include "harness.h"
#include "shim.h"

/* log.c: keep weft's log lines, down to the info level, from now on. */
void log_capture(void);
/* Whether a line since log_capture() or log_forget() holds the text, in any letter case. */
bool log_holds(const char *text);
void log_forget(void);
#define CHECK_LOGGED(text) TRACED(log_check(text))
void log_check(const char *text);

/* outcomes.c: operations numbered from 1 by their contexts, each of which must end just once. */
enum { MAX_OPERATIONS = 4096 };

struct outcomes {
	size_t posted, ended, failed;
	bool over[MAX_OPERATIONS + 1];
	int err[MAX_OPERATIONS + 1];
};

/* The context for the next operation. */
#define NEXT_CONTEXT(outcomes) CONTEXT((outcomes)->posted + 1)
/* Count the operation that a call gave this result for. A refusal is its end. */
void outcomes_add(struct outcomes *outcomes, ssize_t result);
/* Take the entries that are there; take entries until all have ended, and see no more come. */
void outcomes_poll(struct outcomes *outcomes, struct fid_cq *cq);
#define outcomes_await(outcomes, cq) TRACED(outcomes_wait(outcomes, cq))
void outcomes_wait(struct outcomes *outcomes, struct fid_cq *cq);

/* workout.c */
#define WORKOUT_CAPS (FI_RMA | FI_ATOMIC)

/* A region as a peer sees it. */
struct window {
	uint64_t addr, key;
};

/* Expose a new region to the other process, which gets it with window_get(). */
struct buffer *window_put(struct peer *peer, struct node *node, size_t len);
struct window window_get(struct peer *peer);

/* Add the first of two words to the window's; the old value lands in the second. */
ssize_t fetch_add(struct node *node, struct buffer *words, struct window window, void *context);

/* Post a short and a long send, a write, a read and an atomic to node->peer. */
void post_each_operation(struct node *node, struct window window, struct outcomes *outcomes);
enum { EACH_OPERATION_SIZE = 256 * 1024 }; /* the window that it needs */

/* Do all that the nodes' capabilities allow, at sizes around each threshold, checking the data. */
#define workout(pair) TRACED(workout_run(pair))
void workout_run(struct pair pair);

/* The node's port, for a successor's setup.service. */
struct service {
	char text[8];
};

struct service service_of(const struct address *address);

/* usage.c: what this process holds. */
struct usage {
	struct shim_census census;
	size_t descriptors, threads, resident;
};

struct usage usage_now(void);
/* Fails if more of anything is held than in `before`, allowing `slack` bytes of memory. */
#define CHECK_NO_GROWTH(before, slack) TRACED(usage_check(before, slack))
void usage_check(const struct usage *before, size_t slack);

/* The bytes that a process has mapped shared: weft's rings, and files that would outlive it. */
size_t rings_mapped(pid_t pid);
size_t files_mapped(pid_t pid);

/* user.c: if this process is root, it becomes an ordinary user. */
void become_nobody(void);

/* guest.c: tests that change the network, or send to addresses that nobody has. */
#define ADDRESS_A "198.51.100.1"
#define ADDRESS_B "198.51.100.2"

/* Skips the case anywhere but in weft-run's guest, which has no way out. */
void need_guest(void);
void shell(const char *command);
/*
 * Runs body in a process of its own while devices rxe1 and rxe2, on interfaces "va" and "vb", are
 * joined by a switch, whose ports are "to-va" and "to-vb".
 */
void with_two_devices(void (*body)(void));
/* Waits until both devices are active and have their addresses. */
void await_ports(void);

/* lifecycle.c: open two endpoints, use them and close them. Returns the first error, or 0. */
int lifecycle_run(void);

#endif
