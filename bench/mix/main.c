/* The cases of the mix. Each makes one callgrind dump, named CASE/OPERATIONS. */
#include "mix.h"

#include <string.h>

enum { WARM_ROUNDS = 4, ROUNDS = 16 };

static const struct mix mixes[] = {
	{ "send-8", SEND, 8, 16 },
	{ "send-8-alone", SEND, 8, 1 },
	{ "send-512", SEND, 512, 16 },
	{ "send-2k", SEND, 2048, 16 },
	{ "send-8k", SEND, 8000, 8 },
	{ "send-256k", SEND, MAX_SIZE, 2 },
	{ "unexpected-8", UNEXPECTED, 8, 16 },
	{ "put-8", PUT, 8, 16 },
	{ "put-16k", PUT, 16384, 8 },
	{ "get-8", GET, 8, 16 },
	{ "get-16k", GET, 16384, 8 },
	{ "add", ADD, 8, 16 },
	{ "cswap", CSWAP, 8, 16 },
};

#define MIXES_END (mixes + sizeof(mixes) / sizeof(mixes[0]))

char *source, *sink, *target;
uint64_t compare;
int outstanding;

static void run_round(const struct stack *stack, const struct mix *mix)
{
	static uint64_t stamp;
	size_t last = (mix->burst - 1) * mix->size;
	uint64_t *from = (uint64_t *)((mix->op == GET ? target : source) + last);
	uint64_t *to = (uint64_t *)((mix->op == PUT || mix->op >= ADD ? target : sink) + last);
	uint64_t expected = (*from = ++stamp) + (mix->op == ADD ? *to : 0);

	compare = *to;
	CALLGRIND_TOGGLE_COLLECT;
	for (int i = 0; mix->op == SEND && i < mix->burst; i++)
		stack->receive(mix, i);
	for (int i = 0; i < mix->burst; i++)
		stack->transmit(mix, i);
	stack->flush(mix);
	wait_for_device();
	if (mix->op == UNEXPECTED) {
		stack->poll();
		for (int i = 0; i < mix->burst; i++)
			stack->receive(mix, i);
	}
	while (outstanding)
		if (!stack->poll())
			wait_for_device();
	CALLGRIND_TOGGLE_COLLECT;
	MUST(*to != expected);
}

static void measure(const struct stack *stack, const struct mix *mix)
{
	char label[64];

	for (int round = -WARM_ROUNDS; round < ROUNDS; round++) {
		if (round == 0)
			CALLGRIND_ZERO_STATS;
		run_round(stack, mix);
	}
	snprintf(label, sizeof(label), "%s/%d", mix->name, mix->burst * ROUNDS);
	CALLGRIND_DUMP_STATS_AT(label);
}

static _Noreturn void usage(const char *program)
{
	fprintf(stderr,
		"usage: %s STACK [CASE]...\n"
		"STACK is mpi or shmem (probe-mix; set FI_PROVIDER) or ucx (probe-mix-ucx).\n"
		"Run it under valgrind --tool=callgrind --instr-atstart=no --collect-atstart=no.\n"
		"The cases are:",
		program);
	for (const struct mix *mix = mixes; mix < MIXES_END; mix++)
		fprintf(stderr, " %s", mix->name);
	fputc('\n', stderr);
	exit(2);
}

/* A bit for each case that is to run. */
static unsigned int choose(int argc, char **argv)
{
	unsigned int chosen = 0;

	for (int i = 2; i < argc; i++) {
		const struct mix *mix = mixes;

		while (mix < MIXES_END && strcmp(mix->name, argv[i]))
			mix++;
		if (mix == MIXES_END)
			usage(argv[0]);
		chosen |= 1U << (mix - mixes);
	}
	return chosen ?: ~0U;
}

int main(int argc, char **argv)
{
	unsigned int chosen = choose(argc, argv);
	struct stack stack;

	setvbuf(stdout, NULL, _IOLBF, 0);
	MUST(!(source = aligned_alloc(4096, 3 * AREA_SIZE)));
	memset(source, 0, 3 * AREA_SIZE);
	sink = source + AREA_SIZE;
	target = sink + AREA_SIZE;
	if (argc < 2 || !stack_open(&stack, argv[1]))
		usage(argv[0]);
	CALLGRIND_START_INSTRUMENTATION;
	for (const struct mix *mix = mixes; mix < MIXES_END; mix++)
		if (chosen >> (mix - mixes) & 1 && (stack.has_messages || mix->op > UNEXPECTED))
			measure(&stack, mix);
	/* The objects are still open, and not every stack's exit handlers can bear that. */
	_exit(0);
}
