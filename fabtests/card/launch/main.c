/* with-card: reads the command line, and starts a run or acts on the one that it is in. */
#include <arpa/inet.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include "base/client.h"
#include "base/settings.h"
#include "cm/message.h"
#include "launch/launch.h"
#include "nic/port.h"

static const char usage[] =
	"usage: with-card [OPTION]... COMMAND [ARGUMENT]...\n"
	"Runs COMMAND on the real libmlx5, over a model of a ConnectX card at 192.0.2.1.\n"
	"\n"
	"  --hosts N            model N hosts (1)\n"
	"  --ports N            give each host N ports (1)\n"
	"  --no-srq             have no shared receive queues\n"
	"  --no-windows         have no memory windows\n"
	"  --no-last-request    never say that a queue pair has done with its SRQ\n"
	"  --few-registers      have doorbell registers for only two thread domains\n"
	"  --deaf-registers     ignore the doorbells of thread domains\n"
	"  --ece N              give the cards of the first N hosts ECE (0)\n"
	"  --reorder            delay and reorder what a card may\n"
	"  --lose PERCENT       lose so many of the connection messages\n"
	"  --lose-rtu[=N]       lose the first N copies of each ready-to-use message (1)\n"
	"  --resend-ms N        repeat a lost connection message after so long (4300)\n"
	"  --seed N             seed the model's random choices (1)\n"
	"  --trace              print each work request, and what came of it\n"
	"\n"
	"Within a run:\n"
	"  --host N COMMAND...  run COMMAND on host N; the first is 0\n"
	"  --link-down ADDRESS  cut the link of the port with that address\n"
	"  --link-up ADDRESS    mend it\n"
	"  --reroute ADDRESS    change the path to that port, and tell nobody\n"
	"  --counts[=PID]       print the card's counts, and the memory pinned (by PID)\n";

static const struct option options[] = {
	{ "hosts", required_argument, NULL, 'H' },
	{ "ports", required_argument, NULL, 'p' },
	{ "no-srq", no_argument, NULL, 'q' },
	{ "no-windows", no_argument, NULL, 'w' },
	{ "reorder", no_argument, NULL, 'o' },
	{ "lose", required_argument, NULL, 'l' },
	{ "lose-rtu", optional_argument, NULL, 'r' },
	{ "resend-ms", required_argument, NULL, 'm' },
	{ "seed", required_argument, NULL, 's' },
	{ "trace", no_argument, NULL, 't' },
	{ "host", required_argument, NULL, 'n' },
	{ "link-down", required_argument, NULL, 'd' },
	{ "link-up", required_argument, NULL, 'u' },
	{ "counts", optional_argument, NULL, 'c' },
	{ "few-registers", no_argument, NULL, 'f' },
	{ "deaf-registers", no_argument, NULL, 'e' },
	{ "ece", required_argument, NULL, 'E' },
	{ "reroute", required_argument, NULL, 'R' },
	{ "no-last-request", no_argument, NULL, 'L' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

struct settings settings = { .hosts = 1, .host_ports = 1, .resend_ms = 4300, .seed = 1 };

static unsigned int number(const char *option, unsigned int least, unsigned int most)
{
	char *end;
	unsigned long value = strtoul(optarg, &end, 10);

	if (end == optarg || *end || value < least || value > most)
		errx(STATUS_USAGE, "--%s takes a number from %u to %u, not '%s'", option, least,
		     most, optarg);
	return value;
}

static unsigned int lid_of_argument(void)
{
	union address address = { .any.sa_family = AF_INET };

	if (!inet_pton(AF_INET, optarg, &address.in.sin_addr) || !address_lid(&address))
		errx(STATUS_USAGE, "'%s' is not a port's address, such as 192.0.2.1", optarg);
	return address_lid(&address);
}

static _Noreturn void ask_card(enum card_call call, uint64_t argument)
{
	struct card_request request = { .call = call, .argument = argument };
	struct answer answer;
	int error = client_call(&request, 0, &answer);

	if (error == ENOENT)
		errx(STATUS_USAGE, "no port has the address %s; see --hosts and --ports", optarg);
	if (error)
		errx(STATUS_USAGE, "no card answers; this option is for use within a run");
	fwrite(answer.reply.data, 1, answer.length, stdout);
	exit(0);
}

static _Noreturn void run_on_host(unsigned int host, char **command)
{
	char text[16];

	if (!sysfs_choose_host(host))
		errx(STATUS_USAGE, "there is no host %u; use --host within a run with --hosts %u",
		     host, host + 1);
	snprintf(text, sizeof(text), "%u", host);
	setenv(CARD_HOST_VARIABLE, text, 1);
	execute(command);
}

static void take_option(int option, const char *name)
{
	switch (option) {
	case 'H':
		settings.hosts = number(name, 1, LID_MAX);
		break;
	case 'p':
		settings.host_ports = number(name, 1, HOST_PORTS_MAX);
		break;
	case 'q':
		settings.no_srq = true;
		break;
	case 'w':
		settings.no_windows = true;
		break;
	case 'L':
		settings.no_last_request = true;
		break;
	case 'f':
		settings.few_registers = true;
		break;
	case 'e':
		settings.deaf_registers = true;
		break;
	case 'o':
		settings.reorder = true;
		break;
	case 'l':
		settings.lose_percent = number(name, 0, 100);
		break;
	case 'r':
		settings.lost_rtus = optarg ? number(name, 1, MESSAGE_TRIES) : 1;
		break;
	case 'm':
		settings.resend_ms = number(name, 1, 1000000);
		break;
	case 's':
		settings.seed = number(name, 0, UINT32_MAX);
		break;
	case 't':
		settings.trace = true;
		break;
	case 'E':
		settings.ece_hosts = number(name, 0, LID_MAX);
		break;
	case 'R':
		ask_card(CARD_REROUTE, lid_of_argument());
	case 'd':
		ask_card(CARD_LINK_DOWN, lid_of_argument());
	case 'u':
		ask_card(CARD_LINK_UP, lid_of_argument());
	case 'c':
		ask_card(CARD_COUNTS, optarg ? number(name, 1, INT32_MAX) : 0);
	case 'h':
		fputs(usage, stdout);
		exit(0);
	default:
		errx(STATUS_USAGE, "--help lists the options");
	}
}

int main(int argc, char **argv)
{
	int option, index = 0, host = -1;

	while ((option = getopt_long(argc, argv, "+", options, &index)) != -1) {
		if (option == 'n')
			host = number("host", 0, LID_MAX - 1);
		else
			take_option(option, options[index].name);
	}
	if (optind == argc)
		errx(STATUS_USAGE, "no command was given; --help tells more");
	if (host >= 0)
		run_on_host(host, argv + optind);
	if (settings.hosts * settings.host_ports > LID_MAX)
		errx(STATUS_USAGE, "the subnet has room for %u ports, not %u", LID_MAX,
		     settings.hosts * settings.host_ports);
	srandom(settings.seed);
	ports_create();
	isolate();
	sysfs_create();
	return run(argv + optind);
}
