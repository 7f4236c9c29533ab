/* Writes and reads the JSON of a run. */
#include "saved.h"

#include "fail.h"

#include <config.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <string.h>
#include <unistd.h>

#define FORMAT "weft-perf"

/* Raised when a field goes or changes its meaning, and not when one is added. */
enum { FORMAT_VERSION = 1 };

static const struct {
	const char *test, *figure;
} main_figures[] = {
	[TEST_LATENCY] = { "latency", "median_us" },
	[TEST_BANDWIDTH] = { "bandwidth", "average_bytes_per_s" },
	[TEST_RATE] = { "rate", "messages_per_s" },
};

static json_t *describe_result(const struct link *link, const struct result *result)
{
	double size = (double)result->size;
	json_t *row = json_pack("{sI sI}", "bytes", (json_int_t)result->size, "iterations",
				(json_int_t)result->iterations);

	if (link->setting[SET_TEST] == TEST_LATENCY)
		json_object_update_new(row, json_pack("{sf sf sf sf}", "min_us", result->min,
						      "median_us", result->median, "p99_us",
						      result->p99, "max_us", result->max));
	else
		json_object_update_new(
			row, json_pack("{sf sf sf}", "peak_bytes_per_s", result->peak_rate * size,
				       "average_bytes_per_s", result->average_rate * size,
				       "messages_per_s", result->average_rate));
	json_object_set_new(row, "client_cpu_percent", json_real(result->client_cpu));
	json_object_set_new(row, "server_cpu_percent", json_real(result->server_cpu));
	return row;
}

static json_t *describe_run(const struct link *link)
{
	const struct settings *shared = &link->options->shared;
	const uint64_t *setting = link->setting;
	json_t *run = json_object();

	json_object_set_new(run, "format", json_string(FORMAT));
	json_object_set_new(run, "version", json_integer(FORMAT_VERSION));
	json_object_set_new(run, "release", json_string(PACKAGE_VERSION));
	json_object_set_new(run, "libfabric",
			    json_sprintf("%u.%u", FI_MAJOR(fi_version()), FI_MINOR(fi_version())));
	json_object_set_new(run, "provider", json_string(link->info->fabric_attr->prov_name));
	json_object_set_new(run, "domain", json_string(link->info->domain_attr->name));
	json_object_set_new(run, "test", json_string(options_word(shared, SET_TEST)));
	json_object_set_new(run, "op", json_string(options_word(shared, SET_OP)));
	json_object_set_new(run, "endpoint", json_string(options_word(shared, SET_ENDPOINT)));
	json_object_set_new(run, "wait", json_string(options_word(shared, SET_WAIT)));
	json_object_set_new(run, "window", json_integer((json_int_t)setting[SET_WINDOW]));
	json_object_set_new(run, "chain", json_integer((json_int_t)setting[SET_CHAIN]));
	json_object_set_new(run, "peers", json_integer((json_int_t)setting[SET_PEERS]));
	json_object_set_new(run, "both_ways", json_boolean(setting[SET_BOTH_WAYS]));
	json_object_set_new(run, "no_inject", json_boolean(setting[SET_NO_INJECT]));
	json_object_set_new(run, "verified",
			    json_boolean(setting[SET_VERIFY] || op_is_atomic(setting[SET_OP])));
	return run;
}

void saved_check_path(const char *path)
{
	int fd;

	if (!strcmp(path, "-") || !access(path, W_OK))
		return;
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0666);
	if (fd < 0)
		fail("cannot write %s: %s", path, strerror(errno == EEXIST ? EACCES : errno));
	close(fd);
	unlink(path);
}

void saved_write(const char *path, const struct link *link, const struct result *results,
		 size_t count)
{
	FILE *file = strcmp(path, "-") ? fopen(path, "w") : stdout;
	json_t *run = describe_run(link), *rows = json_array();

	for (size_t i = 0; i < count; i++)
		json_array_append_new(rows, describe_result(link, &results[i]));
	json_object_set_new(run, "results", rows);
	if (!file || json_dumpf(run, file, JSON_INDENT(2) | JSON_REAL_PRECISION(7)) ||
	    fputc('\n', file) < 0 || (file == stdout ? fflush(file) : fclose(file)))
		fail("cannot write %s: %s", path, strerror(errno));
	json_decref(run);
}

static void read_points(const char *path, json_t *rows, struct curve *curve)
{
	const char *figure = main_figures[curve->test].figure;

	curve->count = json_array_size(rows);
	if (!curve->count || curve->count > MAX_RESULTS)
		fail("%s must have from 1 to %d results", path, MAX_RESULTS);
	for (size_t i = 0; i < curve->count; i++) {
		struct point *point = &curve->points[i];

		if (json_unpack(json_array_get(rows, i), "{sF sF}", "bytes", &point->size, figure,
				&point->value) ||
		    point->size < 1 || point->size > 1e15 || point->value < 1e-6 ||
		    point->value > 1e15)
			fail("%s: result %zu has no usable \"bytes\" and \"%s\"", path, i + 1,
			     figure);
	}
}

void saved_read(const char *path, struct curve *curve)
{
	const char *format, *test, *provider, *op, *endpoint, *slash = strrchr(path, '/');
	json_error_t error;
	json_t *run = json_load_file(path, 0, &error), *rows;
	int version;

	if (!run)
		fail("cannot read %s as JSON: %s", path, error.text);
	if (json_unpack(run, "{ss si}", "format", &format, "version", &version) ||
	    strcmp(format, FORMAT) != 0)
		fail("%s was not saved by weft-perf --json", path);
	if (version != FORMAT_VERSION)
		fail("%s has format version %d, and this weft-perf reads version %d", path, version,
		     FORMAT_VERSION);
	if (json_unpack_ex(run, &error, 0, "{ss ss ss ss so}", "test", &test, "provider", &provider,
			   "op", &op, "endpoint", &endpoint, "results", &rows))
		fail("%s is damaged: %s", path, error.text);
	for (curve->test = 0; strcmp(test, main_figures[curve->test].test) != 0; curve->test++)
		if (curve->test == TEST_RATE)
			fail("%s holds an unknown test, '%s'", path, test);
	snprintf(curve->label, sizeof(curve->label), "%s: %s, %s, %s", slash ? slash + 1 : path,
		 provider, endpoint, op);
	read_points(path, rows, curve);
	json_decref(run);
}
