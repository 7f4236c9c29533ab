/* Prints the one line of a failure, and exits. */
#include "fail.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void (*listener)(const char *line);
static bool silent;

static void say(const char *format, va_list arguments)
{
	char line[512];

	vsnprintf(line, sizeof(line), format, arguments);
	if (listener)
		listener(line);
	fflush(stdout);
	/* On a terminal, rub out the progress line first. */
	if (!silent)
		fprintf(stderr, "%sweft-perf: %s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "", line);
}

/* Both use _exit: with operations in flight, some providers crash in their exit handlers. */
void fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
	_exit(1);
}

void fail_usage(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
	_exit(2);
}

void fail_option(int option, char **argv)
{
	const char *word = argv[optind - 1];

	if (option == ':')
		fail_usage("%s needs a value (see weft-perf --help)", word);
	if (optopt && strncmp(word, "--", 2) != 0)
		fail_usage("unknown option -%c (see weft-perf --help)", optopt);
	fail_usage("unknown option %s (see weft-perf --help)", word);
}

void fail_set_listener(void (*tell)(const char *line))
{
	listener = tell;
}

void fail_silently(void)
{
	silent = true;
}

void *must_allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		fail("cannot allocate %zu items of %zu bytes", count, size);
	return memory;
}
