/* Stands in for libfabric's log, so that a test can read what the provider said. Include once. */
#ifndef WEFT_TEST_LOG_H
#define WEFT_TEST_LOG_H

#include "base/log.h"
#include "unit.h"
#include <stdio.h>
#include <string.h>

static char log_text[16384];

int fi_log_enabled(const struct fi_provider *prov, enum fi_log_level level,
		   enum fi_log_subsys subsys)
{
	return prov == &weft_provider;
}

void fi_log(const struct fi_provider *prov, enum fi_log_level level, enum fi_log_subsys subsys,
	    const char *func, int line, const char *fmt, ...)
{
	size_t used = strlen(log_text);
	va_list arguments;

	va_start(arguments, fmt);
	vsnprintf(log_text + used, sizeof(log_text) - used, fmt, arguments);
	va_end(arguments);
}

static inline void log_clear(void)
{
	log_text[0] = '\0';
}

#define assert_logged(words) \
	do { \
		if (!strstr(log_text, words)) \
			fail_msg("\"%s\" is not in the log:\n%s", words, log_text); \
	} while (0)

#endif
