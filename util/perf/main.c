/* weft-perf: measures latency, bandwidth and message rate over any libfabric provider. */
#include "control.h"
#include "measure.h"
#include "plot.h"
#include "progress.h"
#include "saved.h"
#include "table.h"

#include <string.h>

enum { MOST_WARM_UP = 100 };

static void agree_on_settings(struct options *options, bool client)
{
	struct settings theirs = { 0 };

	control_swap(options->shared.value, theirs.value, SETTING_COUNT);
	if (!client)
		options_adopt(&options->shared, &theirs);
	options_check_memory(options);
	control_swap(NULL, NULL, 0);
}

static void measure(struct traffic *traffic, struct result *result, bool show_progress)
{
	if (show_progress)
		progress_begin();
	if (traffic->link->setting[SET_TEST] == TEST_LATENCY)
		measure_latency(traffic, result);
	else
		measure_stream(traffic, result);
	progress_end();
}

/* An untimed round. It reaches every peer, so that connections are made in it. */
static void warm_up(struct traffic *traffic, size_t size, bool show_progress)
{
	const uint64_t *setting = traffic->link->setting;
	struct result round = { .size = size, .iterations = setting[SET_ITERATIONS] / 10 };

	if (round.iterations > MOST_WARM_UP)
		round.iterations = MOST_WARM_UP;
	round.iterations += setting[SET_PEERS] * setting[SET_CHAIN];
	measure(traffic, &round, show_progress);
}

static void run(struct link *link, struct traffic *traffic)
{
	const struct options *options = link->options;
	bool reports = link->client || !options->local;
	bool table = reports && !(options->json && !strcmp(options->json, "-"));
	bool show_progress = reports && !options->quiet;
	struct result results[MAX_RESULTS] = { 0 };
	size_t count = 0;

	for (size_t size = link->setting[SET_MIN_SIZE]; size <= link->max_size; size *= 2) {
		struct result *result = &results[count++];

		result->size = size;
		result->iterations = link->setting[SET_ITERATIONS];
		warm_up(traffic, size, show_progress);
		/* Only now is the transport known. */
		if (table && count == 1)
			table_print_head(link);
		measure(traffic, result, show_progress);
		if (table)
			table_print_row(link, result);
	}
	if (reports && options->json)
		saved_write(options->json, link, results, count);
}

int main(int argc, char **argv)
{
	static struct link link;
	struct options options;
	struct traffic traffic;
	bool client;

	if (argc > 1 && !strcmp(argv[1], "plot"))
		return plot_main(argc - 1, argv + 1);
	options_parse(&options, argc, argv);
	if (options.host || options.local)
		options_settle(&options.shared);
	options_check_memory(&options);
	if (options.json)
		saved_check_path(options.json);

	client = control_open(&options);
	agree_on_settings(&options, client);
	link_open(&link, &options, client);
	traffic_open(&traffic, &link);
	run(&link, &traffic);
	link_close(&link);
	traffic_close(&traffic);
	control_close();
	return 0;
}
