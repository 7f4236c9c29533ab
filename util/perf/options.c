/* Reads the command line, and checks the settings against each other and the other end's. */
#include "options.h"

#include "fail.h"

#include <config.h>
#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define KIB 1024UL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define DEFAULT_PORT "18516"

enum { VERIFY_MEMORY = 16 * MIB, DEFAULT_WINDOW = 64 };

static const char *const tests[] = { "latency", "bandwidth", "rate", NULL };
static const char *const ops[] = { "send",	   "tagged",	"write", "read",
				   "compare-swap", "fetch-add", NULL };
static const char *const endpoints[] = { "rdm", "msg", "dgram", NULL };
static const char *const waits[] = { "poll", "sleep", NULL };
static const char *const switches[] = { "off", "on", NULL };

/* A setting is one of `words`, or else a number from 1 to `most`. */
static const struct {
	const char *name;
	const char *const *words;
	uint64_t most;
} rules[SETTING_COUNT] = {
	[SET_TEST] = { "the test", tests, TEST_RATE },
	[SET_OP] = { "--op", ops, OP_FETCH_ADD },
	[SET_ENDPOINT] = { "--endpoint", endpoints, ENDPOINT_DGRAM },
	[SET_WAIT] = { "--wait", waits, WAIT_SLEEP },
	[SET_MIN_SIZE] = { "--size", NULL, GIB },
	[SET_MAX_SIZE] = { "--size", NULL, GIB },
	[SET_ITERATIONS] = { "--iterations", NULL, GIB },
	[SET_WINDOW] = { "--window", NULL, 16 * KIB },
	[SET_CHAIN] = { "--chain", NULL, 16 * KIB },
	[SET_PEERS] = { "--peers", NULL, MAX_PEERS },
	[SET_BOTH_WAYS] = { "--both-ways", switches, 1 },
	[SET_VERIFY] = { "--verify", switches, 1 },
	[SET_NO_INJECT] = { "--no-inject", switches, 1 },
};

enum { OPT_WAIT = 256, OPT_PEERS, OPT_NO_INJECT, OPT_PORT, OPT_SOURCE, OPT_TIMEOUT, OPT_VERSION };

static const struct option long_options[] = {
	{ "op", required_argument, NULL, 'o' },
	{ "endpoint", required_argument, NULL, 'e' },
	{ "size", required_argument, NULL, 's' },
	{ "iterations", required_argument, NULL, 'n' },
	{ "window", required_argument, NULL, 'w' },
	{ "chain", required_argument, NULL, 'c' },
	{ "peers", required_argument, NULL, OPT_PEERS },
	{ "both-ways", no_argument, NULL, 'b' },
	{ "wait", required_argument, NULL, OPT_WAIT },
	{ "verify", no_argument, NULL, 'v' },
	{ "no-inject", no_argument, NULL, OPT_NO_INJECT },
	{ "local", no_argument, NULL, 'l' },
	{ "provider", required_argument, NULL, 'p' },
	{ "domain", required_argument, NULL, 'd' },
	{ "memory", required_argument, NULL, 'm' },
	{ "source", required_argument, NULL, OPT_SOURCE },
	{ "port", required_argument, NULL, OPT_PORT },
	{ "timeout", required_argument, NULL, OPT_TIMEOUT },
	{ "json", required_argument, NULL, 'j' },
	{ "quiet", no_argument, NULL, 'q' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, OPT_VERSION },
	{ NULL, 0, NULL, 0 },
};

void options_print_help(void)
{
	puts("usage: weft-perf TEST [OPTION]...           wait for a client\n"
	     "       weft-perf TEST [OPTION]... HOST      measure against the server on HOST\n"
	     "       weft-perf TEST [OPTION]... --local   run both ends on this machine\n"
	     "       weft-perf plot [-o FILE.svg] RUN.json...\n"
	     "TEST is latency, bandwidth or rate.\n"
	     "\n"
	     "What to measure (the server takes these from the client):\n"
	     "  -o, --op OP          send (default), tagged, write, read, compare-swap, fetch-add\n"
	     "  -e, --endpoint TYPE  rdm (default), msg, dgram\n"
	     "  -s, --size SIZE      bytes, such as 8 or 64k; a range, such as 1k:1M; or all\n"
	     "  -n, --iterations N   operations at each size\n"
	     "  -w, --window N       operations in flight (64)\n"
	     "  -c, --chain N        operations chained with FI_MORE (1)\n"
	     "      --peers N        client endpoints, all into one receive context (1)\n"
	     "  -b, --both-ways      the server transmits too\n"
	     "      --wait HOW       poll (default) or sleep\n"
	     "  -v, --verify         check the data\n"
	     "      --no-inject      send short messages with a completion too\n"
	     "\n"
	     "For each end:\n"
	     "  -p, --provider NAME  the libfabric provider (FI_PROVIDER, or else the first)\n"
	     "  -d, --domain NAME    the device\n"
	     "  -m, --memory WHERE   host (default), or a GPU: cuda, cuda:1 and so on\n"
	     "      --source ADDRESS the local address\n"
	     "      --port PORT      the server's TCP port (" DEFAULT_PORT ")\n"
	     "      --timeout S      give up after S seconds in which nothing completes (60)\n"
	     "  -j, --json FILE      save the results; - prints them in place of the table\n"
	     "  -q, --quiet          show no progress\n"
	     "  -h, --help, --version");
}

static uint64_t parse_number(const char *name, const char *text, uint64_t most)
{
	static const struct {
		const char *suffix;
		uint64_t factor;
	} units[] = { { "", 1 },      { "b", 1 },    { "k", KIB },  { "kb", KIB },
		      { "kib", KIB }, { "m", MIB },  { "mb", MIB }, { "mib", MIB },
		      { "g", GIB },   { "gb", GIB }, { "gib", GIB } };
	char *end;
	uint64_t number = strtoull(text, &end, 10);

	for (size_t i = 0; isdigit((unsigned char)*text) && i < sizeof(units) / sizeof(*units); i++)
		if (!strcasecmp(end, units[i].suffix) && number && number <= most / units[i].factor)
			return number * units[i].factor;
	fail_usage("%s takes a whole number from 1 to %" PRIu64 ", not '%s'", name, most, text);
}

static uint64_t parse_word(const char *name, const char *text, const char *const *words)
{
	char choices[128] = "";

	for (size_t i = 0; words[i]; i++) {
		size_t used = strlen(choices);
		const char *joint = words[i + 1] ? ", " : " or ";

		if (!strcasecmp(text, words[i]))
			return i;
		snprintf(choices + used, sizeof(choices) - used, "%s%s", i ? joint : "", words[i]);
	}
	fail_usage("%s must be %s, not '%s'", name, choices, text);
}

static void set(struct settings *settings, enum setting which, const char *text)
{
	if (rules[which].words)
		settings->value[which] = parse_word(rules[which].name, text, rules[which].words);
	else
		settings->value[which] = parse_number(rules[which].name, text, rules[which].most);
	settings->given |= 1U << which;
}

static void set_sizes(struct settings *settings, char *text)
{
	char *colon = strchr(text, ':');

	if (!strcasecmp(text, "all")) {
		set(settings, SET_MIN_SIZE, "1");
		set(settings, SET_MAX_SIZE, "4M");
		return;
	}
	if (colon)
		*colon = '\0';
	set(settings, SET_MIN_SIZE, text);
	set(settings, SET_MAX_SIZE, colon ? colon + 1 : text);
}

static int parse_memory(const char *text)
{
	const char *number;
	char *end;
	unsigned long gpu;

	if (!strcasecmp(text, "host"))
		return MEMORY_HOST;
	if (!strcasecmp(text, "cuda"))
		return 0;
	number = strncasecmp(text, "cuda:", strlen("cuda:")) ? "" : text + strlen("cuda:");
	gpu = strtoul(number, &end, 10);
	if (!isdigit((unsigned char)*number) || *end || gpu > INT16_MAX)
		fail_usage("--memory must be host, cuda or cuda:NUMBER, not '%s'", text);
	return (int)gpu;
}

static void take_option(struct options *options, int option, char *text)
{
	struct settings *shared = &options->shared;

	switch (option) {
	case 'o':
		set(shared, SET_OP, text);
		break;
	case 'e':
		set(shared, SET_ENDPOINT, text);
		break;
	case 's':
		set_sizes(shared, text);
		break;
	case 'n':
		set(shared, SET_ITERATIONS, text);
		break;
	case 'w':
		set(shared, SET_WINDOW, text);
		break;
	case 'c':
		set(shared, SET_CHAIN, text);
		break;
	case OPT_PEERS:
		set(shared, SET_PEERS, text);
		break;
	case OPT_WAIT:
		set(shared, SET_WAIT, text);
		break;
	case 'b':
		set(shared, SET_BOTH_WAYS, "on");
		break;
	case 'v':
		set(shared, SET_VERIFY, "on");
		break;
	case OPT_NO_INJECT:
		set(shared, SET_NO_INJECT, "on");
		break;
	case 'l':
		options->local = true;
		break;
	case 'p':
		options->provider = text;
		break;
	case 'd':
		options->domain = text;
		break;
	case 'm':
		options->gpu = parse_memory(text);
		break;
	case OPT_SOURCE:
		options->source = text;
		break;
	case OPT_PORT:
		parse_number("--port", text, UINT16_MAX);
		options->port = text;
		break;
	case OPT_TIMEOUT:
		options->timeout = parse_number("--timeout", text, 86400);
		break;
	case 'j':
		options->json = text;
		break;
	case 'q':
		options->quiet = true;
		break;
	case OPT_VERSION:
		puts("weft-perf " PACKAGE_VERSION);
		exit(0);
	default:
		options_print_help();
		exit(0);
	}
}

void options_parse(struct options *options, int argc, char **argv)
{
	int option;

	*options = (struct options){ .port = DEFAULT_PORT, .gpu = MEMORY_HOST, .timeout = 60 };
	while ((option = getopt_long(argc, argv, ":o:e:s:n:w:c:bvlp:d:m:j:qh", long_options,
				     NULL)) >= 0) {
		if (option == ':' || option == '?')
			fail_option(option, argv);
		take_option(options, option, optarg);
	}
	if (optind == argc)
		fail_usage("name a test: latency, bandwidth or rate (see weft-perf --help)");
	set(&options->shared, SET_TEST, argv[optind++]);
	if (optind < argc)
		options->host = argv[optind++];
	if (optind < argc)
		fail_usage("unexpected '%s' after the host (see weft-perf --help)", argv[optind]);
	if (options->host && options->local)
		fail_usage("give either --local or a host ('%s'), not both", options->host);
}

static void set_default(struct settings *settings, enum setting which, uint64_t value)
{
	if (!(settings->given & 1U << which))
		settings->value[which] = value;
}

static uint64_t default_window(const uint64_t *value)
{
	uint64_t window = DEFAULT_WINDOW;

	if (value[SET_TEST] == TEST_LATENCY)
		return 1;
	/* Verification gives each operation in flight a buffer of its own. */
	while (value[SET_VERIFY] && window > 1 && window * value[SET_MAX_SIZE] > VERIFY_MEMORY)
		window /= 2;
	return window < value[SET_CHAIN] ? value[SET_CHAIN] : window;
}

static void check(const uint64_t *value)
{
	bool latency = value[SET_TEST] == TEST_LATENCY;
	enum op op = value[SET_OP];

	if (value[SET_MIN_SIZE] > value[SET_MAX_SIZE])
		fail_usage("--size takes the smaller size first");
	if (op_is_atomic(op) && !latency)
		fail_usage("--op %s goes with the latency test only", ops[op]);
	if (op_is_atomic(op) && (value[SET_MIN_SIZE] != 8 || value[SET_MAX_SIZE] != 8))
		fail_usage("--op %s works on 8 bytes; leave out --size", ops[op]);
	if (value[SET_ENDPOINT] == ENDPOINT_DGRAM && op != OP_SEND)
		fail_usage("--endpoint dgram goes with --op send only");
	for (enum setting which = SET_WINDOW; latency && which <= SET_BOTH_WAYS; which++)
		if (value[which] != (which != SET_BOTH_WAYS))
			fail_usage("%s goes with the bandwidth and rate tests only",
				   rules[which].name);
	if (value[SET_CHAIN] > value[SET_WINDOW])
		fail_usage("--chain %" PRIu64 " does not fit in --window %" PRIu64,
			   value[SET_CHAIN], value[SET_WINDOW]);
	if (value[SET_PEERS] > 1 && (value[SET_BOTH_WAYS] || !op_is_message(op)))
		fail_usage("--peers goes with one-way --op send or tagged only");
}

void options_settle(struct settings *settings)
{
	const uint64_t *value = settings->value;
	uint64_t size = value[SET_TEST] == TEST_BANDWIDTH ? 64 * KIB : 8;

	if (value[SET_ENDPOINT] == ENDPOINT_DGRAM && size > KIB)
		size = KIB;
	set_default(settings, SET_MIN_SIZE, op_is_atomic(value[SET_OP]) ? 8 : size);
	set_default(settings, SET_MAX_SIZE, op_is_atomic(value[SET_OP]) ? 8 : size);
	set_default(settings, SET_ITERATIONS, value[SET_TEST] == TEST_RATE ? 100000 : 1000);
	set_default(settings, SET_CHAIN, 1);
	set_default(settings, SET_PEERS, 1);
	set_default(settings, SET_WINDOW, default_window(value));
	check(value);
}

void options_check_memory(const struct options *options)
{
	if (options->gpu != MEMORY_HOST && op_is_atomic(options->shared.value[SET_OP]))
		fail_usage("--op %s goes with --memory host only",
			   options_word(&options->shared, SET_OP));
}

void options_adopt(struct settings *server, const struct settings *client)
{
	for (enum setting which = 0; which < SETTING_COUNT; which++) {
		uint64_t ours = server->value[which], theirs = client->value[which];

		if (theirs > rules[which].most || (!rules[which].words && !theirs))
			fail("the client sent a senseless value for %s", rules[which].name);
		if (!(server->given & 1U << which) || ours == theirs)
			continue;
		if (rules[which].words)
			fail("the two ends disagree: %s is %s on the server and %s on the client",
			     rules[which].name, options_word(server, which),
			     options_word(client, which));
		fail("the two ends disagree: %s is %" PRIu64 " on the server and %" PRIu64
		     " on the client",
		     rules[which].name, ours, theirs);
	}
	*server = *client;
	check(server->value);
}

const char *options_word(const struct settings *settings, enum setting which)
{
	return rules[which].words[settings->value[which]];
}
