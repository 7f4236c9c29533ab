/* The cases, and the one loop that times them on every stack. */
#include "host.h"

#include <sched.h>
#include <string.h>
#include <time.h>

enum { SPACE = 8 << 20, STAMP_SIZE = sizeof(uint64_t) };

const struct test_case cases[CASE_COUNT] = {
	{ .name = "latency-8", .size = 8, .window = 1, .rounds = 3000 },
	{ .name = "latency-1k", .size = 1024, .window = 1, .rounds = 2000 },
	{ .name = "stream-8", .size = 8, .window = 64, .rounds = 300 },
	{ .name = "stream-1k", .size = 1024, .window = 64, .rounds = 130 },
	{ .name = "stream-32k", .size = 32 << 10, .window = 32, .rounds = 14 },
	{ .name = "stream-1m", .size = 1 << 20, .window = 8, .rounds = 2 },
};

int rank;
static char *space; /* a window's messages, and then the answer */
static uint64_t last_stamp;

static void pin(void)
{
	cpu_set_t cores;
	int core = -1;

	MUST(sched_getaffinity(0, sizeof(cores), &cores));
	if (CPU_COUNT(&cores) < 2) {
		fprintf(stderr, "the two processes need a core each, and may use only one\n");
		exit(1);
	}
	for (int found = 0; found <= rank;) {
		core++;
		found += !!CPU_ISSET(core, &cores);
	}
	CPU_ZERO(&cores);
	CPU_SET(core, &cores);
	MUST(sched_setaffinity(0, sizeof(cores), &cores));
}

void rounds_prepare(int own_rank)
{
	rank = own_rank;
	pin();
	space = aligned_alloc(4096, 2 * SPACE);
	MUST(!space);
	memset(space, 1, 2 * SPACE);
}

static void finish(struct stack *stack)
{
	while (stack->outstanding)
		stack->poll(stack);
}

static size_t answer_size(const struct test_case *test)
{
	return test->window == 1 ? test->size : 8;
}

/* Both ends of each message carry the round's number, which the receiver checks. */
static void send_round(struct stack *stack, const struct test_case *test, uint64_t stamp)
{
	for (int i = 0; i < test->window; i++) {
		char *buf = space + i * test->size;

		memcpy(buf, &stamp, STAMP_SIZE);
		memcpy(buf + test->size - STAMP_SIZE, &stamp, STAMP_SIZE);
		stack->send(stack, buf, test->size, i);
	}
	stack->receive(stack, space + SPACE, answer_size(test), MAX_WINDOW);
	finish(stack);
}

static void receive_round(struct stack *stack, const struct test_case *test, uint64_t stamp)
{
	for (int i = 0; i < test->window; i++)
		stack->receive(stack, space + i * test->size, test->size, i);
	finish(stack);
	for (int i = 0; i < test->window; i++) {
		const char *buf = space + i * test->size;

		MUST(memcmp(buf, &stamp, STAMP_SIZE) ||
		     memcmp(buf + test->size - STAMP_SIZE, &stamp, STAMP_SIZE));
	}
	stack->send(stack, space + SPACE, answer_size(test), MAX_WINDOW);
	finish(stack);
}

static void run(struct stack *stack, const struct test_case *test, int rounds)
{
	for (int i = 0; i < rounds; i++) {
		if (rank == 0)
			send_round(stack, test, ++last_stamp);
		else
			receive_round(stack, test, ++last_stamp);
	}
}

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

double rounds_time(struct stack *stack, const struct test_case *test, int rounds)
{
	int64_t start;

	/* The stack before this one has had the caches, and the other process may be late. */
	run(stack, test, rounds / 10 + 1);
	start = now_ns();
	run(stack, test, rounds);
	return (double)(now_ns() - start) / rounds / (test->window == 1 ? 2 : test->window);
}
