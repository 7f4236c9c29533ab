/* The host probe's command line, and the turns that its stacks take. */
#include "host.h"

#include <limits.h>
#include <string.h>

enum { MAX_STACKS = 8, GAUGE_ROUNDS = 200 };

static struct stack *ring, *stacks[MAX_STACKS];
static int stack_count;
static int divisor;

static int usage(const char *program)
{
	fprintf(stderr,
		"usage: %s TURNS DIVISOR STACK...\n"
		"Time each case TURNS times on up to %d stacks, with its rounds divided by "
		"DIVISOR.\n"
		"  ring          a bare ring of cache lines\n"
		"  ofi:PROVIDER  a libfabric provider\n"
		"  ucx           UCX (probe-host-ucx)\n"
		"  mpi:FOLDER    a job of probe-host-mpi, which has the same FOLDER\n"
		"Each turn prints \"turn CASE BEFORE AFTER TIME...\", in nanoseconds: the ring's\n"
		"latency before and after it, and each stack's time for a message, or \"-\".\n",
		program, MAX_STACKS);
	return 2;
}

/* Returns 0 unless it is a whole number from 1. */
static int parse_count(const char *text)
{
	char *end;
	long count = strtol(text, &end, 10);

	return *end || count < 1 || count > INT_MAX ? 0 : (int)count;
}

static struct stack *open_stack(const char *word)
{
	if (!strcmp(word, "ring"))
		return ring;
	if (!strncmp(word, "ofi:", 4))
		return ofi_open(word + 4);
	if (!strncmp(word, "mpi:", 4))
		return relay_open(word + 4);
#ifdef WITH_UCX
	if (!strcmp(word, "ucx"))
		return ucx_open();
#endif
	fprintf(stderr, "this probe has no stack %s\n", word);
	exit(2);
}

static double time_scaled(struct stack *stack, const struct test_case *test, int rounds)
{
	return stack->time(stack, test, rounds > divisor ? rounds / divisor : 1);
}

/* The ring's latency shows where the cores are. An interrupt can only add to it. */
static double gauge(void)
{
	double first = time_scaled(ring, &cases[0], GAUGE_ROUNDS);
	double second = time_scaled(ring, &cases[0], GAUGE_ROUNDS);

	return first < second ? first : second;
}

static bool can_run(const struct stack *stack, const struct test_case *test)
{
	return test->size <= stack->max_size && test->window <= stack->max_window;
}

static void take_turn(const struct test_case *test, bool backwards)
{
	double before = gauge(), after, ns[MAX_STACKS] = { 0 };

	for (int step = 0; step < stack_count; step++) {
		int i = backwards ? stack_count - 1 - step : step;

		if (can_run(stacks[i], test))
			ns[i] = time_scaled(stacks[i], test, test->rounds);
	}
	after = gauge();
	if (rank != 0)
		return;
	printf("turn %s %.1f %.1f", test->name, before, after);
	for (int i = 0; i < stack_count; i++) {
		if (can_run(stacks[i], test))
			printf(" %.2f", ns[i]);
		else
			printf(" -");
	}
	printf("\n");
}

int main(int argc, char **argv)
{
	int turns;

	stack_count = argc - 3;
	if (stack_count < 1 || stack_count > MAX_STACKS)
		return usage(argv[0]);
	turns = parse_count(argv[1]);
	divisor = parse_count(argv[2]);
	if (!turns || !divisor)
		return usage(argv[0]);

	ring = ring_create();
	pair_start();
	for (int i = 0; i < stack_count; i++)
		stacks[i] = open_stack(argv[3 + i]);
	/* The cases alternate too, so that each meets every placement that the run meets. */
	for (int turn = 0; turn < turns; turn++) {
		for (int i = 0; i < CASE_COUNT; i++)
			take_turn(&cases[i], turn % 2);
	}
	for (int i = 0; i < stack_count; i++) {
		if (stacks[i]->close)
			stacks[i]->close(stacks[i]);
	}
	return pair_finish();
}
