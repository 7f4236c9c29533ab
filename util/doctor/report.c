/* Collects findings and prints them for people or as JSON. */
#include "report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

enum { JSON_FORMAT = 1 };

struct finding {
	enum status status;
	const char *check;
	char *message;
	char *cure;
};

static const char *const status_names[] = { "ok", "skipped", "warning", "problem" };
static struct finding *findings;
static size_t count;

static _Noreturn void out_of_memory(void)
{
	puts("weft-doctor: out of memory");
	exit(EXIT_FAILURE);
}

void report(enum status status, const char *check, const char *format, ...)
{
	struct finding finding = { .status = status, .check = check };
	struct finding *grown = reallocarray(findings, count + 1, sizeof(*grown));
	va_list args;

	va_start(args, format);
	if (!grown || vasprintf(&finding.message, format, args) < 0)
		out_of_memory();
	va_end(args);
	findings = grown;
	findings[count++] = finding;
}

void report_cure(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (vasprintf(&findings[count - 1].cure, format, args) < 0)
		out_of_memory();
	va_end(args);
}

size_t report_mark(void)
{
	return count;
}

void report_soften(size_t mark)
{
	for (size_t i = mark; i < count; i++)
		if (findings[i].status == STATUS_PROBLEM)
			findings[i].status = STATUS_WARNING;
}

size_t report_count(enum status status)
{
	size_t matches = 0;

	for (size_t i = 0; i < count; i++)
		matches += findings[i].status == status;
	return matches;
}

void report_print_text(void)
{
	size_t problems = report_count(STATUS_PROBLEM), warnings = report_count(STATUS_WARNING);

	for (const struct finding *finding = findings; finding < findings + count; finding++) {
		printf("%-8s %-12s %s\n", status_names[finding->status], finding->check,
		       finding->message);
		if (finding->cure)
			printf("%21s %s\n", "cure:", finding->cure);
	}
	printf("\nweft will %swork here: %zu problem%s, %zu warning%s.\n", problems ? "not " : "",
	       problems, problems == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s");
}

/* Messages quote paths and settings, which need not be valid text in any encoding. */
static void print_json_string(const char *text)
{
	putchar('"');
	while (*text) {
		wchar_t letter;
		int length = mbtowc(&letter, text, MB_CUR_MAX);

		if (length < 1 || letter > 0xffff)
			letter = 0xfffd;
		if (letter == '"' || letter == '\\')
			printf("\\%c", (char)letter);
		else if (letter < ' ' || letter > '~')
			printf("\\u%04x", (unsigned int)letter);
		else
			putchar(letter);
		text += length < 1 ? 1 : length;
	}
	putchar('"');
}

void report_print_json(void)
{
	printf("{\n  \"format\": %d,\n  \"works\": %s,\n  \"findings\": [", JSON_FORMAT,
	       report_count(STATUS_PROBLEM) ? "false" : "true");
	for (size_t i = 0; i < count; i++) {
		printf("%s\n    {\"check\": \"%s\", \"status\": \"%s\", \"message\": ",
		       i ? "," : "", findings[i].check, status_names[findings[i].status]);
		print_json_string(findings[i].message);
		if (findings[i].cure) {
			printf(", \"cure\": ");
			print_json_string(findings[i].cure);
		}
		putchar('}');
	}
	puts("\n  ]\n}");
}
