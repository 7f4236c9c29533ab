/*
 * The soak: workers trade every kind of operation while a supervisor kills and restarts them.
 * They share a journal, in which every message and every disturbance is entered.
 */
#ifndef FAULTS_SOAK_H
#define FAULTS_SOAK_H

#include <stdatomic.h>

#include "../support/support.h"

enum {
	MAX_WORKERS = 16,
	MAX_MESSAGES = 1 << 24,
	MAX_DISTURBANCES = 1 << 16,
	LONGEST_MESSAGE = 600 * 1024,
	LANE_SIZE = 128 * 1024, /* each worker has a lane of its own in every other's region */
	SENDS = 12, /* in flight from one worker */
	RECEIVES = 12, /* posted on each of the two queues */
};

enum ending { PENDING, SUCCEEDED, FAILED };

struct message {
	float posted, ended; /* by soak_clock() */
	uint32_t len;
	uint8_t sender, target;
	bool injected;
	_Atomic uint8_t ending;
	_Atomic uint8_t arrivals;
};

/* A spell in which operations to or from a worker may fail. */
struct disturbance {
	int worker;
	_Atomic float begin, end;
};

/* A worker's public face. `life` is odd while the rest is being changed, or nobody is there. */
struct post {
	atomic_uint life;
	struct address address;
	struct window window;
	atomic_uint key_lives[MAX_WORKERS]; /* of its access in flight to each target, or 0 */
};

struct journal {
	double epoch;
	uint64_t seed;
	int workers;
	atomic_bool stopping;
	atomic_uint drained;
	struct post posts[MAX_WORKERS];
	atomic_ulong device_requests, shm_requests,
		idle_closes; /* of the workers that live to the end */
	atomic_ulong bytes_checked, memory_operations, failures;
	atomic_uint disturbance_count, message_count;
	struct disturbance disturbances[MAX_DISTURBANCES];
	struct message messages[MAX_MESSAGES];
};

extern struct journal *journal;

/* audit.c */
float soak_clock(void);
struct disturbance *disturbance_begin(int worker);
void disturbance_end(struct disturbance *disturbance);
/* Whether the worker was disturbed at some moment between the two times. */
bool disturbed(int worker, float from, float to);
/* After the run: every message that was not reported lost has arrived, or had an excuse. */
void audit_messages(void);

/* An operation in flight; its address is the context. */
struct operation {
	void (*finish)(struct operation *operation, const struct entry *entry);
	bool busy;
	int target;
	float posted;
	uint8_t *data;
	size_t len;
	uint64_t number;
};

/* Receives of one queue, which match and are checked in the order of their posting. */
struct inbox {
	struct operation slots[RECEIVES];
	size_t oldest;
	uint64_t last_from[MAX_WORKERS];
};

/* What a worker knows of its lane at one target. */
struct lane {
	struct operation operation;
	unsigned int life;
	struct window window;
	bool counted[2];
	uint64_t low[2], high[2]; /* bounds of the two counters */
	uint64_t result;
};

/* worker.c: the one worker of this process. */
struct worker {
	int index;
	uint64_t random;
	struct node *node;
	struct operation sends[SENDS];
	struct inbox inboxes[2];
	struct lane lanes[MAX_WORKERS];
};

extern struct worker worker;

void worker_main(struct peer *supervisor, void *index);
uint64_t worker_random(uint64_t below);
/* Mostly short, sometimes up to `longest`. */
size_t worker_random_size(size_t longest);
/* Takes the result of a call that posts `operation`. Returns whether it is now in flight. */
bool worker_posted(struct operation *operation, ssize_t result);
/* Fails the soak unless a disturbance explains the error. */
void worker_excuse(int target, float posted, int err);

/* messages.c */
void messages_start(void);
void messages_send_one(int target);
void messages_check_arrivals(void);

/* memory.c */
void memory_start_one(int target);

#endif
