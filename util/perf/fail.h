/* Giving up: one line on standard error, and a non-zero status. */
#ifndef PERF_FAIL_H
#define PERF_FAIL_H

#include <stddef.h>

#define FAILS __attribute__((noreturn, cold, format(printf, 1, 2)))

FAILS void fail(const char *format, ...); /* status 1 */
FAILS void fail_usage(const char *format, ...); /* status 2 */

/* For the ':' and '?' of getopt_long. */
__attribute__((noreturn)) void fail_option(int option, char **argv);

/* `tell` gets the line before it is printed, to pass it to the other end. */
void fail_set_listener(void (*tell)(const char *line));

/* Stops the printing, for an end whose failures the other end shows. */
void fail_silently(void);

/* Zeroed memory, or failure. */
void *must_allocate(size_t count, size_t size);

#endif
