/* Reports failed assertions. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "harness.h"

static _Thread_local char note[200];
static _Thread_local const char *mark_file;
static _Thread_local int mark_line;

void test_note(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(note, sizeof(note), format, args);
	va_end(args);
}

static bool in_harness(const char *file)
{
	return strstr(file, "fabtests/lib/");
}

void check_mark(const char *file, int line)
{
	if (in_harness(file))
		return;
	mark_file = file;
	mark_line = line;
}

void check_fail(const char *file, int line, const char *format, ...)
{
	va_list args;

	printf("# %s:%d: ", basename(file), line);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	printf("\n");
	if (mark_file && in_harness(file))
		printf("#   at or after %s:%d\n", basename(mark_file), mark_line);
	if (*note)
		printf("#   with %s\n", note);
	fflush(stdout);
	_exit(1);
}

void check_fail_values(const char *file, int line, const char *text, int64_t a, int64_t b)
{
	check_fail(file, line,
		   "%s is false: %" PRId64 " (%#" PRIx64 ") against %" PRId64 " (%#" PRIx64 ")",
		   text, a, a, b, b);
}

static const char *describe(int64_t result)
{
	return result < 0 ? fi_strerror((int)-result) : "success";
}

void check_result(const char *file, int line, const char *text, int64_t result, int64_t wanted)
{
	check_mark(file, line);
	if (result != wanted)
		check_fail(file, line, "%s gave %" PRId64 " (%s), not %" PRId64 " (%s)", text,
			   result, describe(result), wanted, describe(wanted));
}

void check_refused(const char *file, int line, const char *text, int64_t result)
{
	check_mark(file, line);
	if (result >= 0 || result == -FI_EAGAIN)
		check_fail(file, line, "%s gave %" PRId64 " (%s), not a refusal", text, result,
			   describe(result));
}
