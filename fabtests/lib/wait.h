/* Waits for things to happen, progressing all of this thread's nodes meanwhile. */
#ifndef HARNESS_WAIT_H
#define HARNESS_WAIT_H

#include "node.h"

/* A completion or an error entry. */
struct entry {
	void *context;
	uint64_t flags;
	size_t len;
	void *buf;
	uint64_t data, tag;
	fi_addr_t source; /* completions only */
	int err; /* 0 in a completion */
	int prov_errno;
	size_t olen;
	uint8_t err_data[64];
	size_t err_data_size;
};

/* A connection event or error. */
struct event {
	uint32_t type;
	int err;
	struct fid *fid;
	struct fi_info *info; /* of an FI_CONNREQ; the caller frees it */
	uint8_t data[256];
	size_t data_len;
};

struct waiter {
	double deadline;
	unsigned int rounds;
};

double seconds_now(void);
/* Progresses each of this thread's unpaused nodes once, consuming no entry. */
void progress_all(void);
void progress_for(double seconds);
/* One round of a wait, from a zeroed waiter. Fails after $WEFT_TEST_PATIENCE seconds, or 60. */
void waiter_step(struct waiter *waiter, const char *what);

#define WAIT_UNTIL(condition) \
	do { \
		struct waiter waiter_ = { 0 }; \
		check_mark(__FILE__, __LINE__); \
		while (!(condition)) \
			waiter_step(&waiter_, #condition); \
	} while (0)

/* Repeats a call while it gives -FI_EAGAIN. RETRY yields the result; POST demands success. */
#define RETRY(call) \
	({ \
		ssize_t result_; \
		WAIT_UNTIL((result_ = (call)) != -FI_EAGAIN); \
		result_; \
	})
#define POST(call) check_result(__FILE__, __LINE__, #call, RETRY(call), 0)

/* Numbers as operation contexts. */
#define CONTEXT(number) ((void *)(uintptr_t)(number))
#define CONTEXT_NUMBER(context) ((size_t)(uintptr_t)(context))

/* Take an entry or event if there is one. They progress nothing else. */
bool cq_take(struct fid_cq *cq, struct entry *entry);
bool eq_take(struct node *node, struct event *event);

/* The next entry, good or bad. */
#define next_entry(cq) TRACED(wait_entry(cq))
/* The next entry must be a completion; one with this context; this error with this context. */
#define next_done(cq) TRACED(wait_outcome(cq, 0))
#define expect_done(cq, context) TRACED(wait_context(cq, context, 0))
#define expect_error(cq, context, code) TRACED(wait_context(cq, context, code))
/* The next count entries must be completions. */
#define expect_many(cq, count) TRACED(wait_many(cq, count))
/* No entry may turn up in a short spell of progress. */
#define expect_quiet(cq) TRACED(wait_quiet(cq))
/* The next event, good or bad; the next event must be of this type. */
#define next_event(node) TRACED(wait_event(node))
#define expect_event(node, type) TRACED(wait_event_type(node, type))

struct entry wait_entry(struct fid_cq *cq);
struct entry wait_outcome(struct fid_cq *cq, int code);
struct entry wait_context(struct fid_cq *cq, const void *context, int code);
void wait_many(struct fid_cq *cq, size_t count);
void wait_quiet(struct fid_cq *cq);
struct event wait_event(struct node *node);
struct event wait_event_type(struct node *node, uint32_t type);

#endif
