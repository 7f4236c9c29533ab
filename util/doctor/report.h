/* The findings of one run of weft-doctor, and their two printed forms. */
#ifndef WEFT_DOCTOR_REPORT_H
#define WEFT_DOCTOR_REPORT_H

#include <stdbool.h>
#include <stddef.h>

enum status {
	STATUS_OK,
	STATUS_SKIPPED,
	STATUS_WARNING, /* weft works, but slower or on fewer ports than it could */
	STATUS_PROBLEM, /* weft will not work */
};

/* Record one finding. `check` is a constant, and part of the JSON format. */
void report(enum status status, const char *check, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Give the last finding its cure. Every warning and problem has one. */
void report_cure(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A position in the list of findings, for report_soften(). */
size_t report_mark(void);

/* Turn the problems found since `mark` into warnings: one good port is enough. */
void report_soften(size_t mark);

size_t report_count(enum status status);
void report_print_text(void);
void report_print_json(void);

#endif
