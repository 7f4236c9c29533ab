/* The command line of probe-card. */
#include "card.h"

#include <string.h>

static _Noreturn void usage(void)
{
	fputs("usage: probe-card COMMAND, in the build folder and under " WITH_CARD "\n"
	      "  traffic            requests, doorbells and system calls for each message\n"
	      "  rounds PEERS       go three times round 325 peers or more, and measure memory\n"
	      "  idle PEERS         under callgrind: dump a message's cost beside idle peers\n"
	      "  storm RANKS HOSTS  connect all ranks at once; give with-card the same --hosts\n",
	      stderr);
	exit(2);
}

static int number(const char *text, long least)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (end == text || *end || value < least || value > 1000000)
		usage();
	return (int)value;
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc == 2 && !strcmp(command, "traffic"))
		traffic_run();
	else if (argc == 3 && !strcmp(command, "rounds"))
		hub_run_rounds(argv[0], number(argv[2], 325));
	else if (argc == 3 && !strcmp(command, "idle"))
		hub_run_cost(argv[0], number(argv[2], 0));
	else if (argc == 2 && !strcmp(command, "crowd"))
		crowd_run();
	else if (argc == 4 && !strcmp(command, "storm"))
		storm_run(argv[0], number(argv[2], 2), number(argv[3], 1));
	else if (argc == 3 && !strcmp(command, "rank"))
		storm_run_rank(number(argv[2], 0));
	else
		usage();
	/* Closing thousands of connections in good order would only take time. */
	_exit(0);
}
