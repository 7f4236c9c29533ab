/* Takes what a plot needs from the JSON of a run. */
#include "curve.h"

#include "fail.h"
#include "saved.h"
#include "text.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BYTE_ORDER_MARK u8"\ufeff"

enum { LONGEST_FILE = 1 << 20 };

static const struct {
	const char *test, *figure;
} main_figures[] = {
	[TEST_LATENCY] = { "latency", "median_us" },
	[TEST_BANDWIDTH] = { "bandwidth", "average_bytes_per_s" },
	[TEST_RATE] = { "rate", "messages_per_s" },
};

static char *read_text(const char *path)
{
	char *bytes = must_allocate(LONGEST_FILE, 1), *text;
	FILE *file = fopen(path, "r");
	size_t len = file ? fread(bytes, 1, LONGEST_FILE, file) : 0;
	/* PowerShell saves the output of a command so. */
	bool utf16 = !memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2);

	if (!file || ferror(file))
		fail("cannot read %s: %s", path, strerror(errno));
	if (!feof(file))
		fail("%s is too long to have been saved by weft-perf --json", path);
	fclose(file);
	text = text_decode(bytes, len, utf16 ? "UTF-16" : "UTF-8");
	free(bytes);
	return text;
}

static json_t *read_json(const char *path)
{
	char *text = read_text(path);
	size_t mark = strlen(BYTE_ORDER_MARK);
	json_error_t error;
	json_t *run =
		json_loads(strncmp(text, BYTE_ORDER_MARK, mark) ? text : text + mark, 0, &error);

	if (!run)
		fail("cannot read %s as JSON: line %d: %s", path, error.line, error.text);
	free(text);
	return run;
}

/* What a field holds, for the last line that the program prints. */
static const char *shown(const json_t *value)
{
	if (json_is_array(value))
		return json_array_size(value) ? "a list" : "an empty list";
	if (json_is_object(value))
		return "an object";
	return value ? json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)) : "missing";
}

static _Noreturn void refuse(const char *path, json_t *run, const char *field, const char *wanted)
{
	fail("%s: \"%s\" is %s; it must be %s", path, field, shown(json_object_get(run, field)),
	     wanted);
}

static const char *string_field(const char *path, json_t *run, const char *field)
{
	const char *string = json_string_value(json_object_get(run, field));

	if (!string)
		refuse(path, run, field, "a string");
	return string;
}

static void check_format(const char *path, json_t *run)
{
	json_t *format = json_object_get(run, "format"), *version = json_object_get(run, "version");

	if (!json_is_string(format) || strcmp(json_string_value(format), SAVED_FORMAT) != 0)
		fail("%s was not saved by weft-perf --json: \"format\" is %s", path, shown(format));
	if (!json_is_number(version))
		refuse(path, run, "version", "a number");
	if (json_number_value(version) != SAVED_VERSION)
		fail("%s has format version %s, and this weft-perf reads version %d", path,
		     shown(version), SAVED_VERSION);
}

static enum test read_test(const char *path, json_t *run)
{
	const char *name = string_field(path, run, "test");

	for (enum test test = TEST_LATENCY; test <= TEST_RATE; test++)
		if (!strcasecmp(name, main_figures[test].test))
			return test;
	refuse(path, run, "test", "latency, bandwidth or rate");
}

/* The limits are those of the axes. */
static double read_number(const char *path, json_t *rows, size_t row, const char *field,
			  double least)
{
	const double most = 1e15;
	json_t *value = json_object_get(json_array_get(rows, row), field);
	double number = json_number_value(value);

	if (number < least || number > most)
		fail("%s: result %zu has no usable \"%s\": it is %s, and must be a number from %g "
		     "to %g",
		     path, row + 1, field, shown(value), least, most);
	return number;
}

static int by_size(const void *a, const void *b)
{
	const struct point *first = a, *second = b;

	return (first->size > second->size) - (first->size < second->size);
}

static void read_points(const char *path, json_t *run, struct curve *curve)
{
	json_t *rows = json_object_get(run, "results");

	curve->count = json_array_size(rows);
	if (!curve->count)
		refuse(path, run, "results", "a list of one or more results");
	curve->points = must_allocate(curve->count, sizeof(*curve->points));
	for (size_t i = 0; i < curve->count; i++) {
		curve->points[i].size = read_number(path, rows, i, "bytes", 1);
		curve->points[i].value =
			read_number(path, rows, i, main_figures[curve->test].figure, 1e-6);
	}
	qsort(curve->points, curve->count, sizeof(*curve->points), by_size);
}

void curve_read(struct curve *curve, const char *path, const char *name)
{
	json_t *run = read_json(path);
	char *label;

	check_format(path, run);
	curve->test = read_test(path, run);
	if (asprintf(&label, "%s: %s, %s, %s", name, string_field(path, run, "provider"),
		     string_field(path, run, "endpoint"), string_field(path, run, "op")) < 0)
		fail("cannot allocate the label of %s", path);
	curve->label = text_repair(label);
	free(label);
	read_points(path, run, curve);
	json_decref(run);
}

void curve_free(struct curve *curve)
{
	free(curve->label);
	free(curve->points);
}
