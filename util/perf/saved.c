/* Writes the JSON of a run. */
#include "saved.h"

#include "fail.h"
#include "text.h"

#include <config.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* JSON holds only Unicode, but a device's name may be any bytes. */
static json_t *describe_name(const char *name)
{
	char *text = text_repair(name);
	json_t *string = json_string(text);

	free(text);
	return string;
}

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
	const char *transport = link_transport(link);
	json_t *run = json_object();

	json_object_set_new(run, "format", json_string(SAVED_FORMAT));
	json_object_set_new(run, "version", json_integer(SAVED_VERSION));
	json_object_set_new(run, "release", json_string(PACKAGE_VERSION));
	json_object_set_new(run, "libfabric",
			    json_sprintf("%u.%u", FI_MAJOR(fi_version()), FI_MINOR(fi_version())));
	json_object_set_new(run, "provider", describe_name(link->info->fabric_attr->prov_name));
	json_object_set_new(run, "domain", describe_name(link->info->domain_attr->name));
	if (transport)
		json_object_set_new(run, "transport", json_string(transport));
	if (link_is_on_gpu(link))
		json_object_set_new(run, "memory", json_sprintf("cuda:%d", link->memory.gpu));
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
