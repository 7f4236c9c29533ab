/*
 * The cases in which sender and receiver share one process. Posting and reaping are counted, on
 * both sides; the wait for the device between them is not.
 */
#include "probe.h"

#include <string.h>

enum { ROUNDS = 32, WARM_ROUNDS = 8, SINGLES = 256, SINGLE_WAIT_US = 20000, POLLS = 1024 };
enum { UNEXPECTED = 10000, OTHER_TAGS = 1 << 20 };

enum shape { BURSTS, CHAINS, ONE_BY_ONE, EMPTY_POLLS };
enum backlog { NO_BACKLOG, PARKED_RECEIVES, UNEXPECTED_MESSAGES };

static const struct pair_case {
	const char *name;
	enum shape shape;
	enum op op;
	enum backlog backlog;
} cases[] = {
	{ "inject", BURSTS, INJECT, NO_BACKLOG },
	{ "send", BURSTS, SEND, NO_BACKLOG },
	{ "write", BURSTS, WRITE, NO_BACKLOG },
	{ "fetch-add", BURSTS, FETCH_ADD, NO_BACKLOG },
	{ "inject-behind-1000", BURSTS, INJECT, PARKED_RECEIVES },
	{ "inject-single", ONE_BY_ONE, INJECT, NO_BACKLOG },
	{ "send-chained", CHAINS, SEND, NO_BACKLOG },
	{ "write-chained", CHAINS, WRITE, NO_BACKLOG },
	{ "empty-poll", EMPTY_POLLS, INJECT, NO_BACKLOG },
	{ "inject-beside-10000", BURSTS, INJECT, UNEXPECTED_MESSAGES },
	{ "empty-poll-beside-10000", EMPTY_POLLS, INJECT, UNEXPECTED_MESSAGES },
};

uint64_t mem[BUFFER_KINDS][BURST];

static void run_round(const struct stack *stack, void (*post)(enum op), enum op op, int count)
{
	static uint64_t stamp;
	uint64_t before = mem[TARGET][0];

	mem[SOURCE][0] = op == FETCH_ADD ? 1 : ++stamp;
	CALLGRIND_TOGGLE_COLLECT;
	post(op);
	CALLGRIND_TOGGLE_COLLECT;
	usleep(count == 1 ? SINGLE_WAIT_US : DEVICE_WAIT_US);
	CALLGRIND_TOGGLE_COLLECT;
	stack->reap(op == INJECT ? 0 : count, op <= SEND ? count : 0);
	CALLGRIND_TOGGLE_COLLECT;
	if (op == FETCH_ADD)
		MUST(mem[FETCHED][0] != before || mem[TARGET][0] != before + 1);
	else
		MUST(mem[op == WRITE ? TARGET : RECEIVED][0] != stamp);
}

static void measure_rounds(const struct stack *stack, const struct pair_case *what,
			   void (*post)(enum op), int rounds, int count)
{
	for (int round = -WARM_ROUNDS; round < rounds; round++) {
		if (round == 0)
			meter_start();
		run_round(stack, post, what->op, count);
	}
	meter_stop(what->name, rounds * count);
}

static void measure_empty_polls(const struct stack *stack, const struct pair_case *what)
{
	run_round(stack, stack->post_burst, INJECT, BURST);
	usleep(DEVICE_WAIT_US);
	stack->poll_empty(POLLS);
	meter_start();
	CALLGRIND_TOGGLE_COLLECT;
	stack->poll_empty(POLLS);
	CALLGRIND_TOGGLE_COLLECT;
	meter_stop(what->name, POLLS);
}

/* Sends `count` empty messages, tagged upwards from OTHER_TAGS, until `matches` have matched. */
static void send_others(const struct node_ops *nodes, int count, int matches)
{
	for (int sent = 0; sent < count || matches > 0;) {
		if (sent < count && nodes->send(0, 0, mem[SOURCE], 0, OTHER_TAGS + sent))
			sent++;
		nodes->poll(0);
		matches -= nodes->poll(1);
	}
}

static void set_backlog(const struct node_ops *nodes, enum backlog wanted)
{
	static enum backlog current;

	if (wanted == current)
		return;
	/* The cases with unexpected messages come last, so those are never cleared. */
	if (current == PARKED_RECEIVES)
		send_others(nodes, MAX_PARKED, MAX_PARKED);
	if (wanted == PARKED_RECEIVES) {
		for (int i = 0; i < MAX_PARKED; i++)
			nodes->receive(1, NULL, 0, OTHER_TAGS + i);
	} else if (wanted == UNEXPECTED_MESSAGES) {
		/* Messages keep their order: when the last one matches, the rest are queued. */
		nodes->receive(1, NULL, 0, OTHER_TAGS + UNEXPECTED);
		send_others(nodes, UNEXPECTED + 1, 1);
	}
	current = wanted;
}

static void measure(const struct stack *stack, const struct pair_case *what)
{
	set_backlog(stack->nodes, what->backlog);
	switch (what->shape) {
	case BURSTS:
		measure_rounds(stack, what, stack->post_burst, ROUNDS, BURST);
		break;
	case CHAINS:
		measure_rounds(stack, what, stack->post_chain, ROUNDS, BURST);
		break;
	case ONE_BY_ONE:
		measure_rounds(stack, what, stack->post_one, SINGLES, 1);
		break;
	case EMPTY_POLLS:
		measure_empty_polls(stack, what);
		break;
	}
}

static bool can_run(const struct stack *stack, const struct pair_case *what)
{
	return what->op <= stack->last_op && (what->shape != CHAINS || stack->post_chain) &&
	       (what->backlog == NO_BACKLOG || stack->nodes);
}

static size_t find_case(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		if (!strcmp(cases[i].name, name))
			return i;
	fprintf(stderr, "no case is named %s; choose from:", name);
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		fprintf(stderr, " %s", cases[i].name);
	fputc('\n', stderr);
	exit(2);
}

void pair_run(const struct stack *stack, char **names, int name_count)
{
	bool named[COUNT_OF(cases)] = { false };

	for (int i = 0; i < name_count; i++)
		named[find_case(names[i])] = true;
	stack->open_pair();
	CALLGRIND_START_INSTRUMENTATION;
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		if ((named[i] || !name_count) && can_run(stack, &cases[i]))
			measure(stack, &cases[i]);
}
