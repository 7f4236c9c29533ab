/* The command line of a probe. Figures go to standard output as "NAME VALUE" lines. */
#include "crowd.h"
#include "probe.h"

#include <string.h>

static int usage(const char *program)
{
	fprintf(stderr,
		"usage: %s STACK COMMAND\n"
		"STACK is raw (probe-raw), msg or rdm (probe-ofi; set FI_PROVIDER) or ucx "
		"(probe-ucx).\n"
		"rdm-shm-{sender,receiver}[-neighbour] is rdm with shared memory at only that "
		"end.\n"
		"  cost [CASE...]   make one callgrind dump, named CASE/OPERATIONS, for each case\n"
		"  posts [CASE...]  count posts and signalled requests for each operation\n"
		"  peers [MOST]     start-up time, then memory and cost at 1, 32 and 256 peers\n"
		"  flood            memory held by 100,000 unexpected messages of 1 KiB\n"
		"peers and flood need a stack with tags: rdm or ucx. For instruction counts, run "
		"under\n"
		"valgrind --tool=callgrind --instr-atstart=no --collect-atstart=no.\n",
		program);
	return 2;
}

int main(int argc, char **argv)
{
	const struct stack *stack = argc >= 3 ? stack_find(argv[1]) : NULL;
	const char *command;

	if (!stack)
		return usage(argv[0]);
	command = argv[2];
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (!strcmp(command, "cost")) {
		pair_run(stack, argv + 3, argc - 3);
	} else if (!strcmp(command, "posts")) {
		meter_count_posts();
		pair_run(stack, argv + 3, argc - 3);
	} else if (stack->nodes && !strcmp(command, "peers")) {
		crowd_spawn(argv, CROWD_LEAN);
		hub_run_peers(stack->nodes, argc > 3 ? (int)strtol(argv[3], NULL, 10) : MAX_NODES);
		crowd_dismiss();
	} else if (stack->nodes && !strcmp(command, "flood")) {
		crowd_spawn(argv, CROWD_PLAIN);
		hub_run_flood(stack->nodes);
		crowd_dismiss();
	} else if (stack->nodes &&
		   (!strcmp(command, CROWD_LEAN) || !strcmp(command, CROWD_PLAIN))) {
		crowd_serve(stack->nodes, !strcmp(command, CROWD_LEAN));
	} else {
		return usage(argv[0]);
	}
	/* The objects are still open, and not every stack's exit handlers can bear that. */
	_exit(0);
}
