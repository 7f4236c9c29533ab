/* Declares test cases. Each runs in a process of its own, under a time limit. */
#ifndef HARNESS_RUNNER_H
#define HARNESS_RUNNER_H

#include <rdma/fabric.h>

#include "transport.h"

/* The kinds of endpoint that a case can run on. */
enum kind {
	PLAIN = 1 << 0, /* FI_EP_MSG with no wire header */
	FRAMED = 1 << 1, /* FI_EP_MSG with FI_PROTO_WEFT */
	RDM = 1 << 2,
	DGRAM = 1 << 3,
	CONNECTED = PLAIN | FRAMED,
	MATCHING = FRAMED | RDM,
	RELIABLE = PLAIN | FRAMED | RDM,
	UNCONNECTED = RDM | DGRAM,
	EVERY_KIND = RELIABLE | DGRAM,
};

struct test_case {
	const char *file;
	const char *name;
	void (*run)(void);
	/* The case runs once for each of these; with none, once, and nodes default to RDM. */
	unsigned int kinds;
	/*
	 * The transports that it applies to; all by default. Under any other it is not listed,
	 * except that under the default settings one for VERBS alone turns shared memory off for
	 * itself.
	 */
	unsigned int over;
	/* The kinds on which it is not listed for an iWARP device. DGRAM never is. */
	unsigned int not_on_iwarp;
	bool only_on_iwarp;
	unsigned int seconds; /* the time limit; 120 by default */
	/*
	 * Settings, as "NAME=VALUE NAME=VALUE". With any string here, even "", the case starts
	 * before libfabric has loaded its providers, so it may also call setenv() itself.
	 */
	const char *env;
	/* FI_THREAD_SAFE if threads share a domain. Otherwise $WEFT_TEST_THREADING chooses. */
	enum fi_threading threading;
	struct test_case *next;
};

/* The kind that the running case is on. */
extern enum kind test_kind;
/* The threading model of the running case's nodes, unless their setup names one. */
extern enum fi_threading test_threading;

void test_register(struct test_case *test);

/* Ends the case as skipped. */
_Noreturn void test_skip(const char *reason);

/* The default of `over` for the cases of one file. */
static unsigned int file_over __attribute__((unused));
#define TESTS_ARE_OVER(transports) static unsigned int file_over = (transports)

/* TEST(name, .kinds = RELIABLE, .env = "FI_WEFT_EAGER_SIZE=1k") { ... }; options are optional. */
#define TEST(id, ...) \
	static void id(void); \
	__attribute__((constructor)) static void register_##id(void) \
	{ \
		static struct test_case test = { \
			.file = __FILE__, .name = #id, .run = id, __VA_ARGS__ \
		}; \
		test.over = test.over ?: file_over ?: EVERY_TRANSPORT; \
		test_register(&test); \
	} \
	static void id(void)

#endif
